"""From times in a window to times in the recording, held to where speech was detected."""

from dataclasses import replace

import numpy as np

from singe.data.audio import SAMPLE_RATE
from singe.models.whisper._segments import Segment

_TRAIL = SAMPLE_RATE // 5  # so little of a run of speech is the end of the word before
_LINGER = 2 * SAMPLE_RATE // 5  # that a word may last beyond the speech which was detected


def placed(segment: Segment, position: int, length: int, speech: np.ndarray | None) -> Segment:
    """For a window that counts for `length` samples from `position`, with runs of `speech`.

    Whisper tends to start a segment or a word where the one before it ended, whatever the pause.
    """

    def bounds(start: float, end: float) -> tuple[float, float]:
        first, last = (position + min(round(time * SAMPLE_RATE), length) for time in (start, end))
        if speech is not None:
            runs = speech[(speech[:, 1] > first + _TRAIL) & (speech[:, 0] < last)].tolist()
            if runs:
                first, last = max(first, runs[0][0]), min(last, runs[-1][1] + _LINGER)
        return round(first / SAMPLE_RATE, 3), round(last / SAMPLE_RATE, 3)

    if not segment.words:
        start, end = bounds(segment.start, segment.end)
        return replace(segment, start=start, end=end)
    times = [bounds(word.start, word.end) for word in segment.words]
    words = [replace(word, start=a, end=b) for word, (a, b) in zip(segment.words, times)]
    return replace(segment, start=words[0].start, end=words[-1].end, words=words)
