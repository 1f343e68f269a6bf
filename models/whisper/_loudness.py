"""What loudness alone tells of where speech is, a syllable's time at a time."""

import itertools

import numpy as np

from singe.data.audio import SAMPLE_RATE

SYLLABLE = SAMPLE_RATE // 10

_DITHER = 4 / 2**15  # from peak to peak, in a silent 16-bit file
_FAINT = 0.02  # root mean square
_SHORTEST_PAUSE = 4  # syllables


def is_silent(samples: np.ndarray) -> bool:
    return bool(np.ptp(samples) <= _DITHER)


def is_hiss(samples: np.ndarray) -> bool:
    """Faint, and as loud in one syllable's time as in any other, which speech never is."""
    loudness = _loudness(samples)
    return len(loudness) >= 5 and loudness.max() < min(_FAINT, 1.25 * np.median(loudness))


def sounding(window: np.ndarray, start: int, end: int) -> np.ndarray:
    """Which syllables of `window[start:end]` rise above its noise, and are more than a breath."""
    loudness = _loudness(window[start:end])
    if not len(loudness):
        return np.zeros(0, bool)
    noise, breath = np.quantile(loudness, 0.1), _loudness(window).max() / 40
    return loudness > max(1.5 * noise, breath)


def longest_pause(is_sounding: np.ndarray) -> int | None:
    """The sample in the middle of the longest pause between sounds, if there is one."""
    pauses = itertools.pairwise(np.flatnonzero(is_sounding).tolist())
    before, after = max(pauses, key=lambda pause: pause[1] - pause[0], default=(0, 0))
    return (before + 1 + after) * SYLLABLE // 2 if after - before > _SHORTEST_PAUSE else None


def _loudness(samples: np.ndarray) -> np.ndarray:
    syllables = samples[: len(samples) // SYLLABLE * SYLLABLE].reshape(-1, SYLLABLE)
    return syllables.std(axis=1, dtype=np.float32)
