"""What loudness alone tells of where speech is, a syllable's time at a time."""

import itertools

import numpy as np

from singe.data.audio import SAMPLE_RATE

SYLLABLE = SAMPLE_RATE // 10

_DITHER = 4 / 2**15  # from peak to peak, in a silent 16-bit file
_FAINT = 0.02  # root mean square
_SHORTEST_PAUSE = 4  # syllables


def loudness(samples: np.ndarray, length: int = SYLLABLE) -> np.ndarray:
    """The standard deviation of each `length` samples, without a copy of them."""
    rows = samples[: len(samples) // length * length].reshape(-1, length)
    sums = rows @ np.ones(length, np.float32)
    return np.sqrt((np.vecdot(rows, rows) / length - (sums / length) ** 2).clip(min=0))


def is_silent(samples: np.ndarray) -> bool:
    return bool(np.ptp(samples) <= _DITHER)


def is_hiss(levels: np.ndarray) -> bool:
    """Faint, and as loud in one syllable's time as in any other, which speech never is."""
    return len(levels) >= 5 and levels.max() < min(_FAINT, 1.25 * np.median(levels))


def sounding(levels: np.ndarray, start: int, end: int) -> np.ndarray:
    """Which syllables between two samples of a window rise above its noise, and above a breath."""
    part = levels[start // SYLLABLE : end // SYLLABLE]
    if not len(part):
        return np.zeros(0, bool)
    noise, breath = np.sort(part)[len(part) // 10], levels.max() / 40
    return part > max(1.5 * noise, breath)


def longest_pause(is_sounding: np.ndarray) -> int | None:
    """The sample in the middle of the longest pause between sounds, if there is one."""
    pauses = itertools.pairwise(np.flatnonzero(is_sounding).tolist())
    before, after = max(pauses, key=lambda pause: pause[1] - pause[0], default=(0, 0))
    return (before + 1 + after) * SYLLABLE // 2 if after - before > _SHORTEST_PAUSE else None
