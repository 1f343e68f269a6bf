"""The examples that share examples/_app.py, each run small on inputs made here."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy.ndimage import gaussian_filter

import singe
from singe.data import Subset
from singe.examples import _app, char_gpt, gan, mnist, resnet_finetune, segment3d, tsne
from singe.models import GPT2, BasicBlock, GPT2Config, ResNet
from singe.record import SafetensorsRecorder

MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def figure_of(capsys, device):
    """Runs an example, and gives the first number of its last line, if any."""

    def run(example, command):
        example.main([*command.split(), "--device", device, "--out", "out"])
        number = re.search(r"\d+\.\d+", capsys.readouterr().out.splitlines()[-1])
        return number and float(number[0])

    return run


def weights(path):
    return SafetensorsRecorder().load(path)


def write_pictures(root, count=10, classes=("red", "blue")):
    noise = np.random.default_rng(0)
    for name in classes:
        Path(root, name).mkdir(parents=True)
        for number in range(count):
            pixels = noise.integers(0, 100, (20, 24, 3), np.uint8)
            pixels[..., 0 if name == "red" else 2] += 150
            Image.fromarray(pixels).save(f"{root}/{name}/{number}.png")


def test_segment3d_labels_the_held_out_part(figure_of, monkeypatch):
    image = gaussian_filter(np.random.default_rng(0).normal(size=(16, 24, 17)), 1.5)
    np.savez("scan.npz", image=image, label=image > 0)
    monkeypatch.setattr(segment3d, "LEVELS", 2)
    monkeypatch.setattr(segment3d, "BATCH_SIZE", 4)
    assert figure_of(segment3d, "scan.npz --epochs 1 --patch 8 --width 2") > 0.8
    assert Image.open("out/slices.png").size == (1100, 700)


def test_char_gpt_learns_a_text_and_writes_past_its_context(figure_of):
    Path("text.txt").write_text("señor, " * 60, encoding="utf-8")
    small = "--epochs 1 --steps 60 --context 8 --layers 1 --width 16 --lr 0.03 --length 12"
    assert figure_of(char_gpt, f"text.txt --prompt se {small}") < 0.1
    assert Path("out/sample.txt").read_text(encoding="utf-8") == "señor, señor, "
    saved = json.loads(Path("out/model.json").read_text())
    assert saved["alphabet"] == " ,eorsñ"
    GPT2(GPT2Config(**saved["config"])).load_state_dict(weights("out/model.safetensors"))


def test_resnet_finetune_learns_and_leaves_the_early_layers(figure_of, monkeypatch):
    write_pictures("photos")
    model = ResNet(BasicBlock, [1, 1, 1, 1])
    before = {name: value.numpy().copy() for name, value in model.state_dict().items()}
    monkeypatch.setattr(resnet_finetune, "resnet18", lambda weights: model)
    assert figure_of(resnet_finetune, "photos --epochs 1 --size 16 --batch-size 3") == 100
    after = weights("out/model.safetensors")
    names = ("bn1.running_mean", "layer2.0.conv1.weight", "layer3.0.conv1.weight")
    assert [np.array_equal(before[name], after.numpy(name)) for name in names] == [1, 1, 0]
    assert json.loads(Path("out/classes.json").read_text()) == ["blue", "red"]


def test_pictures_are_split_by_their_folders_or_else_by_share():
    write_pictures("set/Train", 5)
    train, valid, _ = resnet_finetune.pictures(Path("set"), 8)
    assert sorted([*train.indices, *valid.indices]) == list(range(10))
    assert [label for _, label in valid] == [0, 1]
    write_pictures("set/VAL", 2)
    assert [len(part) for part in resnet_finetune.pictures(Path("set"), 8)] == [10, 4, 2]


def test_gan_moves_toward_the_digits(figure_of, monkeypatch):
    few = Subset(mnist.digits("train"), range(64))
    monkeypatch.setattr(mnist, "digits", lambda *_: few)
    monkeypatch.setattr(gan, "BATCH_SIZE", 4)
    figure_of(gan, "--epochs 2")
    gan.make_generator().load_state_dict(weights("out/generator.safetensors"))
    assert np.mean(Image.open("out/epoch-002.png")) < 60  # digits are mostly dark; noise gives 110


def test_tsne_keeps_digits_together(figure_of):
    SafetensorsRecorder().save(mnist.network().state_dict(), "model.safetensors")
    # Even an untrained network's features keep much of a picture. Chance is 10%.
    assert figure_of(tsne, ". --points 100 --perplexity 10 --steps 100") > 35
    assert weights("out/tsne.safetensors")["points"].shape == (100, 2)
    assert Image.open("out/tsne.png").size == (800, 800)


def test_tsne_finds_the_perplexity_and_follows_the_true_gradient(device):
    rows = tsne.neighbour_probabilities(50 * singe.randn(40, 5, device=device), 7)
    assert (-singe.xlogy(rows, rows).sum(1)).exp().tolist() == pytest.approx([7] * 40, rel=1e-3)
    wanted, points = (rows + rows.T) / 80, singe.randn(40, 2, device=device, requires_grad=True)
    closeness = 1 / (1 + (points.unsqueeze(1) - points).square().sum(2))
    (-wanted * (closeness / (closeness.sum() - 40)).log()).sum().backward()
    assert singe.allclose(tsne.divergence_gradient(points, wanted), points.grad, atol=1e-6)


@pytest.mark.parametrize(
    "example, command, message",
    [
        (segment3d, "absent.npz", "No such file"),
        (segment3d, "short.txt", "not an .npz"),
        (segment3d, "unlabelled.npz", "but has ['image']"),
        (segment3d, "flat.npz", "one 3D shape"),
        (segment3d, "gaps.npz", "number its classes"),
        (segment3d, "one_sided.npz", "another --axis"),
        (char_gpt, "absent.txt", "No such file"),
        (char_gpt, "gaps.npz", "not UTF-8"),
        (char_gpt, "short.txt", "has 100 characters; --context 64 needs 1300"),
        (char_gpt, "short.txt --context 2 --prompt abc", "lacks: ['c']"),
        (resnet_finetune, "absent", "No such file"),
        (resnet_finetune, "photos/train/red", "no class folders"),
        (resnet_finetune, "photos/val", "two or more class folders"),
        (resnet_finetune, "photos", "one lacks ['blue']"),
        (resnet_finetune, "photos/train --weights DEFAULT", "a folder or a Hub name"),
        (gan, "--device gpu", "unknown device"),
        (tsne, "photos", "singe.examples.mnist` makes one"),
        (tsne, "other.safetensors", "is not a network of"),
    ],
)
def test_bad_input_is_one_line_and_makes_no_folder(example, command, message, capsys):
    ramp = np.arange(16**3).reshape(16, 16, 16)
    np.savez("unlabelled.npz", image=ramp)
    np.savez("flat.npz", image=ramp[0], label=ramp[0] % 2)
    np.savez("gaps.npz", image=ramp, label=ramp % 2 * 255)
    np.savez("one_sided.npz", image=ramp, label=ramp == 0)
    Path("short.txt").write_text("ab" * 50)
    SafetensorsRecorder().save({"weight": singe.ones(1)}, "other.safetensors")
    write_pictures("photos/train", 1)
    write_pictures("photos/val", 1, ["red"])
    with pytest.raises(SystemExit, match="1"):
        example.main(command.split())
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line and not Path("runs").exists()


def test_no_run_is_overwritten():
    assert [str(_app.new_folder("gan", None)) for _ in "12"] == ["runs/gan/run-1", "runs/gan/run-2"]
    assert _app.new_folder("gan", Path("mine")) == Path("mine")
    Path("mine/epoch-001.png").touch()
    assert _app.new_folder("gan", Path("mine")) == Path("mine/run-2")


@pytest.mark.skipif(not MPIEXEC, reason="the mpich wheel is not installed")
def test_two_ranks_make_one_run_and_print_it_once():
    Path("text.txt").write_text("abc " * 60)
    small = "--epochs 1 --steps 2 --context 8 --layers 1 --width 8 --length 2 --device cpu"
    example = [sys.executable, "-m", "singe.examples.char_gpt", "text.txt", *small.split()]
    printed = subprocess.check_output(
        [MPIEXEC, "-n", "2", *example], stdin=subprocess.DEVNULL, text=True, timeout=60
    )
    assert [printed.count(line) for line in ("240 characters", "held-out loss")] == [1, 1]
    assert list(Path("runs").glob("*/*")) == [Path("runs/char_gpt/run-1")]
    assert Path("runs/char_gpt/run-1/sample.txt").is_file()
