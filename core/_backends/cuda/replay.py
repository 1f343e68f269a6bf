"""Replays a plan as one CUDA graph, which has its addresses built in.

An input that stays where it is, such as a parameter, is used there. One that moves, such as a
batch, is copied to a static input before each replay. Results are left in static outputs, and are
copied out only if they are still held at the next replay.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from singe._backends.cuda.gpu import Gpu
from singe._backends.cuda.memory import Block, DeviceArray, Heap
from singe._planner import timing
from singe._planner.arena import ALIGNMENT
from singe._planner.schedule import Place, Schedule
from singe._types.layout import extent

_SETTLED = 16  # replays; an input that moves sooner than that is taken to move all the time


class Results(NamedTuple):
    """Where a run leaves its results, and the event after which each is there."""

    blocks: Sequence[Block]
    events: Sequence[Any]


class Replayable(Protocol):
    gpu: Gpu
    schedule: Schedule
    overwrites: Sequence[int]

    def new_blocks(self) -> list[Block]: ...

    def enqueue(self, outside: Sequence[int], blocks: Sequence[Block], stream: Any) -> Results: ...


class _StaticInput:
    def __init__(self, heap: Heap, place: Place) -> None:
        span, size = extent(place.spec.shape, place.layout), place.spec.dtype.itemsize
        self._driver, self._start, self._nbytes = heap.driver, span.start * size, span.size * size
        lead = -(min(self._start, 0) // ALIGNMENT) * ALIGNMENT  # room for negative strides
        self.block = Block(heap, lead + span.stop * size)
        self.address = self.block.address + lead

    def copy_from(self, address: int) -> None:
        self._driver.copy(self.address + self._start, address + self._start, self._nbytes)


class _Capture(NamedTuple):
    launch: Callable[[], None]
    outside: list[int]  # the addresses that it has built in
    results: Results


class Replay:
    """`outside` always means the addresses of the inputs, and then that of the scratch memory."""

    def __init__(self) -> None:
        self._static_inputs: dict[int, _StaticInput] = {}  # by position
        self._static_outputs: list[Block] = []
        self._capture: _Capture | None = None
        self._last_outside: list[int] | None = None
        self._replays = 0  # of this capture

    def make_room(self, inputs: Sequence[Any]) -> None:
        """Move out what earlier runs left in static memory, unless this run takes it from there."""
        for block in self._static_outputs:
            block.evict()
        for position, static in self._static_inputs.items():
            if static.block.array is not inputs[position]:
                static.block.evict()

    def run(self, plan: Replayable, inputs: list[Any], outside: list[int]) -> Results | None:
        """None for a profile, and for the first run, which only shows where the inputs are."""
        last_outside, self._last_outside = self._last_outside, outside
        can_replay, is_stale = self._agreed(
            can_replay=last_outside is not None and timing.events is None,
            is_stale=self._capture is None or self._capture.outside != self._as_static(outside),
        )
        if last_outside is None or not can_replay:
            return None
        if is_stale or self._capture is None:
            if self._replays < _SETTLED:
                self._make_static(
                    plan, [n for n in range(len(inputs)) if outside[n] != last_outside[n]]
                )
            self._capture = None  # so that its memory is free first
            self._capture, self._replays = self._captured(plan, self._as_static(outside)), 0
        self._load_static_inputs(plan, inputs, outside)
        self._capture.launch()
        self._replays += 1
        return self._capture.results

    def _agreed(self, can_replay: bool, is_stale: bool) -> tuple[bool, bool]:
        """The same two answers, once any other ranks have had their say."""
        return can_replay, is_stale

    def _make_static(self, plan: Replayable, positions: Sequence[int]) -> None:
        for position in set(positions) - self._static_inputs.keys():
            place = plan.schedule.inputs[position]
            self._static_inputs[position] = _StaticInput(plan.gpu.heap, place)

    def _as_static(self, outside: list[int]) -> list[int]:
        addresses = outside.copy()
        for position, static in self._static_inputs.items():
            addresses[position] = static.address
        return addresses

    def _captured(self, plan: Replayable, outside: list[int]) -> _Capture:
        blocks = self._static_outputs = self._static_outputs or plan.new_blocks()
        results = Results(blocks, [None] * len(blocks))

        def enqueue(stream: Any) -> None:
            nonlocal results
            results = plan.enqueue(outside, blocks, stream)

        launch = plan.gpu.driver.capture(enqueue)
        return _Capture(launch, outside, results)

    def _load_static_inputs(self, plan: Replayable, inputs: list[Any], outside: list[int]) -> None:
        for position, static in self._static_inputs.items():
            if outside[position] != static.address:
                static.copy_from(outside[position])
                if position in plan.overwrites:  # its new value will be there, and can stay
                    inputs[position] = DeviceArray(static.block, inputs[position].layout)
