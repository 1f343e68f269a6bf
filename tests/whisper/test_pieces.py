"""Recordings that are cut at their pauses: batches, channels, streams and live audio."""

import itertools
import threading
import tracemalloc

import numpy as np
import pytest

import singe
from singe.models.whisper import _batches, _listening, _transcription
from singe.models.whisper._detector import VoiceDetector
from support.sounds import write_sound
from support.whisper import babble, hum, script, small_whisper

ZERO = 50364  # the first timestamp


@pytest.fixture
def model(tokenizer_file):
    """Its encoder takes every tenth frame, to be quick."""
    model = small_whisper(tokenizer_file, n_text_layer=1, n_audio_ctx=150)
    model.encoder.register_forward_pre_hook(lambda module, args: args[0][..., ::10])
    script(model, [ZERO, 300, ZERO + 150])
    return model


@pytest.fixture
def batches(model):
    sizes = []
    model.encoder.register_forward_pre_hook(lambda module, args: sizes.append(len(args[0])))
    return sizes


def remarks(*starts, seconds=None):
    """Two seconds of babble at each start, in a hum."""
    samples = hum(seconds or starts[-1] + 6)
    for start in starts:
        samples[start * 16_000 :][:32_000] = babble(2)
    return samples


def times(segments):
    return np.array([(segment.start, segment.end) for segment in segments])


def test_only_voices_are_heard_and_segments_start_with_them(model, batches, detector_file, device):
    transcript = model.to(device).transcribe(remarks(20, 70), vad=detector_file)
    np.testing.assert_allclose(times(transcript.segments), [(20, 22.4), (70, 72.4)], atol=0.1)
    assert len(batches) == 1 and transcript.segments[0].channel is None
    assert model.transcribe(hum(40), vad=detector_file).segments == []
    assert model.transcribe(remarks(2) / 1000, vad=detector_file).text == "w300"


def test_pieces_go_in_batches_unless_each_waits_for_the_text_before(model, batches, detector_file):
    samples, options = remarks(1, 7, 13, 19), {"vad": detector_file, "batch_size": 2}
    together = model.transcribe(samples, **options)
    assert batches == [1, 2, 1]
    batches.clear()
    in_turn = model.transcribe(samples, condition_on_previous_text=True, **options)
    assert batches == [1] * 4
    np.testing.assert_array_equal(times(together.segments), times(in_turn.segments))


def test_spare_rows_change_nothing(model, batches, detector_file, monkeypatch):
    expected = model.transcribe(remarks(1), vad=detector_file)
    monkeypatch.setattr(_transcription, "padded_size", lambda *_: 2)
    assert model.transcribe(remarks(1), vad=detector_file) == expected and batches == [1, 2]
    sizes = [_batches.padded_size(n, 32, singe.device("cuda")) for n in (1, 2, 4, 5, 16, 17)]
    assert sizes == [1, 4, 4, 16, 16, 32]


def test_a_stream_gives_text_before_the_rest_is_heard(model, batches, detector_file):
    samples, options = remarks(1, 7, 13), {"vad": detector_file, "batch_size": 1}
    stream = model.train().stream(samples, **options)
    first = next(stream)
    assert batches == [1] and singe.is_grad_enabled() and model.training
    assert [first, *stream] == model.transcribe(samples, **options).segments
    with pytest.raises(TypeError, match="did you mean hotwords"):
        model.stream(samples, hotword="Al")


def test_channels_apart_mixed_or_alone(model, detector_file, tmp_path):
    call = np.stack([remarks(1, 13, seconds=24), remarks(7, 19, seconds=24)])
    write_sound(tmp_path / "call.wav", call, 16_000)

    def heard(audio, channels):
        segments = model.transcribe(audio, channels=channels, vad=detector_file).segments
        return [(round(segment.start), segment.channel) for segment in segments]

    for audio in (tmp_path / "call.wav", call.T, iter(np.split(call, 24, axis=1))):
        assert heard(audio, "split") == [(1, 0), (7, 1), (13, 0), (19, 1)]
    assert heard(tmp_path / "call.wav", 1) == [(7, 1), (19, 1)]
    assert heard(call, "mix") == [(1, None), (7, None), (13, None), (19, None)]


@pytest.mark.parametrize("ending", ["a pause", "a stall"])
def test_live_text_comes_before_more_audio(model, detector_file, ending, monkeypatch):
    monkeypatch.setattr(_listening, "_STALL", 0.1 if ending == "a stall" else 60)
    samples, has_text = remarks(1, 40), threading.Event()
    blocks = np.split(samples, len(samples) // 1600)

    def microphone():
        early = 33 if ending == "a stall" else 60
        yield from blocks[:early]
        assert has_text.wait(50)
        yield from blocks[early:]

    stream = model.stream(microphone(), vad=detector_file)
    first = next(stream)
    has_text.set()
    assert times([first, *stream])[:, 0] == pytest.approx([1, 40], abs=0.1)


def test_live_audio_with_no_detector_is_cut_where_it_is_faint(model):
    samples = np.concatenate([hum(24), np.zeros(16_000), hum(20)])
    with script(model, [301]):
        segments = list(model.stream(iter(np.split(samples, 45)), without_timestamps=True))
    np.testing.assert_allclose(times(segments), [(0, 24.5), (24.5, 45)], atol=0.1)


def test_a_live_source_that_fails_raises_after_its_text(model, detector_file):
    def microphone():
        yield remarks(1)
        raise OSError("unplugged")

    stream = model.stream(microphone(), vad=detector_file)
    assert next(stream).text == " w300"
    with pytest.raises(OSError, match="unplugged"):
        next(stream)


@pytest.mark.parametrize("is_live", [False, True])
def test_memory_is_the_same_for_a_longer_recording(model, detector_file, is_live, monkeypatch):
    def chances(self, samples, first, lanes, peak):
        """The network's many Python objects would make tracing slow."""
        heard = samples[first::512][: 256 * lanes]
        return np.pad(heard != 0, (0, 256 * lanes - len(heard)))

    monkeypatch.setattr(VoiceDetector, "chances", chances)
    monkeypatch.setattr(_listening, "_MOST", 160_000)
    minutes = np.pad(babble(2), (0, 118 * 16_000))

    def peak(count):
        seconds = itertools.chain.from_iterable([np.split(minutes, 120)] * count)
        audio = seconds if is_live else np.tile(minutes, count)
        tracemalloc.start()
        segments = list(model.stream(audio, "en", vad=detector_file, batch_size=1))
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert len(segments) == count
        return found

    _, short, long = map(peak, (1, 2, 5))
    assert long < short + 8e6  # the samples alone are 23 MB more
