"""Cutting a segment at its words, into cues that fit a screen."""

import itertools
import math
import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from singe.models.whisper._segments import Segment, Word

LINE_WIDTH, LINE_COUNT = 42, 2  # what broadcasters commonly allow

_LONGEST_CUE = 7.0  # seconds
_LONG_PAUSE = 1.5  # seconds, through which no cue stays up
_CLAUSE_ENDS = tuple(".,!?:;…。，、！？")  # noqa: RUF001
# Thai, Lao, Tibetan, Myanmar, Khmer, Japanese and Chinese
_UNSPACED = re.compile("[\u0e00-\u109f\u1780-\u17ff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")


class Cue(NamedTuple):
    start: float
    end: float
    lines: list[str]


def is_unspaced(character: str) -> bool:
    """Whether its script puts no spaces between words."""
    return bool(_UNSPACED.match(character))


def cues(segment: Segment, width: float, count: float, label: str = "") -> list[Cue]:
    """As few as fit `count` lines of `width` characters. Each starts with the `label`, if any."""
    room = max(width - len(label), 1)
    words = [part for word in segment.words or _estimated(segment) for part in _split(word, room)]

    def texts(start: int, stop: int) -> list[str]:
        first, *rest = (word.word for word in words[start:stop])
        return [label, first.lstrip(), *rest]

    def fits(start: int, stop: int) -> bool:
        is_timely = not segment.words or _is_brief_and_unbroken(words[start:stop])
        return is_timely and len(_wrapped(texts(start, stop), width)) <= count

    def cost(start: int, stop: int) -> float:
        """Few cues above all, and then even ones that end with a clause."""
        fullness = min(sum(map(len, texts(start, stop))) / (width * count), 1)
        is_natural = stop == len(words) or words[stop - 1].word.endswith(_CLAUSE_ENDS)
        return 1 + fullness**2 / 2 + (0 if is_natural else 0.2)

    is_one = words and (count == math.inf or fits(0, len(words)))
    cuts = [0, len(words)] if is_one else _cheapest_cuts(len(words), fits, cost)
    return [
        Cue(words[start].start, words[stop - 1].end, _evenly_wrapped(texts(start, stop), width))
        for start, stop in itertools.pairwise(cuts)
    ]


def _is_brief_and_unbroken(words: list[Word]) -> bool:
    pauses = (after.start - before.end for before, after in itertools.pairwise(words))
    return words[-1].end - words[0].start <= _LONGEST_CUE and max(pauses, default=0) <= _LONG_PAUSE


def _cheapest_cuts(
    length: int, fits: Callable[[int, int], bool], cost: Callable[[int, int], float]
) -> list[int]:
    """From 0 to `length`, by dynamic programming. A single word always fits."""
    best = [(0.0, 0)]  # up to each word: the least cost, and the cut before
    for stop in range(1, length + 1):
        starts = [stop - 1]
        while starts[-1] and fits(starts[-1] - 1, stop):
            starts.append(starts[-1] - 1)
        best.append(min((best[start][0] + cost(start, stop), start) for start in starts))
    cuts = [length]
    while cuts[-1]:
        cuts.append(best[cuts[-1]][1])
    return cuts[::-1]


def _estimated(segment: Segment) -> list[Word]:
    """Without word timestamps, the segment's time is shared out by the length of each word."""
    texts: list[str] = []
    for text in segment.text.split():
        for place, character in enumerate(text):
            if not place:
                texts.append(" ")
            elif is_unspaced(character) and unicodedata.category(character)[0] not in "PM":
                texts.append("")
            texts[-1] += character
    return _shared_out(Word(segment.text, segment.start, segment.end, 0), texts)


def _split(word: Word, width: float) -> list[Word]:
    """A word on one line, or in parts if it is wider than one."""
    text = re.sub(r"\s+", " ", word.word)
    if len(text.strip()) <= width:
        return [replace(word, word=text)] if text.strip() else []
    return _shared_out(word, re.findall(rf" ?\S{{1,{width}}}", text))


def _shared_out(whole: Word, texts: list[str]) -> list[Word]:
    edges = [0, *itertools.accumulate(map(len, texts))]
    times = [whole.start + (whole.end - whole.start) * edge / max(edges[-1], 1) for edge in edges]
    return [
        Word(text, *span, whole.probability) for text, span in zip(texts, itertools.pairwise(times))
    ]


def _wrapped(texts: list[str], width: float) -> list[str]:
    lines = [""]
    for text in texts:
        if lines[-1] and len((lines[-1] + text).strip()) > width:
            lines.append("")
        lines[-1] += text
    return [line.strip() for line in lines]


def _evenly_wrapped(texts: list[str], width: float) -> list[str]:
    """At the least width that takes no more lines."""
    lines = _wrapped(texts, width)
    narrower = (
        _wrapped(texts, each) for each in itertools.count(sum(map(len, lines)) // len(lines))
    )
    return next(each for each in narrower if len(each) <= len(lines))
