import pytest

from singe.models.whisper import _detector_weights
from singe.record import SafetensorsRecorder
from support.whisper import detector_state, small_whisper, write_tokenizer


@pytest.fixture(scope="session")
def tokenizer_file(tmp_path_factory):
    return write_tokenizer(tmp_path_factory.mktemp("whisper") / "tokenizer.json")


@pytest.fixture(scope="session")
def detector_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("detector") / "detector.safetensors"
    SafetensorsRecorder().save(detector_state(), path)
    return path


@pytest.fixture
def model(tokenizer_file):
    return small_whisper(tokenizer_file)


@pytest.fixture(autouse=True)
def _no_detector(request, monkeypatch):
    """Made-up sound is no voice, so only tests of real speech get the real detector."""
    if "shared" not in request.fixturenames:
        monkeypatch.setattr(_detector_weights, "_default", lambda device: None)
