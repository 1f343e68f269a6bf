"""Putting decoded sound at the times that its file gives it."""

import collections

import numpy as np

_JITTER = 0.05  # seconds that the timestamps of unbroken sound may be off by
_RESTART = 0.5  # seconds: a clock that goes back by more has started again
_NEIGHBOURS = 7  # frames on each side, which outvote a damaged timestamp
_CHUNK = 1 << 20  # bytes


class Clock:
    """The stated time of each frame, against the length of the sound before it.

    A step beyond `longest_gap` is a new clock.
    """

    def __init__(self, longest_gap: float) -> None:
        self.seconds = 0.0  # of sound so far
        self._longest_gap = longest_gap
        self._starts = collections.deque[float](maxlen=_NEIGHBOURS + 1)
        self._delays = collections.deque[float](maxlen=2 * _NEIGHBOURS + 1)
        self._settled = 0.0
        self._gaps: list[tuple[float, float]] = []

    def add(self, time: float | None, duration: float) -> None:
        """Count the next frame, whose `time` is None if the file doesn't say."""
        if time is not None:
            delay = time - self.seconds
            if not self._delays:
                self._delays += [delay] * _NEIGHBOURS
                self._settled = min(delay, 0.0)  # a codec's lead-in has times below zero
            self._judge(delay)
        self.seconds += duration

    def gaps(self) -> list[tuple[float, float]]:
        """After the last frame: where in the sound silence belongs, and how much."""
        for _ in range(_NEIGHBOURS if self._delays else 0):
            self._judge(self._delays[-1])
        return self._gaps

    def _judge(self, newest: float) -> None:
        """The frame whose last neighbour this is."""
        self._starts.append(self.seconds)
        self._delays.append(newest)
        if len(self._starts) > _NEIGHBOURS:
            delay = sorted(self._delays)[_NEIGHBOURS]
            step = delay - self._settled
            if _JITTER < step <= self._longest_gap:
                self._gaps.append((self._starts[0], step))
            if not -_RESTART <= step <= _JITTER:
                self._settled = delay


def insert_gaps(data: bytearray, gaps: list[tuple[float, float]], rate: int, width: int) -> None:
    """Put silence in each of a Clock's gaps, in place. An instant of sound has `width` bytes."""
    end = len(data)
    places = [(min(round(at * rate) * width, end), round(gap * rate) * width) for at, gap in gaps]
    shift = sum(length for _, length in places)
    while len(data) < end + shift:
        data += bytes(min(end + shift - len(data), _CHUNK))
    with memoryview(data) as view:
        for start, length in reversed(places):
            view[start + shift : end + shift] = view[start:end]
            shift, end = shift - length, start
            np.frombuffer(view[start + shift :][:length], np.uint8).fill(0)
