"""Whisper tiny itself. benchmarks/whisper_accuracy.py has the longer checks."""

import re

import pytest

from singe.models import Whisper

JFK = (
    "and so my fellow americans ask not what your country can do for you "
    "ask what you can do for your country"
)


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
