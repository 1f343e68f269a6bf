"""Grouping a window's tokens into words, each with its time."""

import itertools
import unicodedata
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from singe import Tensor
from singe.data.audio import SAMPLE_RATE
from singe.models.whisper._alignment import align
from singe.models.whisper._decoding import Model
from singe.models.whisper._segments import Segment, Word
from singe.models.whisper._subtitles import is_unspaced
from singe.models.whisper._tokenizer import SECONDS_PER_TIMESTAMP, Tokenizer

_LONGEST_TYPICAL_WORD = 0.7  # seconds
_OVERRUN = 0.5  # seconds by which a word may pass its segment's own times
_SENTENCE_ENDS = tuple(".!?。！？")  # noqa: RUF001
_OPENING = ("Ps", "Pi")  # Unicode's categories of brackets and quotation marks that open


class _Part(NamedTuple):
    """Whole characters, and the positions of their tokens in the window's text."""

    text: str
    tokens: range


def with_words(
    model: Model, audio: Tensor, task: str, segments: list[Segment], length: int
) -> list[Segment]:
    """The segments of a window that has `length` samples and the features `audio`."""
    tokenizer = model.tokenizer
    texts = [[*filter(tokenizer.is_text, segment.tokens)] for segment in segments]
    start = tokenizer.start(segments[0].language or "en", task, timestamps=False)
    frames = int(length / SAMPLE_RATE / SECONDS_PER_TIMESTAMP)
    times, chances = align(model, audio, start, [*itertools.chain(*texts)], frames)

    def timed(parts: list[_Part]) -> Word:
        """Punctuation takes up the pause, so it doesn't count."""
        said = [part for part in parts if _is_spoken(part.text)] or parts
        first, stop = said[0].tokens.start, said[-1].tokens.stop
        text = "".join(part.text for part in parts)
        return Word(
            text, float(times[first]), float(times[stop]), float(chances[first:stop].mean())
        )

    firsts = itertools.accumulate(map(len, texts), initial=0)
    words = [[*map(timed, _words(_parts(tokenizer, *each)))] for each in zip(texts, firsts)]
    durations = [word.end - word.start for word in itertools.chain(*words) if word.end > word.start]
    typical = min(float(np.median(durations or [0])), _LONGEST_TYPICAL_WORD)
    return [replace(each, words=_trimmed(its, each, typical)) for each, its in zip(segments, words)]


def _parts(tokenizer: Tokenizer, tokens: list[int], first: int) -> list[_Part]:
    """A character's bytes may be spread over up to four tokens, which then make one part."""
    whole, parts, start, done = tokenizer.decode(tokens), [], 0, 0
    for stop in range(1, len(tokens) + 1):
        text = tokenizer.decode(tokens[start:stop])
        if whole.startswith(text, done) or stop == len(tokens):
            text = whole[done:] if stop == len(tokens) else text
            parts.append(_Part(text, range(first + start, first + stop)))
            start, done = stop, done + len(text)
    return parts


def _words(parts: list[_Part]) -> list[list[_Part]]:
    """A word starts at a space or, in a script that has none, at each part. Marks join a word."""
    words: list[list[_Part]] = []
    for part in parts:
        before = "".join(each.text for each in words[-1]) if words else ""
        starts = is_unspaced(part.text[:1]) or is_unspaced(before[-1:]) or part.text[:1].isspace()
        if words and not (starts and _is_spoken(before) and _may_lead(part.text)):
            words[-1].append(part)
        else:
            words.append([part])
    return words


def _is_spoken(text: str) -> bool:
    return any(unicodedata.category(character)[0] not in "PZC" for character in text)


def _may_lead(text: str) -> bool:
    """Whether a word can start so: not with a mark that belongs to what came before."""
    if text[:1].isspace():
        return not text.strip() or text.strip()[0] not in ".,!?:;»"
    category = unicodedata.category(text[:1] or " ")
    return category in _OPENING or category[0] not in "PM"


def _trimmed(words: list[Word], segment: Segment, typical: float) -> list[Word]:
    """The path has to spend a pause somewhere, and gives it to the word before or after it."""
    first, last, longest = words[0], words[-1], max(2 * typical, _LONGEST_TYPICAL_WORD)
    starts = [word.start for word in words]
    if first.start < segment.start - _OVERRUN:
        starts[0] = max(first.start, min(segment.start, first.end - typical))
    for place, word in enumerate(words):
        if not place or words[place - 1].word.endswith(_SENTENCE_ENDS):
            starts[place] = max(starts[place], word.end - longest)
    ends = [word.end for word in words]
    if starts[-1] < segment.end < last.end - _OVERRUN:
        ends[-1] = min(max(starts[-1] + typical, segment.end), last.end)
    return [replace(word, start=start, end=end) for word, start, end in zip(words, starts, ends)]
