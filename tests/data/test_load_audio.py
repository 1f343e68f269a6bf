import io
import sys

import numpy as np
import pytest
from PIL import Image

from singe.data.audio import load_audio
from support.sounds import tone, write_sound

pytest.importorskip("av")


@pytest.mark.parametrize(
    ("suffix", "rate", "loudness", "tolerance"),
    [
        (".wav", 16_000, [0.4], 1e-4),
        (".wav", 8_000, [0.1, 0.7], 1e-3),
        (".wav", 22_050, [0.9, 0.1, 0.2, 0.3, 0.4, 0.5], 1e-3),
        (".flac", 44_100, [0.8, 0], 1e-3),
        (".mp3", 44_100, [0.3, 0.5], 0.04),
        (".ogg", 48_000, [0.4], 0.04),
        (".m4a", 32_000, [0.3, 0.5], 0.1),
    ],
)
def test_any_format_becomes_16_khz_mono(tmp_path, suffix, rate, loudness, tolerance):
    path = tmp_path / f"tone{suffix}"
    write_sound(path, np.outer(loudness, tone(rate)), rate)
    audio = load_audio(path)
    assert (audio.dtype, audio.ndim) == (np.float32, 1)
    assert 8000 <= len(audio) <= 8000 + (512 if suffix == ".m4a" else 0)  # AAC pads its last frame
    np.testing.assert_allclose(audio[800:7200], 0.4 * tone(16_000)[800:7200], atol=tolerance)


def test_open_files_odd_names_and_other_rates(tmp_path, monkeypatch):
    write_sound(tmp_path / "talk:1.wav", [tone(8000)], 8000)
    monkeypatch.chdir(tmp_path)
    from_bytes = load_audio(io.BytesIO((tmp_path / "talk:1.wav").read_bytes()), sr=4000)
    assert len(from_bytes) == 2000
    np.testing.assert_array_equal(load_audio("talk:1.wav", sr=4000), from_bytes)


def test_what_is_not_audio_is_named(tmp_path):
    (tmp_path / "notes.mp3").write_text("not a sound\n" * 50)
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.flac").write_text("not a sound\n" * 50)
    Image.new("L", (4, 4)).save(tmp_path / "picture.png")
    for path in tmp_path.iterdir():
        with pytest.raises(ValueError, match=f"{path.name} (is not an audio file|holds no audio)"):
            load_audio(path)
    with pytest.raises(FileNotFoundError, match="absent"):
        load_audio(tmp_path / "absent.wav")


def test_without_pyav_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(ImportError, match=r"singe\[audio\]"):
        load_audio(io.BytesIO())
