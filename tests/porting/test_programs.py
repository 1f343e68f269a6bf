"""Programs written for PyTorch, run on singe with their imports changed."""

import os
import re
import struct
import sys
from importlib import resources
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from PIL import Image

import singe
from support.porting import PROGRAMS, with_our_imports

SAMPLE = resources.files("singe.examples") / "mnist_sample.npz"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a program in `tmp_path`, and gives the lines it printed as `name: value`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())  # for set_num_threads

    def run(name, *arguments, ported=True):
        source = (PROGRAMS / name).read_text()
        source = with_our_imports(source) if ported else source
        program = ModuleType("__main__")
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", [name, *map(str, arguments)])
            exec(compile(source, PROGRAMS / name, "exec", dont_inherit=True), vars(program))
        assert (program.torch is singe) == ported
        return dict(re.findall(r"^(\w+): (.*)", capsys.readouterr().out, re.MULTILINE))

    return run


def test_mnist_with_its_own_loop(run, device):
    raw, arrays = Path("data/MNIST/raw"), np.load(SAMPLE)
    raw.mkdir(parents=True)
    for prefix, split, count in (("train", "train", 640), ("t10k", "test", 128)):
        for kind, ndim in (("images", 3), ("labels", 1)):
            array = arrays[f"{split}_{kind}"][:count].astype(np.uint8)
            header = struct.pack(f">{ndim + 1}I", 0x800 + ndim, *array.shape)
            (raw / f"{prefix}-{kind}-idx{ndim}-ubyte").write_bytes(header + array.tobytes())
    said = run("mnist_cnn.py", *["--no-cuda"] * (device == "cpu"))
    assert said["counts"] == str(np.bincount(arrays["train_labels"][:640]).tolist())
    assert said["mean"].startswith(f"{arrays['train_images'][:640].mean() / 255:.4f}")
    assert (said["parameters"], said["lr"]) == ("20522", "0.002450")
    assert float(said["result"]) > 65


@pytest.fixture
def gpt(run, tmp_path):
    text = tmp_path / "text.txt"
    text.write_text("First we sing, and then we dance. " * 40)
    return lambda *options, **how: run("train_gpt.py", text, "--max-iters", 16, *options, **how)


def test_gpt_resumes_to_the_loss_of_an_unbroken_run(gpt, device):
    singe.use_deterministic_algorithms(True)
    unbroken = gpt("--device", device)
    assert unbroken["tied"] == "True" and unbroken["logits"].endswith("True 2")
    assert float(unbroken["result"]) < 3  # it starts at log(256), 5.5
    Path("ckpt.pt").unlink()
    gpt("--device", device, "--stop-at", 9)
    assert gpt("--device", device) == unbroken | {"resumed": "9"}


def test_gpt_compiled_and_with_loss_scaling_learns_as_on_pytorch(gpt, device):
    torch = pytest.importorskip("torch")
    ours = gpt("--device", device, "--dtype", "float16", "--compile")
    weights = torch.load("ckpt.pt", map_location="cpu")["model"]
    Path("ckpt.pt").unlink()
    theirs = gpt("--device", "cpu", "--dtype", "float32", ported=False)
    torch.set_float32_matmul_precision("highest")
    assert list(weights) == list(torch.load("ckpt.pt")["model"])
    assert ours["parameters"] == theirs["parameters"]
    assert float(ours["result"]) == pytest.approx(float(theirs["result"]), abs=0.5)


def test_vae(run, device):
    said = run("vae.py", SAMPLE, "--limit", 320, "--device", device)
    assert (said["parameters"], said["grid"]) == ("39441", "(62, 92, 3)")
    assert float(said["result"]) < 300  # a coin for each pixel gives 543
    assert Image.open("reconstruction.png").size == (242, 62)
    assert singe.load("vae.pth")["history"].shape == (30,)
