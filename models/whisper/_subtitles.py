"""Cutting a segment at its words, into cues that fit a screen."""

import functools
import itertools
import math
import re
import unicodedata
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
    room = max(width - len(label), 1) if count == 1 else width
    words = [part for word in segment.words or _estimated(segment) for part in _split(word, room)]

    def texts(start: int, stop: int) -> list[str]:
        first, *rest = (word.word for word in words[start:stop])
        return [label, first.lstrip(), *rest]

    def fits(start: int, stop: int) -> bool:
        is_brief = words[stop - 1].end - words[start].start <= _LONGEST_CUE
        has_pause = words[start + 1].start - words[start].end > _LONG_PAUSE
        is_timely = (is_brief and not has_pause) or not segment.words or count == math.inf
        return is_timely and len(_wrapped(texts(start, stop), width)) <= count

    # The cheapest cuts up to each word: few cues above all, then even ones that end with a clause.
    best: list[tuple[float, list[int]]] = [(0, [0])]
    for stop in range(1, len(words) + 1):
        longer = itertools.takewhile(functools.partial(fits, stop=stop), range(stop - 2, -1, -1))
        is_natural = stop == len(words) or words[stop - 1].word.endswith(_CLAUSE_ENDS)
        options = []
        for start in [stop - 1, *longer]:
            fullness = min(sum(map(len, texts(start, stop))) / (width * count), 1)
            cost = best[start][0] + 1 + fullness**2 / 2 + (0 if is_natural else 0.2)
            options.append((cost, [*best[start][1], stop]))
        best.append(min(options))
    return [
        Cue(words[start].start, words[stop - 1].end, _evenly_wrapped(texts(start, stop), width))
        for start, stop in itertools.pairwise(best[-1][1])
    ]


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
