"""Whisper tiny itself. benchmarks/whisper_accuracy.py has the longer checks."""

import re

import numpy as np
import pytest

from singe.data.audio import load_audio
from singe.models import Whisper
from singe.models.whisper._detector_weights import open_detector
from support.whisper import hum

JFK = (
    "and so my fellow americans ask not what your country can do for you "
    "ask what you can do for your country"
)
# From openai-whisper 20250625: `transcribe(jfk, word_timestamps=True, fp16=False)` with tiny's
# weights and alignment heads.
JFK_ENDS = (
    0.74, 1.06, 1.34, 1.68, 2.30, 3.78, 4.70, 5.70, 5.98, 6.42, 6.72,
    6.96, 7.22, 8.24, 8.62, 8.98, 9.22, 9.42, 9.70, 9.88, 10.12, 10.52,
)  # fmt: skip


@pytest.fixture(scope="module")
def tiny(shared):
    try:
        return Whisper.from_pretrained("tiny")
    except FileNotFoundError as error:
        pytest.skip(str(error))


def test_tiny_gets_jfk_word_for_word_from_the_hub_and_from_a_pt(tiny, shared, tmp_path):
    tiny.save(tmp_path / "tiny.pt", precision="half")
    for model in (tiny, Whisper.from_pretrained(tmp_path / "tiny.pt")):
        transcript = model.transcribe(shared / "data" / "speech" / "jfk.flac")
        assert re.findall(r"\w+", transcript.text.lower()) == JFK.split()
        assert transcript.language == "en"
        assert 10 < transcript.segments[-1].end <= 11


@pytest.mark.filterwarnings("ignore:going on without voice detection")
def test_faint_words_after_a_long_hum_have_their_times(tiny, shared):
    if open_detector(True, tiny.device) is None:
        pytest.skip("the voice detector's weights can't be fetched")
    jfk = load_audio(shared / "data" / "speech" / "jfk.flac")
    samples = np.concatenate([hum(20) / 10, jfk, hum(9) / 10]) / 300
    transcript = tiny.transcribe(samples, word_timestamps=True)
    words = [word for segment in transcript.segments for word in segment.words]
    assert [word.word.strip(" ,.!").lower() for word in words] == JFK.split()
    assert transcript.segments[0].start == pytest.approx(20.3, abs=0.15)
    misses = np.abs([word.end - 20 - end for word, end in zip(words, JFK_ENDS, strict=True)])
    assert np.mean(misses <= 0.1) >= 0.9 and misses.max() < 0.4
