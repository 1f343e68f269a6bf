import io
import sys
import tracemalloc

import numpy as np
import pytest
from PIL import Image

from singe.data.audio import load_audio, stream_audio
from support.sounds import encoded, tone, write_sound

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


def test_channels_apart_whole_or_as_they_come(tmp_path):
    channels = np.outer([0.2, -0.6], tone(16_000))
    write_sound(tmp_path / "call.flac", channels, 16_000)
    write_sound(tmp_path / "mono.flac", channels[:1], 16_000)
    np.testing.assert_allclose(load_audio(tmp_path / "call.flac", mono=False), channels, atol=1e-4)
    np.testing.assert_allclose(
        np.hstack([*stream_audio(tmp_path / "call.flac")]), channels, atol=1e-4
    )
    both = io.BytesIO(b"".join((tmp_path / f"{x}.flac").read_bytes() for x in ("call", "mono")))
    np.testing.assert_allclose(load_audio(both, mono=False)[:, 8000:], channels[[0, 0]], atol=1e-4)
    bare = io.BytesIO((tone(8000) * 2**14).astype("<i2").tobytes())
    (found,) = np.hstack([*stream_audio(bare, raw_rate=8000)])
    np.testing.assert_allclose(found[800:7200], tone(16_000)[800:7200] / 2, atol=1e-3)


def test_the_samples_are_held_once():
    file = io.BytesIO(encoded("matroska", "flac", {0: tone(16_000, 100), 101: tone(16_000, 100)}))
    tracemalloc.start()
    samples = load_audio(file)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(samples) == pytest.approx(201 * 16_000, abs=100) and peak < 1.3 * samples.nbytes
