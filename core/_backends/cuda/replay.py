"""Replays a plan as one CUDA graph, whose addresses are fixed."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from singe._backends.cuda.memory import Block, DeviceArray
from singe._engine.strides import extent
from singe._jit import timing
from singe._jit.arena import ALIGNMENT
from singe._jit.schedule import Place

if TYPE_CHECKING:
    from singe._backends.cuda.plan import CudaPlan

_SETTLED = 16  # replays; an input that moves sooner than that is taken to move all the time


class Replay:
    """Inputs that stay where they are, such as parameters, are used there.

    Those that move, such as batches, are copied into stages. Results are left in homes, and move
    out only if they are still held at the next run.
    """

    def __init__(self, plan: CudaPlan) -> None:
        self._plan = weakref.proxy(plan)
        self._homes: list[Block] = []
        self._stages: dict[int, Block] = {}
        self._spans: dict[int, range] = {}
        self._launch: Callable[[], None] | None = None
        self._captured: list[int] = []
        self._previous: list[int] | None = None
        self._count = 0

    def make_room(self, inputs: list[Any]) -> None:
        for home in self._homes:
            home.vacate()
        for position, stage in self._stages.items():
            if stage.holds() is not inputs[position]:
                stage.vacate()

    def run(self, inputs: list[Any], outside: list[int]) -> list[Block] | None:
        """The blocks of the results. It declines profiles, and the run that shows the addresses."""
        previous, self._previous = self._previous, outside
        can_replay, is_stale = self._agreed(
            previous is not None and timing.events is None,
            self._launch is None or self._as_staged(outside) != self._captured,
        )
        if previous is None or not can_replay:
            return None
        if is_stale or self._launch is None:
            moved = [n for n in range(len(inputs)) if outside[n] != previous[n]]
            self._launch = self._capture(outside, moved if self._count < _SETTLED else [])
        for position, stage in self._stages.items():
            if outside[position] != stage.address:
                span, copy = self._spans[position], self._plan.backend.driver.copy
                copy(
                    stage.address + _lead(span) + span.start,
                    outside[position] + span.start,
                    len(span),
                )
                if position in self._plan.written:  # it lives in the stage from now on
                    inputs[position] = DeviceArray(stage, inputs[position].layout)
        self._launch()
        self._count += 1
        return self._homes

    def _agreed(self, can_replay: bool, is_stale: bool) -> tuple[bool, bool]:
        """The same two answers, once any other ranks have had their say."""
        return can_replay, is_stale

    def _capture(self, outside: list[int], restless: list[int]) -> Callable[[], None]:
        plan, self._launch, self._count = self._plan, None, 0
        for position in set(restless) - self._stages.keys():
            span = self._spans[position] = _byte_span(plan.schedule.inputs[position])
            self._stages[position] = Block(plan.backend.heap, _lead(span) + span.stop)
        self._homes = self._homes or plan.fresh_results()
        self._captured = self._as_staged(outside)
        addresses = plan.addresses(self._captured, self._homes)
        for position, span in self._spans.items():
            addresses[plan.schedule.inputs[position].buffer] += _lead(span)
        return plan.backend.driver.capture(lambda stream: plan.enqueue(addresses, stream))

    def _as_staged(self, outside: list[int]) -> list[int]:
        addresses = outside.copy()
        for position, stage in self._stages.items():
            addresses[position] = stage.address
        return addresses


def _byte_span(place: Place) -> range:
    """What an input reaches around its address."""
    span, size = extent(place.spec.shape, place.layout), place.spec.dtype.itemsize
    return range(span.start * size, span.stop * size)


def _lead(span: range) -> int:
    """The aligned room that a stage leaves before the address, for negative strides."""
    return -(min(span.start, 0) // ALIGNMENT) * ALIGNMENT
