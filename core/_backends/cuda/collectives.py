"""What a plan with collectives adds: a side stream, and ranks that capture their graphs as one."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe._backends.cuda.kernels import Addresses
from singe._backends.cuda.operation import Operation
from singe._backends.cuda.replay import Replay
from singe._primitives.collective import AllReduce
from singe._ranks import world

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver

_captures = itertools.count(1)  # all ranks take part in each, so they count alike


def overlapped(operations: Sequence[Operation], driver: Driver) -> list[Operation]:
    """Each collective on the side stream, until something needs its results or its operands."""
    result: list[Operation] = []
    running: list[_Fork] = []
    for operation in operations:
        if is_collective(operation):  # the side stream keeps these in order among themselves
            running.append(_Fork(operation, driver))
            operation = operation._replace(enqueue=running[-1].start)
        elif needed := [fork for fork in running if fork.must_end_before(operation)]:
            running = [fork for fork in running if fork not in needed]
            operation = _joining(operation, before=needed)
        result.append(operation)
    result[-1] = _joining(result[-1], after=running)
    return result


def is_collective(operation: Operation) -> bool:
    return isinstance(operation.works[0].step.call.op, AllReduce)


class _Fork:
    def __init__(self, collective: Operation, driver: Driver) -> None:
        self.collective, self._driver = collective, driver

    def must_end_before(self, operation: Operation) -> bool:
        (own,) = self.collective.works
        return any(w.buffers & own.writes or w.writes & own.buffers for w in operation.works)

    def start(self, addresses: Addresses, stream: Any) -> None:
        self.join = self._driver.fork(stream, lambda side: self.collective.enqueue(addresses, side))


def _joining(
    operation: Operation, before: Sequence[_Fork] = (), after: Sequence[_Fork] = ()
) -> Operation:
    """It also counts as a use of the forks' buffers, so that the arena keeps them until then."""

    def enqueue(addresses: Addresses, stream: Any) -> None:
        for fork in before:
            fork.join()
        operation.enqueue(addresses, stream)
        for fork in after:
            fork.join()

    kept = [buffer for fork in (*before, *after) for buffer in fork.collective.buffers]
    return operation._replace(buffers=[*operation.buffers, *kept], enqueue=enqueue)


class SharedReplay(Replay):
    """NCCL needs all ranks to launch plainly, or all to replay graphs that they captured together.

    Left alone, they would not: a rank whose share of a batch is short runs another plan.
    """

    def __init__(self, may_capture: bool) -> None:
        super().__init__()
        self._may_capture = may_capture
        self._number = 0  # of its capture

    def _agreed(self, can_replay: bool, is_stale: bool) -> tuple[bool, bool]:
        offer = None if not (can_replay and self._may_capture) else 0 if is_stale else self._number
        offers = set(world().gather("launching a step", offer))
        if None in offers:
            return False, is_stale
        is_stale = 0 in offers or len(offers) > 1
        if is_stale:
            self._number = next(_captures)
        return True, is_stale
