"""Packs a plan's temporary buffers into one block of memory, by when each is alive."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from singe._planner.schedule import Buffer
from singe._primitives.base import Array

ALIGNMENT = 256


def lifetimes(uses: Iterable[Iterable[Buffer]], outside: Collection[Buffer]) -> dict[Buffer, range]:
    """The steps from each temporary's first use to its last, given the buffers of each step."""
    spans: dict[Buffer, range] = {}
    for step, buffers in enumerate(uses):
        for buffer in buffers:
            if buffer not in outside:
                spans[buffer] = range(spans[buffer].start if buffer in spans else step, step + 1)
    return spans


class Packer:
    """Plans that differ only in their sizes share one, and its offsets while they have room."""

    def __init__(self) -> None:
        self._room: Array | None = None

    def pack(
        self, spans: dict[Buffer, range], sizes: Iterable[int]
    ) -> tuple[dict[Buffer, int], int]:
        """Each buffer's offset, and the total size."""
        needed = -(-np.fromiter(sizes, np.int64) // ALIGNMENT) * ALIGNMENT
        if self._room is None or (needed > self._room).any():
            room = needed if self._room is None else np.maximum(needed, self._room)
            self._offsets, self._room = _lowest_offsets(list(spans.values()), room), room
        total = (self._offsets + needed).max(initial=0)
        return dict(zip(spans, self._offsets.tolist())), int(total)


def _lowest_offsets(spans: Sequence[range], sizes: Array) -> Array:
    """The largest go first, each as low as it can."""
    order = np.argsort(-sizes, kind="stable")
    starts = np.array([spans[n].start for n in order], np.int64)
    stops = np.array([spans[n].stop for n in order], np.int64)
    lows, highs = np.zeros((2, len(spans)), np.int64)
    for n, size in enumerate(sizes[order]):
        (rivals,) = ((starts[:n] < stops[n]) & (stops[:n] > starts[n])).nonzero()
        rivals = rivals[lows[rivals].argsort()]
        free_from = np.concatenate([[0], np.maximum.accumulate(highs[rivals])])
        (gaps,) = (lows[rivals] - free_from[:-1] >= size).nonzero()
        lows[n] = free_from[gaps[0] if gaps.size else -1]
        highs[n] = lows[n] + size
    return lows[order.argsort()]
