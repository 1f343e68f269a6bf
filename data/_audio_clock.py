"""Putting decoded sound at the times that its file gives it."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

_JITTER = 0.05  # seconds that the timestamps of unbroken sound may be off by
_RESTART = 0.5  # seconds: a clock that goes back by more has started again
_NEIGHBOURS = 7  # frames on each side, which outvote a damaged timestamp


class Clock:
    """The stated time of each frame, against the length of the sound before it."""

    def __init__(self) -> None:
        self.seconds = 0.0  # of sound so far
        self._starts: list[float] = []
        self._delays: list[float] = []

    def add(self, time: float | None, duration: float) -> None:
        """Count the next frame, whose `time` is None if the file doesn't say."""
        if time is not None:
            self._starts.append(self.seconds)
            self._delays.append(time - self.seconds)
        self.seconds += duration

    def gaps(self, longest: float) -> list[tuple[float, float]]:
        """Where in the sound silence belongs, and how much. A longer step is a new clock."""
        if not self._delays:
            return []
        padded = np.pad(self._delays, _NEIGHBOURS, mode="edge")
        delays = np.median(sliding_window_view(padded, 2 * _NEIGHBOURS + 1), axis=1).tolist()
        gaps, settled = [], min(delays[0], 0.0)  # a codec's lead-in has times below zero
        for start, delay in zip(self._starts, delays):
            step = delay - settled
            if _JITTER < step <= longest:
                gaps.append((start, step))
            if not -_RESTART <= step <= _JITTER:
                settled = delay
        return gaps


def with_gaps(samples: np.ndarray, gaps: list[tuple[float, float]], rate: int) -> np.ndarray:
    """`samples`, with silence in each of a Clock's gaps."""
    if not gaps:
        return samples
    starts, lengths = np.rint(np.array(gaps).T * rate).astype(np.int64)
    spaced = np.zeros(len(samples) + lengths.sum(), samples.dtype)
    place = 0
    for piece, silence in zip(np.split(samples, starts), [*lengths, 0]):
        spaced[place : place + len(piece)] = piece
        place += len(piece) + silence
    return spaced
