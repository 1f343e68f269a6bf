"""Cutting a recording at its pauses, into stretches of speech that fit a window."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from singe.data.audio import N_SAMPLES, SAMPLE_RATE
from singe.models.whisper._detector import FRAME


def _frames(seconds: float) -> int:
    return round(seconds * SAMPLE_RATE / FRAME)


_WINDOW = N_SAMPLES // FRAME
_MARGIN = _frames(0.5)  # is heard before and after the speech
_SHORTEST_SPEECH = _frames(0.1)
_LONG_PAUSE = _frames(3)  # always ends a stretch, so that Whisper doesn't hear it
_EARLIEST_CUT = _frames(20)  # in speech that goes on past a window
# Live text should come soon, but Whisper does badly on a few words. So a pause has to be longer
# while the stretch is short.
_LIVE_PAUSE, _LIVE_SENTENCE = _frames(1.5), _frames(8)


class Stretch(NamedTuple):
    """Its bounds, and the (start, end) of each run of speech in it, in a recording's samples."""

    start: int
    end: int
    speech: np.ndarray


class Cutter:
    """Takes the chance of speech in one frame after another, and gives stretches as they end."""

    def __init__(self, threshold: float, is_live: bool) -> None:
        self.threshold, self.is_live = threshold, is_live
        self._chances = np.zeros(0, np.float32)
        self._first = 0  # the frame that they start at

    @property
    def position(self) -> int:
        """No further stretch will start before this sample."""
        return self._first * FRAME

    def cut(self, chances: np.ndarray, is_last: bool) -> Iterator[Stretch]:
        """With `is_last`, it doesn't wait for more to end a stretch."""
        self._chances = np.concatenate([self._chances, chances])
        runs = self._first + _speech_runs(self._chances, self.threshold)
        while len(runs := runs[runs[:, 1] > self._first].clip(min=self._first)):
            self._drop(runs[0, 0] - self._first - _MARGIN)
            if (length := self._length(runs - self._first, is_last)) is None:
                return
            end = self._first + length
            speech = runs[runs[:, 0] < end].clip(max=end)
            if _is_convincing(self._chances[:length], self.threshold):
                end = min(end, int(speech[-1, 1]) + _MARGIN)
                yield Stretch(self.position, end * FRAME, speech * FRAME)
            self._drop(length)
        self._drop(len(self._chances) - _MARGIN - _SHORTEST_SPEECH)

    def _drop(self, count: int) -> None:
        count = max(int(count), 0)
        self._chances, self._first = self._chances[count:], self._first + count

    def _length(self, runs: np.ndarray, is_last: bool) -> int | None:
        """Of the next stretch, or None if that depends on what is still to come."""
        known, ends = len(self._chances), runs[:, 1]
        pauses = np.append(runs[1:, 0], known + _LONG_PAUSE * is_last) - ends
        is_long = pauses >= _LONG_PAUSE
        if self.is_live:
            is_long = pauses >= np.where(ends < _LIVE_SENTENCE, _LIVE_PAUSE, _MARGIN)
        if len(found := np.flatnonzero(is_long & (ends <= _WINDOW))):
            margin = min(_MARGIN, pauses[found[0]] // 2)
            return int(min(ends[found[0]] + margin, _WINDOW, known))
        if known < _WINDOW + _LONG_PAUSE and not is_last:
            return None
        return _deepest_pause(self._chances[: _WINDOW + _MARGIN])


def _speech_runs(chances: np.ndarray, threshold: float) -> np.ndarray:
    """(start, end) of each run above half the threshold in which enough frames pass it."""
    edges = np.diff(chances > threshold / 2, prepend=False, append=False)
    runs = np.flatnonzero(edges).reshape(-1, 2)
    passed = np.concatenate([[0], np.cumsum(chances > threshold)])
    return runs[passed[runs[:, 1]] - passed[runs[:, 0]] >= _SHORTEST_SPEECH]


def _is_convincing(chances: np.ndarray, threshold: float) -> bool:
    """The onset of music can pass the threshold for a moment. A lone word passes it by far."""
    return bool((chances > threshold).sum() >= _frames(1) or chances.max() > threshold**0.25)


def _deepest_pause(chances: np.ndarray) -> int:
    """The frame late in a window around which speech is least likely. Of equals, the latest."""
    weights = np.hanning(2 * _MARGIN + 1)
    around = np.convolve(chances, weights / weights.sum(), "valid")[_EARLIEST_CUT - _MARGIN :]
    return _EARLIEST_CUT + int(np.argmin(around + np.linspace(0.1, 0, len(around))))
