"""The `singe` command, as a user types it."""

import subprocess
import sys

import pytest
import safetensors.torch
import torch

from singe.cli import main
from support.checkpoints import saved, small_model


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command line beside "run.pt", and gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)
    weight = torch.arange(1200.0).reshape(40, 30)
    model = {"embed.weight": weight, "head.weight": weight, "steps": torch.tensor(7)}
    saved({"model": model, "dims": {"width": 30}}, "run.pt")
    return lambda line: (main(line.split()), *capsys.readouterr())


def test_inspect_prints_a_tree(run):
    assert run("inspect run.pt")[1].splitlines() == [
        "run.pt",
        "|-- model",
        "|   |-- embed.weight  [40, 30]  float32    4.8 kB",
        "|   |-- head.weight   [40, 30]  float32    4.8 kB",
        "|   `-- steps         []        int64         8 B",
        "`-- dims              {'width': 30}",
        "3 tensors, 1,201 values, 4.8 kB (1 tied, counted once)",
    ]
    assert "dims" not in run("inspect run.pt --key model")[1]


def test_inspect_shows_a_module_as_its_state_dict(run):
    saved({"net": small_model()}, "module.pt")
    assert "    |-- 1.running_mean " in run("inspect module.pt")[1]


def test_inspect_shows_metadata_and_escapes_control_characters(run):
    safetensors.torch.save_file({"a\n\x1b[2J": torch.ones(1)}, "odd", {"format": "pt"})
    output = run("inspect odd")[1]
    assert r"a\n\x1b[2J" in output
    assert "metadata format: pt" in output


def test_convert_there_and_back(run):
    assert run("convert run.pt half.safetensors --key model --precision half")[0] == 0
    assert run("convert half.safetensors back.pth")[0] == 0
    for state in (safetensors.torch.load_file("half.safetensors"), torch.load("back.pth")):
        assert state["head.weight"].dtype == torch.float16
        assert state["head.weight"].flatten().tolist() == list(range(1200))
        assert (state["steps"].dtype, state["steps"].item()) == (torch.int64, 7)


def test_convert_replaces_another_file_only_when_told(run, tmp_path):
    assert run("convert run.pt out.safetensors")[0] == 0
    first = (tmp_path / "out.safetensors").read_bytes()
    assert run("convert run.pt out.safetensors")[0] == 0
    status, _, errors = run("convert run.pt out.safetensors --precision half")
    assert status == 1 and "pass --overwrite" in errors
    assert (tmp_path / "out.safetensors").read_bytes() == first
    assert run("convert run.pt out.safetensors --precision half --overwrite")[0] == 0
    assert safetensors.torch.load_file("out.safetensors")["model.head.weight"].dtype == torch.half
    assert {path.name for path in tmp_path.iterdir()} == {"run.pt", "out.safetensors"}


def test_convert_says_what_it_leaves_out(run):
    assert "not tensors: 'dims'" in run("convert run.pt all.safetensors")[1]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("inspect gone.pt", "gone.pt: no such file"),
        ("inspect page.pt", "HTML"),
        ("inspect run.pt --key modle", "'model', 'dims'"),
        ("convert run.pt out.onnx", ".safetensors or .pt"),
        ("convert run.pt out.pt --key dims", "no tensors"),
        ("convert run.pt run.pt", "the source itself"),
        ("convert run.pt page.pt/out.pt", "page.pt"),
    ],
)
def test_an_expected_error_is_one_line_and_changes_nothing(run, tmp_path, line, cause):
    (tmp_path / "page.pt").write_text("<html></html>")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    status, output, errors = run(line)
    assert (status, output, errors.count("\n")) == (1, "", 1)
    assert cause in errors
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_info_names_the_cpu(run):
    status, output, _ = run("info")
    assert status == 0
    assert "cpu" in output.lower()


def test_the_module_runs_without_pytorch(run, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('singe imported torch')")
    command = [sys.executable, "-m", "singe.cli", "convert", "run.pt", "out.pt"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")
    assert "wrote 3 tensors" in result.stdout


def test_ctrl_c_while_the_commands_load_is_quiet(monkeypatch, capsys):
    def interrupted(name):
        raise KeyboardInterrupt

    monkeypatch.setattr("singe.cli._main.importlib.import_module", interrupted)
    assert main(["info"]) == 130
    assert capsys.readouterr() == ("", "")
