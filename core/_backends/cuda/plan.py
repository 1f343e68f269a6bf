"""Gives a blueprint its sizes, algorithms and memory, and runs it."""

from __future__ import annotations

import bisect
import functools
import struct
import weakref
from collections.abc import Sequence
from typing import Any, cast

from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.batching import Work, awaited_buffers, label
from singe._backends.cuda.blueprint import Blueprint
from singe._backends.cuda.collectives import SharedReplay, overlapped
from singe._backends.cuda.kernels import Addresses
from singe._backends.cuda.loops import is_unrolled, loop_algorithm
from singe._backends.cuda.memory import Block, DeviceArray, DeviceView
from singe._backends.cuda.opaque import opaque_algorithm
from singe._backends.cuda.operation import Operation
from singe._backends.cuda.replay import Replay, Results
from singe._codegen.signature import FAULT
from singe._engine.backend import IndexCheck, Plan, Recurrence, backend_of, blame
from singe._engine.op import Call
from singe._engine.opaque import Planned
from singe._engine.program import Program
from singe._planner import debug, timing
from singe._planner.arena import Packer, lifetimes
from singe._planner.schedule import Buffer, Place
from singe._planner.symbolic import Fill
from singe._primitives.loop import Repeat
from singe._types.errors import OutOfMemoryError
from singe._types.spec import Number

_NUMBER_CODES = {"b": "?7x", "i": "q", "f": "d"}
_MOST_EVENTS = 8  # within one run


