"""Files as they are met with give what a player plays, at the times that it plays it."""

import io
import struct
from types import SimpleNamespace

import numpy as np
import pytest

from singe.data import _audio_files
from singe.data.audio import load_audio
from support.sounds import encoded, mux_sound, tone, write_sound

av = pytest.importorskip("av")

RATE = 16_000
CODECS = {
    "mp3": "libmp3lame", "adts": "aac", "ogg": "libopus", "flac": "flac", "wav": "pcm_s16le",
    "mp2": "mp2",
}  # fmt: skip


def hum(seconds, rate=RATE, gain=0.5):
    return gain * tone(rate, seconds)


def load(data):
    return load_audio(io.BytesIO(data))


def sounds(samples):
    """The start and the end of each sound, in seconds."""
    is_loud = np.abs(samples[: len(samples) // 160 * 160]).reshape(-1, 160).max(1) > 0.1
    return (np.flatnonzero(np.diff(is_loud, prepend=False, append=False)) / 100).tolist()


def wav(pcm, rate=RATE, channels=1, extra=b""):
    layout = struct.pack("<IHHIIHH", 16, 1, channels, rate, 2 * channels * rate, 2 * channels, 16)
    body = b"WAVEfmt " + layout + b"data" + struct.pack("<I", len(pcm)) + pcm + extra
    return b"RIFF" + struct.pack("<I", len(body)) + body


@pytest.mark.parametrize("second_rate", [RATE, 48_000])
@pytest.mark.parametrize("format", CODECS)
def test_files_joined_end_to_end_load_whole(format, second_rate):
    first = encoded(format, CODECS[format], {0: hum(2)})
    second = encoded(format, CODECS[format], {0: hum(3, second_rate, 0.25)}, second_rate)
    samples = load(first + second)
    assert len(samples) / RATE == pytest.approx(5, abs=0.35)
    peaks = [samples[second * RATE :][:1000].max() for second in (1, 4)]
    assert peaks == pytest.approx([0.5, 0.25], abs=0.04)


def test_a_wav_within_a_chunk_of_another_is_not_played():
    inner, pcm = wav(bytes(2000)), (hum(1) * 32767).astype("<i2").tobytes()
    outer = wav(pcm, extra=b"JUNK" + struct.pack("<I", len(inner)) + inner)
    np.testing.assert_array_equal(load(outer), load(wav(pcm)))


@pytest.mark.parametrize("format", CODECS)
def test_padding_changes_nothing_and_a_cut_keeps_what_came_before(format):
    data = encoded(format, CODECS[format], {0: hum(6)})
    whole, padded, cut = load(data), load(data + bytes(2000)), load(data[: len(data) * 2 // 3])
    assert len(padded) == pytest.approx(len(whole), abs=0.1 * RATE)
    for samples in (padded, cut):
        np.testing.assert_allclose(samples[: 2 * RATE], whole[: 2 * RATE], atol=1e-6)


@pytest.mark.parametrize("format", ["mp3", "adts", "ogg", "flac", "mp2"])
def test_damage_in_the_middle_leaves_the_rest_at_its_time(format):
    samples = np.concatenate([hum(8), np.zeros(RATE, np.float32), hum(1)])
    data = bytearray(encoded(format, CODECS[format], {0: samples}))
    expected = sounds(load(data))[-2:]
    data[len(data) // 2 : len(data) // 2 + 300] = np.random.default_rng(0).bytes(300)
    assert sounds(load(data))[-2:] == pytest.approx(expected, abs=0.25)


def test_samples_that_are_not_finite_are_silence():
    samples = hum(1)
    samples[[100, 200]] = np.nan, np.inf
    loaded = load(encoded("wav", "pcm_f32le", {0: samples}))
    samples[[100, 200]] = 0
    np.testing.assert_array_equal(loaded, samples, strict=True)


def test_tags_need_not_be_utf8():
    data = encoded("wav", "pcm_s16le", {0: hum(1)}, title="Zoe")
    np.testing.assert_array_equal(load(data.replace(b"Zoe", b"Zo\xeb")), load(data))


@pytest.mark.parametrize(
    ("format", "codec"),
    [("matroska", "flac"), ("webm", "libopus"), ("mp4", "aac"), ("mpegts", "aac")],
)
def test_a_gap_between_timestamps_is_silence(format, codec):
    data = encoded(format, codec, {0: hum(2, 48_000), 10: hum(2, 48_000)}, 48_000)
    assert sounds(load(data)) == pytest.approx([0, 2, 10, 12], abs=0.12)


def test_a_broadcasts_clock_may_start_anywhere():
    data = encoded("mpegts", "aac", {5000: hum(2, 48_000)}, 48_000)
    assert sounds(load(data)) == pytest.approx([0, 2], abs=0.1)


def test_a_video_gives_its_default_track_with_its_delay():
    with av.open(file := io.BytesIO(), "w", format="matroska") as container:
        pictures = container.add_stream("mpeg4", rate=5, width=16, height=16)
        other, default = (container.add_stream("flac", rate=RATE, layout="mono") for _ in range(2))
        default.disposition = av.stream.Disposition.default.value
        black = av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))
        container.mux(pictures.encode(black) + pictures.encode(None))
        mux_sound(container, other, {0: hum(1)})
        mux_sound(container, default, {2: hum(1)})
    assert sounds(load(file.getvalue())) == pytest.approx([2, 3], abs=0.02)


def test_only_channels_that_would_cancel_are_put_in_phase(tmp_path):
    left = hum(12)
    for right, expected in [(-left, left), (-0.9 * left, 0.95 * left), (-0.2 * left, 0.4 * left)]:
        write_sound(tmp_path / "stereo.wav", [left, right], RATE)
        np.testing.assert_allclose(load_audio(tmp_path / "stereo.wav"), expected, atol=1e-4)


def test_a_stream_that_cannot_seek_loads():
    data = encoded("flac", "flac", {0: hum(1)})
    pipe = SimpleNamespace(read=io.BytesIO(data).read)
    np.testing.assert_array_equal(load_audio(pipe), load(data))


def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_sound(tmp_path / "other.wav", [hum(1)], RATE)
    (tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(ValueError, match=r"list\.wav is not an audio file"):
        load_audio("list.wav")


def test_what_is_past_a_limit_is_refused(monkeypatch):
    with pytest.raises(ValueError, match="sample rate of 2 Hz"):
        load(wav(bytes(1000), rate=2))
    with pytest.raises(ValueError, match="65 channels, and the limit is 64"):
        load(wav(bytes(1300), channels=65))
    with pytest.raises(ValueError, match=r"10\.0 hours of gaps"):
        load(encoded("matroska", "flac", {0: hum(4), 36_000: hum(4)}))
    monkeypatch.setattr(_audio_files, "MAX_HOURS", 1 / 3600)
    with pytest.raises(ValueError, match="longer than the limit"):
        load(encoded("flac", "flac", {0: hum(2)}))
