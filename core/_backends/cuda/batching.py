"""Lets small independent kernels share a launch, as the optimizer's do."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from singe._backends.cuda.tiling import THREADS
from singe._codegen.kernel import Kernel
from singe._codegen.signature import FAULT
from singe._planner.schedule import Buffer, Schedule, Step
from singe._types.symbols import roughly

_SMALL_BYTES = 20 << 20  # a kernel that moves less takes little longer than launching it does
_SHARED_BYTES = 48 << 20  # the most that one launch waits for, or fetches ahead of its use
_FIGURE_BYTES = 64
_MOST_WAITING = 4  # batches
_MOST_ARGUMENTS = 480  # CUDA allows 4 KB of them


@dataclass(eq=False)
class Work:
    """One kernel of a step, or with no kernel, the step's library call."""

    step: Step
    kernel: Kernel | None
    buffers: set[Buffer]
    writes: set[Buffer]
    is_update: bool = False  # it writes only over inputs, so waiting costs it no memory

    @functools.cached_property
    def nbytes(self) -> int:
        return 0 if self.is_update else sum(roughly(buffer.nbytes) for buffer in self.buffers)

    @property
    def is_small(self) -> bool:
        return bool(self.kernel and self.kernel.threads == THREADS and self.nbytes <= _SMALL_BYTES)


def label(works: Sequence[Work]) -> str:
    steps = {work.step for work in works}
    return works[0].step.name if len(steps) == 1 else "several small kernels"


def batched(works: list[Work], schedule: Schedule) -> Iterator[list[Work]]:
    """The work in an order that it may run in. Each list is one launch, or one library call."""
    given = {FAULT, *(place.buffer for place in (*schedule.inputs, *schedule.numbers))}
    updated = {place.buffer for step in schedule.steps if step.is_in_place for place in step.writes}
    return _batches(_fetched_ahead(works, given, given - updated), awaited_buffers(schedule))


def awaited_buffers(schedule: Schedule) -> set[Buffer]:
    """The results so small that the host is likely to read them, such as a loss."""
    small = (place for place in schedule.outputs if roughly(place.spec.nbytes) <= _FIGURE_BYTES)
    return {place.buffer for place in small} - {place.buffer for place in schedule.inputs}


def _fetched_ahead(works: list[Work], given: set[Buffer], steady: set[Buffer]) -> Iterator[Work]:
    """Small kernels that read only inputs, such as casts of weights, move up to run together."""
    free = [
        work
        for work in works
        if work.is_small and work.step.group.is_open  # a scatter's kernels share their result
        if work.buffers - work.writes <= given and not work.writes & given
        if all(place.buffer in steady for place in work.step.reads)  # so none is written over
    ]
    waiting = dict.fromkeys(free)
    is_free = set(free)
    for work in works:
        if work not in is_free:
            yield work
        elif work in waiting:
            totals = itertools.accumulate(each.nbytes for each in waiting)
            for each in [w for w, total in zip(waiting, totals) if total <= _SHARED_BYTES]:
                del waiting[each]
                yield each


def _batches(works: Iterable[Work], awaited: set[Buffer]) -> Iterator[list[Work]]:
    """Small kernels wait until something, or the host, needs one of them. Then all run at once.

    A small kernel that needs a waiting one joins the batch after it, so that chains run side by
    side, as the two stages of each gradient's norm do.
    """
    waiting: list[_Batch] = []
    for work in works:
        needed = [n for n, batch in enumerate(waiting, 1) if batch.must_run_before(work, awaited)]
        due = turn = max(needed, default=0)
        if work.is_small:
            due = 1 if turn == _MOST_WAITING else 0
            while turn < len(waiting) and not waiting[turn].has_room(work):
                due = turn = turn + 1
            if turn == len(waiting):
                waiting.append(_Batch())
            waiting[turn].add(work)
        yield from (batch.works for batch in waiting[:due])
        del waiting[:due]
        if not work.is_small:
            yield [work]
    yield from (batch.works for batch in waiting)


class _Batch:
    def __init__(self) -> None:
        self.works: list[Work] = []
        self._touched: set[Buffer] = set()
        self._written: set[Buffer] = set()
        self._nbytes = self._arguments = 0

    def add(self, work: Work) -> None:
        assert work.kernel is not None
        self.works.append(work)
        self._touched |= work.buffers
        self._written |= work.writes
        self._nbytes += work.nbytes
        self._arguments += len(work.kernel.arguments) + 1

    def must_run_before(self, work: Work, awaited: set[Buffer]) -> bool:
        keeps_the_host_waiting = not work.is_small and self._written & awaited
        return bool(
            work.buffers & self._written or work.writes & self._touched or keeps_the_host_waiting
        )

    def has_room(self, work: Work) -> bool:
        assert work.kernel is not None
        arguments = self._arguments + len(work.kernel.arguments)
        return self._nbytes + work.nbytes <= _SHARED_BYTES and arguments <= _MOST_ARGUMENTS
