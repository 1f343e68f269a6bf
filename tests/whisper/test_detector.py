"""The voice detector's network and weights, and where its verdicts cut a recording."""

import hashlib
import itertools
import warnings
import zipfile

import huggingface_hub.constants
import numpy as np
import pytest
import torch
from torch.nn import functional as F

import singe
from singe.models.whisper import _detector_weights
from singe.models.whisper._cutting import Cutter
from singe.models.whisper._detector import FRAME, LANE, WARM_UP
from singe.models.whisper._detector_weights import open_detector
from singe.record import RecordError, SafetensorsRecorder
from support.whisper import babble, detector_state

CPU, DEFAULT = singe.device("cpu"), _detector_weights._default


def frame_by_frame(state, samples):
    """With PyTorch's convolutions and cell."""
    state = {name: torch.tensor(array) for name, array in state.items()}
    frames = F.pad(torch.tensor(samples), (64, 0)).unfold(0, 576, 512)[:, None]
    x = F.conv1d(F.pad(frames, (0, 64), "reflect"), state["stft_conv.weight"], stride=128)
    x = torch.hypot(x[:, :129], x[:, 129:])
    for number, stride in enumerate([1, 2, 2, 1], 1):
        x = F.conv1d(
            x, state[f"conv{number}.weight"], state[f"conv{number}.bias"], stride, 1
        ).relu()
    weights = [
        state[f"lstm_cell.{kind}_{of}"] for kind in ("weight", "bias") for of in ("ih", "hh")
    ]
    hidden, found = (torch.zeros(1, 128),) * 2, []
    for features in x:
        hidden = torch.lstm_cell(features.T, hidden, *weights)
        found.append(hidden[0].relu() @ state["final_conv.weight"][0] + state["final_conv.bias"])
    return torch.cat(found).sigmoid().numpy().ravel()


def test_lanes_give_what_one_frame_after_another_does(tmp_path, device):
    random = np.random.default_rng(0)
    state = {
        name: random.normal(0, 0.13, zeros.shape).astype(np.float32)
        for name, zeros in detector_state().items()
    }
    SafetensorsRecorder().save(state, tmp_path / "random.safetensors")
    detector = open_detector(tmp_path / "random.safetensors", singe.device(device))
    samples = babble(3 * LANE * FRAME / 16_000)
    expected = frame_by_frame(state, np.append(samples[64:][: WARM_UP * FRAME], samples))[WARM_UP:]
    assert expected.std() > 0.005
    found = [detector.chances(samples, 0, 2, 1), detector.chances(samples, 2 * LANE * FRAME, 1, 1)]
    np.testing.assert_allclose(np.concatenate(found), expected, atol=2e-4)


@pytest.fixture
def index(tmp_path, monkeypatch, detector_file):
    """An empty cache, and a folder that stands for the package index, with a wheel."""
    wheel = tmp_path / "silero_vad-6.3-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.write(detector_file, _detector_weights.FILE)
        for name, text in {
            "METADATA": "Metadata-Version: 2.1\nName: silero-vad\nVersion: 6.3\nRequires-Dist: x",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }.items():
            archive.writestr(f"silero_vad-6.3.dist-info/{name}", text)
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{tmp_path}']\n")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("SINGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(_detector_weights, "_default", DEFAULT)
    digest = hashlib.sha256(detector_file.read_bytes()).hexdigest()
    monkeypatch.setattr(_detector_weights, "SHA256", digest)
    start_afresh()
    yield wheel
    start_afresh()


def start_afresh():
    DEFAULT.cache_clear()
    _detector_weights._fetched_once.cache_clear()


def test_the_weights_are_fetched_once_and_draw_no_random_numbers(index):
    state = singe.get_rng_state()
    assert open_detector(True, CPU).final_conv.bias.item() == -10
    assert singe.equal(singe.get_rng_state(), state)
    index.unlink()
    start_afresh()
    assert open_detector(True, CPU).final_conv.bias.item() == -10
    assert open_detector(False, CPU) is None


@pytest.mark.parametrize("cause", ["could not fetch", "other weights", "HF_HUB_OFFLINE"])
def test_weights_that_cannot_be_had_cost_one_warning(index, cause, monkeypatch, tmp_path):
    if cause == "could not fetch":
        index.unlink()
    elif cause == "other weights":
        monkeypatch.setattr(_detector_weights, "SHA256", "0" * 64)
    else:
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert [open_detector(True, CPU), open_detector(True, CPU)] == [None, None]
    assert [cause in str(each.message) for each in caught] == [True]
    assert not (tmp_path / "cache" / "weights").exists()


def test_a_named_file_has_to_be_the_detector(tmp_path):
    with pytest.raises(FileNotFoundError, match="named as the detector"):
        open_detector(tmp_path / "none", CPU)
    SafetensorsRecorder().save({"x": np.zeros(1)}, tmp_path / "other.safetensors")
    (tmp_path / "text").write_text("words")
    for name in ("other.safetensors", "text"):
        with pytest.raises(RecordError, match="is not the voice detector"):
            open_detector(tmp_path / name, CPU)


def verdicts(*runs):
    """From (seconds, chance) in turn."""
    return np.concatenate([np.full(round(seconds / 0.032), chance) for seconds, chance in runs])


def cut(chances, step=10**6, is_live=False):
    cutter, starts = Cutter(0.5, is_live), range(0, len(chances), step)
    blocks = (cutter.cut(chances[at : at + step], at == starts[-1]) for at in starts)
    return [
        (each.start / 16_000, each.end / 16_000) for each in itertools.chain.from_iterable(blocks)
    ]


def test_a_long_pause_ends_a_stretch_and_a_click_starts_none():
    chances = verdicts(
        (9, 0), (0.06, 1), (11, 0), (4, 1), (2, 0), (4, 1), (5, 0.1), (1, 0.3), (1, 1)
    )
    np.testing.assert_allclose(cut(chances), [(19.5, 30.5), (34.5, 37)], atol=0.1)


def test_a_moment_on_its_own_counts_only_if_the_detector_is_sure():
    chances = verdicts((0.5, 0.75), (9.5, 0), (0.3, 0.95), (9.7, 0), (2, 0.6))
    np.testing.assert_allclose(cut(chances), [(9.5, 10.8), (19.5, 22)], atol=0.1)


def test_long_speech_is_cut_in_its_deepest_pause_and_live_speech_sooner():
    chances = verdicts((9, 1), (1, 0), (13, 1), (0.8, 0), (3, 1), (0.2, 0), (9, 1))
    np.testing.assert_allclose(cut(chances), [(0, 23.4), (23.4, 36)], atol=0.1)
    assert cut(chances, is_live=True)[0] == pytest.approx((0, 9.5), abs=0.1)


@pytest.mark.parametrize("seed", range(20))
def test_all_speech_is_in_one_window_each_however_the_verdicts_come(seed):
    random = np.random.default_rng(seed)
    lengths = 0.2 + random.exponential(random.choice([0.3, 3, 30], 30))
    chances = verdicts(*zip(lengths, itertools.cycle([1, 0])))
    stretches, heard = cut(chances), np.zeros(len(chances))
    for start, end in stretches:
        assert 0 < end - start <= 30
        heard[round(start / 0.032) : round(end / 0.032)] += 1
    assert heard.max() == 1 and heard[chances == 1].all()
    assert cut(chances, step=int(random.integers(5, 3000))) == stretches
