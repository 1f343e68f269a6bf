import io
import itertools
import json
import re
import unicodedata
from dataclasses import replace

import numpy as np
import pytest

from singe.models.whisper import Segment, Transcript, Word


def segment(start, end, text, **others):
    return Segment(start, end, text, [1], 0, -0.1, 1, 0, **others)


def timed(text, starts):
    words = [Word(f" {word}", at, at + 0.25, 1) for word, at in zip(text.split(), starts)]
    return segment(words[0].start, words[-1].end, f" {text}", words=words)


def cues(*segments, **limits):
    found = []
    for block in Transcript.from_segments(segments).format("srt", **limits).split("\n\n")[:-1]:
        _, span, *lines = block.split("\n")
        clocks = np.array(re.findall(r"\d+", span), int).reshape(2, 4)
        found.append((*clocks @ [3_600_000, 60_000, 1000, 1] / 1000, lines))
    return found


def test_each_format(tmp_path):
    segments = [segment(0, 59.9996, " Grüße\n\nall"), segment(3661.5, 3662, " <b> & a --> b")]
    transcript = Transcript("whole", "de", segments)
    expected = {
        "txt": "Grüße all\n<b> & a --> b\n",
        "SRT": "1\n00:00:00,000 --> 00:01:00,000\nGrüße all\n\n"
        "2\n01:01:01,500 --> 01:01:02,000\n\uff1cb\uff1e & a --\uff1e b\n\n",
        "vtt": "WEBVTT\n\n00:00:00.000 --> 00:01:00.000\nGrüße all\n\n"
        "01:01:01.500 --> 01:01:02.000\n&lt;b&gt; &amp; a --&gt; b\n\n",
    }
    for suffix, content in expected.items():
        transcript.save(tmp_path / f"talk.{suffix}")
        assert (tmp_path / f"talk.{suffix}").read_bytes().decode() == content
    saved = json.loads(transcript.format("json"))
    assert [Segment(**each) for each in saved["segments"]] == segments
    with pytest.raises(ValueError, match="one of txt, srt, vtt, json, not 'doc'"):
        transcript.save(tmp_path / "talk.doc")
    assert not (tmp_path / "talk.doc").exists()
    with pytest.raises(ValueError, match="max_line_width must be a positive"):
        transcript.format("srt", max_line_width=0)


@pytest.mark.parametrize("text", ["<i>no</i>", r"{\an8}up\Nand {y:b}", '<font color="red">&amp;'])
def test_a_player_shows_markup_in_srt_as_text(text):
    av = pytest.importorskip("av")
    content = Transcript.from_segments([segment(0, 1, text)]).format("srt").encode()
    with av.open(io.BytesIO(content), format="srt") as container:
        (shown,) = next(container.demux()).decode()
    shown = shown.ass.decode().split(",", 8)[-1]
    assert unicodedata.normalize("NFKC", shown) == text and not set(shown) & set("<{\\&")


def test_cues_are_even_and_end_with_a_clause():
    text = "When the rain had stopped at last and the road was dry, "
    text += "we walked down to the old harbour again."
    assert cues(timed(text, np.arange(20) / 4)) == [
        (0, 3, ["When the rain had stopped at", "last and the road was dry,"]),
        (3, 5, ["we walked down to the old harbour again."]),
    ]


def test_no_cue_stays_up_through_a_pause_or_for_long():
    assert [lines for *_, lines in cues(timed("a b c d", [0, 1, 5, 6]))] == [["a b"], ["c d"]]
    assert max(end - start for start, end, _ in cues(timed("a " * 20, range(20)))) <= 7


@pytest.mark.parametrize("seed", range(30))
def test_cues_keep_to_their_limits_and_lose_nothing(seed):
    random = np.random.default_rng(seed)
    width, count = int(random.integers(8, 50)), int(random.integers(1, 4))
    text = " ".join("ab好"[n % 3] * n for n in random.geometric(0.15, 40).tolist())
    whole = timed(text, np.cumsum(random.uniform(0.25, 0.6, 40)))
    segments = [replace(whole, words=whole.words * (seed % 2), channel=0)]
    segments += [segment(50, 51, " z", channel=1)] * (seed % 3 == 0)
    found = cues(*segments, max_line_width=width, max_line_count=count)
    assert all(len(lines) <= count and max(map(len, lines)) <= width for *_, lines in found)
    written = "".join(itertools.chain(*(lines for *_, lines in found)))
    assert re.sub(r"\[\d\]|[ z]", "", written) == text.replace(" ", "")
    times = [time for *span, _ in found for time in span]
    assert times == sorted(times) and times[0] == round(whole.start, 3)


def test_without_limits_a_segment_is_a_cue():
    long = timed("word " * 40, range(40))
    assert cues(long, max_line_width=None, max_line_count=None) == [(0, 39.25, [long.text.strip()])]
    assert [len(lines) for *_, lines in cues(long, max_line_count=None)] == [5]


def test_channels_are_named_if_there_are_several():
    first, second = segment(0, 1, " Hello?", channel=0), segment(1, 2, " Yes.", channel=1)
    assert Transcript.from_segments([first, second]).format() == "[0] Hello?\n[1] Yes.\n"
    assert [lines for *_, lines in cues(first, second)] == [["[0] Hello?"], ["[1] Yes."]]
    assert Transcript.from_segments([second]).format() == "Yes.\n"


def test_cues_start_in_order_when_channels_talk_at_once():
    first = replace(timed("a b c d", [0, 1, 5, 6]), channel=0)
    found = cues(first, replace(timed("e", [3]), channel=1))
    assert [lines for *_, lines in found] == [["[0] a b"], ["[1] e"], ["[0] c d"]]


def test_a_cue_of_no_length_is_drawn_out():
    assert cues(segment(1, 1, " a"), segment(1, 2, " b")) == [(1, 1.02, ["a"]), (1.02, 2, ["b"])]
