"""Machines that CI lacks: old cards, several GPUs, and other versions of nvidia-smi."""

import importlib.util
import shutil
import subprocess
import sys
from types import SimpleNamespace

import pytest

import singe
from singe._backends import cuda
from singe._engine.backend import backends
from support import emulator
from support.project import ROOT


@pytest.mark.parametrize(("minor", "complaint"), [(0, "sm_70, and singe needs sm_75"), (5, None)])
def test_a_card_before_sm_75_is_not_available(minor, complaint, monkeypatch):
    card = {"name": b"Tesla", "major": 7, "minor": minor}
    runtime = SimpleNamespace(getDeviceCount=lambda: 1, getDeviceProperties=lambda index: card)
    monkeypatch.setitem(sys.modules, "cupy", SimpleNamespace(cuda=SimpleNamespace(runtime=runtime)))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: True)
    obstacle = cuda.obstacle.__wrapped__()
    assert obstacle is None if complaint is None else complaint in obstacle


@pytest.fixture
def installed(monkeypatch):
    """Makes a driver that runs nothing stand in for "cuda", until the test ends."""
    monkeypatch.setitem(backends, singe.device("cuda"), None)

    def install(**attributes):
        vars(driver := emulator.Blueprints()).update(attributes)
        return backends[emulator.install(driver, "cuda")]

    return install


def test_a_t4_multiplies_bfloat16_with_cublas_in_float32(installed):
    backend = installed(architecture=75)
    x = singe.zeros(64, 64, dtype=singe.bfloat16, device="cuda")
    assert singe.jit(singe.nn.functional.linear)(x, x, x[0]).dtype == singe.bfloat16
    (product,) = (
        step for step in backend.plans.values()[-1].schedule.steps if step.is_library_call
    )
    assert product.call.output.dtype == singe.float32


def test_dlpack_counts_gpus_as_the_machine_does(installed, monkeypatch):
    monkeypatch.setattr(singe._ranks, "launch", lambda: SimpleNamespace(local_rank=2))
    backend = installed(index=2, device_count=lambda: 4)
    assert singe.zeros(1, device="cuda").__dlpack_device__() == (2, 2)
    assert [backend.index_of(ordinal) for ordinal in range(4)] == [2, 3, 0, 1]


@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash")
@pytest.mark.parametrize(
    ("banner", "extra"),
    [("CUDA Version: 12.4", "cuda12"), ("CUDA UMD Version: 13.2", "cuda13"), ("No devices", "")],
)
def test_the_mnist_script_installs_what_the_driver_runs(banner, extra, tmp_path):
    shutil.copy(ROOT / "scripts" / "mnist", tmp_path)
    (tmp_path / "_setup.sh").write_text(
        f'install() {{ echo "$1"; }}; python() {{ :; }}; nvidia-smi() {{ echo "| {banner} |"; }}'
    )
    assert subprocess.check_output(["bash", tmp_path / "mnist"], text=True) == f"{extra}\n"
