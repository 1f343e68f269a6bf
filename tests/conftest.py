from pathlib import Path

import pytest

import singe

pytest.register_assert_rewrite("support.oracle")

DEVICES = ["cpu", "cuda"] if singe.cuda.is_available() else ["cpu"]


@pytest.fixture(params=DEVICES)
def device(request):
    """Each device that is present."""
    return request.param


@pytest.fixture
def cudnn_attention(monkeypatch):
    """Plain attention goes to cuDNN on a GPU, however short it is."""
    monkeypatch.setattr("singe.nn._functions.attention._SHORT", 0)


@pytest.fixture(scope="session")
def shared():
    """The folder of real data and checkpoints beside the checkout, which most machines lack."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("there is no shared folder beside the checkout")
    return folder


@pytest.fixture(autouse=True)
def _seeded_and_exact():
    singe.manual_seed(0)
    singe.use_deterministic_algorithms(False)
    singe.set_float32_matmul_precision("highest")
    singe.backends.cudnn.allow_tf32 = False
