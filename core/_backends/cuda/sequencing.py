"""Fits each launch to its neighbours, so that it starts sooner and finds its operands cached.

A small one starts while the one before it still runs, and meanwhile has its weights fetched. A
large one goes through memory in the other direction than the last did, since the L2 cache still
holds where that ended, and tells the cache which of its operands are of no further use.
"""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence

from singe._backends.cuda.batching import Work
from singe._backends.cuda.launch import Manner
from singe._planner.fusion import ALIGNED
from singe._planner.schedule import Buffer, Schedule, Step

_CACHED_BYTES = 20 << 20  # a launch that moves less leaves the cache much as it was
_PREFETCHED_BYTES = range(1024, 8 << 20)  # of one buffer

Batch = Sequence[Work]


def manners(batches: Sequence[Batch], schedule: Schedule) -> Iterator[Manner]:
    """One for each batch. Its sizes are no symbols."""
    written = {buffer for works in batches for work in works for buffer in work.writes}
    steady = {place.buffer for place in schedule.inputs} - written
    large = [number for number, works in enumerate(batches) if _is_large(works)]
    ended_at_the_start = False  # of memory
    for number, works in enumerate(batches):
        first = works[0]
        if not _is_large(works):
            # Only `__restrict__` lets loads be merged, and an early start rules that out.
            is_early = all(work.kernel and not work.kernel.repeats_loads for work in works)
            yield Manner(starts_early=is_early, prefetched=_read_whole(works) & steady)
        elif len(works) > 1 or not first.kernel or not first.step.group.is_open:
            ended_at_the_start = False
            yield Manner()
        else:
            turns_round = not (ended_at_the_start or first.kernel.runs_backward)
            ended_at_the_start = turns_round or first.kernel.runs_backward
            after = bisect.bisect_right(large, number)
            wanted = _wanted_soon([batches[n] for n in large[after : after + 2]])
            yield Manner(is_backward=turns_round, streamed=_met_once(first.step) - wanted)


def _is_large(works: Batch) -> bool:
    return sum(buffer.nbytes for work in works for buffer in work.buffers) > _CACHED_BYTES


def _read_whole(works: Batch) -> set[Buffer]:
    """Buffers of some size that the kernels read all of, unlike a table that they look up."""
    return {
        place.buffer
        for work in works
        for place in work.step.reads
        if place.buffer.nbytes in _PREFETCHED_BYTES and place.spec.numel <= work.step.group.size
    }


def _met_once(step: Step) -> set[Buffer]:
    aligned = (place for place, how in zip(step.reads, step.group.reads.values()) if how == ALIGNED)
    return {each.buffer for each in (*aligned, *step.writes) if each.spec.numel == step.group.size}


def _wanted_soon(following: list[Batch]) -> set[Buffer]:
    """By the next large launch, or by the next two if those are a layer's two gradients."""
    if any(works[0].kernel for works in following):
        del following[1:]
    return {buffer for works in following for work in works for buffer in work.buffers}
