"""Gives a blueprint its sizes, algorithms and memory, and runs it."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from singe._backends.base import Plan
from singe._backends.cuda.batching import Work
from singe._backends.cuda.blueprint import Blueprint, label
from singe._backends.cuda.collectives import SharedReplay, overlapped
from singe._backends.cuda.memory import Block, DeviceArray, DeviceView, claim
from singe._backends.cuda.replay import Replay
from singe._codegen.signature import FAULT
from singe._engine.value import Number
from singe._jit import debug, timing
from singe._jit.arena import Packer, lifetimes
from singe._jit.resizing import Fill
from singe._jit.schedule import Buffer, Place

Addresses = dict[Buffer, int]
_NUMBER_CODES = {"b": "?7x", "i": "q", "f": "d"}
_address_of = operator.attrgetter("address")


class Operation(NamedTuple):
    """A launch or a library call, ready for the addresses of its buffers and a stream."""

    works: Sequence[Work]
    buffers: Sequence[Buffer]
    enqueue: Callable[[Addresses, Any], None]


class CudaPlan(Plan):
    """It runs launch by launch. If the blueprint specializes, later runs are one CUDA graph.

    `fill` gives the blueprint's symbols, if it has any, their values for this plan.
    """

    def __init__(self, blueprint: Blueprint, fill: Fill = lambda thing: thing) -> None:
        self.schedule = schedule = blueprint.schedule
        self.backend, self._fill = blueprint.backend, fill
        self.operations = self._operations(blueprint)
        if schedule.graph.collectives:
            self.operations = overlapped(self.operations, self.backend.driver)
        if debug.level() >= 2 and blueprint.specialize:
            device, count = self.backend.device, len(self.operations)
            debug.show(f"plan for {device}, in {count} launches:\n{schedule.describe()}")
        self._assign_memory(blueprint.packer)
        self._replay = Replay(self) if blueprint.specialize and self.operations else None
        if schedule.graph.collectives:
            self._replay = SharedReplay(self, may_capture=blueprint.specialize)

    # Building

    def _operations(self, blueprint: Blueprint) -> list[Operation]:
        batches, launches = blueprint.batches, blueprint.launches
        with self.backend.compiling(launches.values()):
            found = {
                number: self._library_call(works[0], blueprint)
                for number, works in enumerate(batches)
                if number not in launches
            }
        for number, launch in launches.items():
            enqueue = self.backend.enqueuer(launch, self._fill)
            found[number] = Operation(batches[number], launch.buffers, enqueue)
        return [found[number] for number in range(len(batches))]

    def _library_call(self, work: Work, blueprint: Blueprint) -> Operation:
        places = [self._filled(place) for place in work.step.places]
        algorithm = self.backend.driver.libraries.prepare(
            self._fill(work.step.call), places, blueprint.settings, tune=blueprint.specialize
        )
        workspace = Buffer(algorithm.workspace_bytes)
        starts = [(p.buffer, p.layout.offset * p.spec.dtype.itemsize) for p in places]

        def enqueue(addresses: Addresses, stream: Any) -> None:
            operands = [addresses[buffer] + start for buffer, start in starts]
            algorithm.enqueue(operands, addresses[workspace], stream)

        return Operation([work], [*work.buffers, workspace], enqueue)

    def _filled(self, place: Place) -> Place:
        return Place(place.buffer, self._fill(place.spec), self._fill(place.layout))

    def _size(self, buffer: Buffer) -> int:
        return self._fill(buffer.nbytes)

    def _assign_memory(self, packer: Packer) -> None:
        schedule, backend = self.schedule, self.backend
        inputs = {place.buffer: position for position, place in enumerate(schedule.inputs)}
        outputs = [self._filled(place) for place in schedule.outputs]
        reused = (place.buffer for place in outputs if place.buffer in inputs)
        self.written = {inputs[buffer]: self._size(buffer) for buffer in reused}
        self._results = {p.buffer: p.layout for p in outputs if p.buffer not in inputs}
        positions = {buffer: position for position, buffer in enumerate([*inputs, *self._results])}
        self._outputs = [positions[place.buffer] for place in outputs]
        self._views = [
            (number, place)
            for number, place in enumerate(outputs)
            if self._results.get(place.buffer, place.layout) != place.layout
        ]

        codes = "".join(_NUMBER_CODES[place.spec.dtype.kind] for place in schedule.numbers)
        self._pack = struct.Struct(codes).pack
        self._numbers = block = Block(backend.heap, 8 * len(schedule.numbers))
        self._fixed = {p.buffer: block.address + 8 * n for n, p in enumerate(schedule.numbers)}
        self._fixed[FAULT] = backend.driver.fault.ctypes.data
        uses = [*(each.buffers for each in self.operations), *schedule.late_copies]
        spans = lifetimes(uses, {*positions, *self._fixed})
        self._offsets, self.arena_bytes = packer.pack(spans, map(self._size, spans))

    # Running

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        replay, driver = self._replay, self.backend.driver
        if replay is not None:
            replay.make_room(inputs)
        claim(inputs, self.written)
        outside = [*map(_address_of, inputs), self.backend.arena(self.arena_bytes)]
        if numbers:
            driver.upload(self._numbers.address, np.frombuffer(self._pack(*numbers), np.uint8))
        results = replay.run(inputs, outside) if replay else None
        if results is None:
            results = self.fresh_results()
            self.enqueue(self.addresses(outside, results), driver.stream, timing.events)
        arrays = [*inputs, *map(DeviceArray, results, self._results.values())]
        outputs = list(map(arrays.__getitem__, self._outputs))
        for number, place in self._views:
            outputs[number] = DeviceView(outputs[number], place.layout, place.spec.dtype.itemsize)
        return outputs

    def fresh_results(self) -> list[Block]:
        return [Block(self.backend.heap, self._size(buffer)) for buffer in self._results]

    def addresses(self, outside: Sequence[int], results: Sequence[Block]) -> Addresses:
        """Of every buffer, given those of the inputs and then the arena's."""
        addresses = {buffer: outside[-1] + offset for buffer, offset in self._offsets.items()}
        addresses.update(zip((place.buffer for place in self.schedule.inputs), outside))
        addresses.update(zip(self._results, map(_address_of, results)))
        return addresses | self._fixed

    def enqueue(
        self, addresses: Addresses, stream: Any, events: list[timing.Event] | None = None
    ) -> None:
        driver = self.backend.driver
        if events is None:
            for operation in self.operations:
                operation.enqueue(addresses, stream)
        else:
            calls = [functools.partial(each.enqueue, addresses) for each in self.operations]
            for operation, seconds in zip(self.operations, driver.laps(calls)):
                events.append(self._event(operation.works, seconds))
        for target, source in self.schedule.late_copies:
            driver.copy(addresses[target], addresses[source], self._size(source), stream)

    def _event(self, works: Sequence[Work], seconds: float) -> timing.Event:
        nbytes = sum(map(self._bytes_moved, works))
        flops = 0 if works[0].kernel else timing.flops(self._fill(works[0].step.call))
        return timing.Event(label(works), self.backend.device, seconds, nbytes, flops)

    def _bytes_moved(self, work: Work) -> int:
        """The second stage of a reduction touches little of what its step does."""
        by_step = (min(self._fill(p.spec).nbytes, self._size(p.buffer)) for p in work.step.places)
        return min(sum(by_step), 2 * sum(map(self._size, work.buffers)))