class CudaPlan(Plan):
    """It runs launch by launch. If the blueprint specializes, later runs are one CUDA graph.

    `fill` gives the blueprint's symbols, if it has any, their values for this plan.
    """

    def __init__(self, blueprint: Blueprint, fill: Fill = lambda thing: thing) -> None:
        self.schedule = schedule = blueprint.schedule
        self.gpu, self._fill = blueprint.gpu, fill
        self.overwrites, self.shared_results = blueprint.overwrites, blueprint.shared_results
        self.index_checks = [IndexCheck(n, fill(size)) for n, size in blueprint.index_checks]
        self.can_be_captured = True  # unless the host has to steer a loop, or CuPy runs an op
        self.checks_indices = bool(self.index_checks)  # or else one of its loops may
        every = self._operations(blueprint)
        self._casts, self.operations = every[: blueprint.cast_count], every[blueprint.cast_count :]
        if schedule.graph.collectives:
            self.operations = overlapped(self.operations, self.gpu.driver)
        if debug.level() >= 2 and blueprint.specialize:
            device, count = self.gpu.device, len(self.operations)
            debug.show(f"plan for {device}, in {count} launches:\n{schedule.describe()}")
        self._locate_outputs()
        self._assign_memory(blueprint.packer)
        self._place_events()
        may_capture = blueprint.specialize and self.can_be_captured
        self._replay = Replay() if may_capture and self.operations else None
        if schedule.graph.collectives:
            self._replay = SharedReplay(may_capture)

    # Building

    def _operations(self, blueprint: Blueprint) -> list[Operation]:
        batches, launches = blueprint.batches, blueprint.launches
        with self.gpu.kernels.compiling(launches.values()):
            found = {
                number: self._library_call(works[0], blueprint)
                for number, works in enumerate(batches)
                if number not in launches
            }
        for number, launch in launches.items():
            enqueue = self.gpu.kernels.enqueuer(launch, self._fill)
            found[number] = Operation(batches[number], launch.buffers, enqueue)
        return [found[number] for number in range(len(batches))]

    def _library_call(self, work: Work, blueprint: Blueprint) -> Operation:
        places = [self._filled(place) for place in work.step.places]
        try:
            algorithm = self._algorithm(self._fill(work.step.call), places, blueprint)
        except Exception as error:
            blame(error, work.step.group.members[0].entry)
            raise
        workspace = Buffer(algorithm.workspace_bytes)
        starts = [(p.buffer, p.layout.offset * p.spec.dtype.itemsize) for p in places]

        def enqueue(addresses: Addresses, stream: Any) -> None:
            operands = [addresses[buffer] + start for buffer, start in starts]
            algorithm.enqueue(operands, addresses[workspace], stream)

        return Operation([work], [*work.buffers, workspace], enqueue)

    def _algorithm(self, call: Call, places: Sequence[Place], blueprint: Blueprint) -> Algorithm:
        gpu, settings = self.gpu, blueprint.settings
        if isinstance(call.op, Planned):
            self.can_be_captured = False
            return opaque_algorithm(call, places, gpu.driver)
        if not isinstance(call.op, Repeat):
            return gpu.libraries.prepare(call, places, settings, tune=blueprint.specialize)

        def plan_for(program: Program) -> CudaPlan:
            turn = cast(CudaPlan, backend_of(gpu.device).plan(program, Recurrence.SURE))
            self.can_be_captured &= turn.can_be_captured
            self.checks_indices |= turn.checks_indices
            return turn

        self.can_be_captured &= is_unrolled(call.op)
        return loop_algorithm(call, places, settings, gpu, plan_for)

    def _filled(self, place: Place) -> Place:
        return Place(place.buffer, self._fill(place.spec), self._fill(place.layout))

    def _size(self, buffer: Buffer) -> int:
        size: int = self._fill(buffer.nbytes)
        return size

    def _locate_outputs(self) -> None:
        """Each output is an input or a result, or else a view of one."""
        inputs = {place.buffer: self._fill(place.layout) for place in self.schedule.inputs}
        outputs = [self._filled(place) for place in self.schedule.outputs]
        self._results = {p.buffer: p.layout for p in outputs if p.buffer not in inputs}
        layouts = inputs | self._results
        self._given = list(layouts)  # the buffers that each run has addresses for
        positions = {buffer: position for position, buffer in enumerate(layouts)}
        read = {buffer for operation in self._casts for buffer in operation.buffers}
        self._cast_inputs = [positions[buffer] for buffer in inputs if buffer in read]
        self._outputs = [positions[place.buffer] for place in outputs]
        self._views = [(n, p) for n, p in enumerate(outputs) if layouts[p.buffer] != p.layout]

    def _assign_memory(self, packer: Packer) -> None:
        schedule = self.schedule
        codes = "".join(_NUMBER_CODES[place.spec.dtype.kind] for place in schedule.numbers)
        self._pack = struct.Struct(codes).pack
        self._numbers = block = Block(self.gpu.heap, 8 * len(schedule.numbers))
        self._fixed = {p.buffer: block.address + 8 * n for n, p in enumerate(schedule.numbers)}
        self._fixed[FAULT] = self.gpu.driver.fault.ctypes.data
        uses = [each.buffers for each in self.operations]
        if kept := [*schedule.kept_casts.values()]:
            uses = [kept, *uses, kept]
        results = set(self._results)
        if schedule.graph.program.is_turn:  # an update that had to copy can't land on its own base
            writes = zip(schedule.outputs, schedule.graph.program.writes)
            uses.append([place.buffer for place, replaced in writes if replaced is not None])
            results.difference_update(uses[-1])
        outside = {*(place.buffer for place in schedule.inputs), *results, *self._fixed}
        spans = lifetimes(uses, outside)
        self._offsets, self.arena_bytes = packer.pack(spans, map(self._size, spans))

    def _place_events(self) -> None:
        """An event follows each figure, such as a loss, so that a read need not wait for the rest.

        Every result is ready by the first event after its last write, or by the one at the end.
        """
        last_writes = {
            buffer: turn
            for turn, operation in enumerate(self.operations)
            for work in operation.works
            for buffer in work.writes
        }
        awaited = () if self.schedule.graph.collectives else awaited_buffers(self.schedule)
        turns = {last_writes.get(buffer, -1) for buffer in awaited} - {-1, len(self.operations) - 1}
        self._event_turns = sorted(turns)[:_MOST_EVENTS]
        self._event_numbers = [
            bisect.bisect_left(self._event_turns, last_writes.get(buffer, 0))
            for buffer in self._results
        ]

    # Running

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        try:
            return self._run(inputs, numbers)
        except OutOfMemoryError as error:
            stored = [node for node in self.schedule.places if node.op is not None]
            blame(error, max(stored, key=lambda node: node.rough_nbytes).entry if stored else 0)
            raise

    def _run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        gpu, replay = self.gpu, self._replay
        with gpu:
            if replay is not None:
                replay.make_room(inputs)
            outside = [array.address for array in inputs]
            kept_for, gpu.heap.casts_kept_for = gpu.heap.casts_kept_for, None
            outside.append(gpu.heap.arena(self.arena_bytes))
            if self._casts and kept_for != self._with_weights(inputs):
                self._launch(self._casts, self._addresses(outside, []), gpu.driver.stream)
            if numbers:
                gpu.driver.upload(self._numbers.address, self._pack(*numbers))
            results = replay.run(self, inputs, outside) if replay else None
            blocks, events = results or self.enqueue(outside, self.new_blocks(), gpu.driver.stream)
            if self._casts:
                gpu.heap.casts_kept_for = self._with_weights(inputs)
        for position in self.overwrites:
            written = inputs[position]
            written.ready = written.uploaded = None
        arrays = [*inputs, *map(DeviceArray, blocks, self._results.values(), events)]
        outputs = [arrays[position] for position in self._outputs]
        for number, place in self._views:
            outputs[number] = DeviceView(outputs[number], place.layout, place.spec.dtype.itemsize)
        return outputs

    def _with_weights(self, inputs: Sequence[Any]) -> list[weakref.ref[Any]]:
        """Only plans write to arrays. So if this ran last, on these weights, its casts hold."""
        return [weakref.ref(self), *(weakref.ref(inputs[n]) for n in self._cast_inputs)]

    def new_blocks(self) -> list[Block]:
        """Memory for the results."""
        return [Block(self.gpu.heap, self._size(buffer)) for buffer in self._results]

    def enqueue(self, outside: Sequence[int], blocks: Sequence[Block], stream: Any) -> Results:
        """Put all the work on a stream. `outside` has the inputs' addresses, then the arena's."""
        driver, addresses = self.gpu.driver, self._addresses(outside, blocks)
        events = self._launch(self.operations, addresses, stream, self._event_turns)
        if blocks:
            events += [driver.record(stream)] * (len(self._event_turns) + 1 - len(events))
        return Results(blocks, [events[number] for number in self._event_numbers])

    def _launch(
        self,
        operations: Sequence[Operation],
        addresses: Addresses,
        stream: Any,
        event_turns: Sequence[int] = (),
    ) -> list[Any]:
        """Returns an event after each of `event_turns`, or in a profile none."""
        driver, events = self.gpu.driver, list[Any]()
        if timing.events is not None:
            calls = [functools.partial(each.enqueue, addresses) for each in operations]
            timing.events += map(self._timed, operations, driver.laps(calls))
            return events
        for turn, operation in enumerate(operations):
            operation.enqueue(addresses, stream)
            if turn in event_turns:
                events.append(driver.record(stream))
        return events

    def enqueue_turn(
        self,
        inputs: Sequence[int],
        numbers: Sequence[int],
        outputs: Sequence[int],
        arena: int,
        stream: Any,
    ) -> None:
        """As a turn of a loop, which says where everything is."""
        schedule, driver = self.schedule, self.gpu.driver
        addresses = {buffer: arena + offset for buffer, offset in self._offsets.items()}
        addresses[FAULT] = self._fixed[FAULT]
        operands = (place.buffer for place in (*schedule.inputs, *schedule.numbers))
        addresses.update(zip(operands, (*inputs, *numbers)))
        # A result that lies in an input or in the arena has its address already, and is copied.
        homes = [addresses.setdefault(p.buffer, at) for p, at in zip(schedule.outputs, outputs)]
        for operation in self.operations:
            operation.enqueue(addresses, stream)
        for place, home, wanted in zip(schedule.outputs, homes, outputs):
            if home != wanted:
                driver.copy(wanted, home, self._fill(place.spec.nbytes), stream)

    def _addresses(self, outside: Sequence[int], blocks: Sequence[Block]) -> Addresses:
        *inputs, arena = outside
        addresses = {buffer: arena + offset for buffer, offset in self._offsets.items()}
        addresses.update(zip(self._given, inputs + [block.address for block in blocks]))
        addresses.update(self._fixed)
        return addresses

    def _timed(self, operation: Operation, seconds: float) -> timing.Event:
        works = operation.works
        nbytes = sum(map(self._bytes_moved, works))
        flops = 0 if works[0].kernel else timing.flops(self._fill(works[0].step.call))
        return timing.Event(label(works), self.gpu.device, seconds, nbytes, flops)

    def _bytes_moved(self, work: Work) -> int:
        """The second stage of a reduction touches little of what its step does."""
        return min(work.step.traffic(self._fill), 2 * sum(map(self._size, work.buffers)))
