"""Packs a plan's temporary buffers into one block of memory, by when each is alive."""

from __future__ import annotations

from collections.abc import Collection, Iterable

import numpy as np

from singe._jit.schedule import Buffer

ALIGNMENT = 256


def lifetimes(uses: Iterable[Iterable[Buffer]], outside: Collection[Buffer]) -> dict[Buffer, range]:
    """The steps from each temporary's first use to its last, given the buffers of each step."""
    spans: dict[Buffer, range] = {}
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in outside:
                spans[buffer] = range(spans[buffer].start if buffer in spans else step, step + 1)
    return spans


def pack(spans: dict[Buffer, range]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the total size. The largest go first, each as low as it can."""
    buffers = sorted(spans, key=lambda buffer: -buffer.nbytes)
    starts = np.array([spans[buffer].start for buffer in buffers], np.int64)
    stops = np.array([spans[buffer].stop for buffer in buffers], np.int64)
    lows, highs = np.zeros((2, len(buffers)), np.int64)
    for n, buffer in enumerate(buffers):
        size = -(-buffer.nbytes // ALIGNMENT) * ALIGNMENT
        (rivals,) = np.nonzero((starts[:n] < stops[n]) & (stops[:n] > starts[n]))
        rivals = rivals[np.argsort(lows[rivals])]
        free_from = np.concatenate([[0], np.maximum.accumulate(highs[rivals])])
        (gaps,) = np.nonzero(lows[rivals] - free_from[:-1] >= size)
        lows[n] = free_from[gaps[0] if gaps.size else -1]
        highs[n] = lows[n] + size
    return dict(zip(buffers, lows.tolist())), int(highs.max(initial=0))
