"""Builds a GPU's operations from a graph, and runs them."""

from __future__ import annotations

import functools
import operator
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from singe._backends.base import Plan
from singe._backends.cuda.batching import Work, batched
from singe._backends.cuda.collectives import SharedReplay, overlapped
from singe._backends.cuda.launch import Launch
from singe._backends.cuda.memory import Block, DeviceArray, DeviceView, claim
from singe._backends.cuda.replay import Replay
from singe._backends.cuda.tuning import tuned_kernels
from singe._codegen.kernel import render
from singe._codegen.lowering import lower
from singe._codegen.signature import FAULT
from singe._codegen.twins import Twins
from singe._engine.value import Number
from singe._jit import debug, timing
from singe._jit.arena import lifetimes, pack
from singe._jit.demands import Demands
from singe._jit.graph import Graph, Node
from singe._jit.schedule import Buffer, Schedule, Step
from singe._primitives.indexed import Scatter

if TYPE_CHECKING:
    from singe._backends.cuda.backend import CudaBackend

Addresses = dict[Buffer, int]
_NUMBER_CODES = {"b": "?7x", "i": "q", "f": "d"}
_SERIAL_SCATTER = 32  # positions that one thread merges faster than atomics do
_address_of = operator.attrgetter("address")


class Operation(NamedTuple):
    """A launch or a library call, ready for the addresses of its buffers and a stream."""

    works: Sequence[Work]
    buffers: Sequence[Buffer]
    enqueue: Callable[[Addresses, Any], None]


class CudaPlan(Plan):
    """It runs launch by launch. If it is to `specialize`, later runs are one CUDA graph."""

    def __init__(self, graph: Graph, specialize: bool, backend: CudaBackend) -> None:
        self.schedule = schedule = Schedule(graph, Demands(is_gpu=True), in_place=True)
        self.backend, self._specialize, self._settings = backend, specialize, graph.program.settings
        self.operations = self._operations()
        if graph.collectives:
            self.operations = overlapped(self.operations, backend.driver)
        if debug.level() >= 2 and specialize:
            count = len(self.operations)
            debug.show(f"plan for {backend.device}, in {count} launches:\n{schedule.describe()}")

        inputs = {place.buffer: position for position, place in enumerate(schedule.inputs)}
        outputs = [place.buffer for place in schedule.outputs]
        self.written = {inputs[buffer]: buffer.nbytes for buffer in outputs if buffer in inputs}
        self._results = {p.buffer: p.layout for p in schedule.outputs if p.buffer not in inputs}
        positions = {buffer: position for position, buffer in enumerate([*inputs, *self._results])}
        self._outputs = [positions[buffer] for buffer in outputs]
        self._views = [
            (number, place)
            for number, place in enumerate(schedule.outputs)
            if self._results.get(place.buffer, place.layout) != place.layout
        ]

        codes = "".join(_NUMBER_CODES[place.spec.dtype.kind] for place in schedule.numbers)
        self._pack = struct.Struct(codes).pack
        self._numbers = block = Block(backend.heap, 8 * len(schedule.numbers))
        self._fixed = {p.buffer: block.address + 8 * n for n, p in enumerate(schedule.numbers)}
        self._fixed[FAULT] = backend.driver.fault.ctypes.data
        uses = [*(each.buffers for each in self.operations), *schedule.late_copies]
        self._offsets, self.arena_bytes = pack(lifetimes(uses, {*positions, *self._fixed}))
        self._replay = Replay(self) if specialize and self.operations else None
        if graph.collectives:
            self._replay = SharedReplay(self, may_capture=specialize)

    # Building

    def _operations(self) -> list[Operation]:
        batches = list(batched(list(self._works()), self.schedule))
        launches = {
            number: Launch([w.kernel for w in works if w.kernel], _label(works), self._specialize)
            for number, works in enumerate(batches)
            if works[0].kernel
        }
        with self.backend.compiling(launches.values()):
            calls = {n: self._call(w[0]) for n, w in enumerate(batches) if n not in launches}
        for number, launch in launches.items():
            calls[number] = Operation(
                batches[number], launch.buffers, self.backend.enqueuer(launch)
            )
        return [calls[number] for number in range(len(batches))]

    def _works(self) -> Iterator[Work]:
        schedule, tiler = self.schedule, self.backend.tiling
        twins = Twins(schedule)
        nests = {step: lower(step.group, schedule, self._is_serial) for step in twins.originals}
        every = [nest for each in nests.values() for nest in each]
        if self._specialize:
            rendered = iter(tuned_kernels(every, self.backend, not self._settings.deterministic))
        else:
            rendered = (render(nest, tiler(nest), tiler, specialize=False) for nest in every)
        written = {step: [k for _ in each for k in next(rendered)] for step, each in nests.items()}
        for step in schedule.steps:
            if step.is_library_call:
                buffers = {place.buffer for place in step.places}
                yield Work(step, None, buffers, {place.buffer for place in step.writes})
            else:
                yield from (
                    Work(step, k, set(k.buffers), k.writes) for k in twins.kernels(step, written)
                )

    def _is_serial(self, scatter: Node) -> bool:
        assert isinstance(scatter.op, Scatter)
        positions = scatter.inputs[2].spec.shape[scatter.op.axis]
        return self._settings.deterministic or positions <= _SERIAL_SCATTER

    def _call(self, work: Work) -> Operation:
        step = work.step
        call = self.backend.driver.libraries.prepare(step, self._settings, self._specialize)
        workspace = Buffer(call.workspace_bytes)
        starts = [(p.buffer, p.layout.offset * p.spec.dtype.itemsize) for p in step.places]

        def enqueue(addresses: Addresses, stream: Any) -> None:
            call.enqueue([addresses[each] + n for each, n in starts], addresses[workspace], stream)

        return Operation([work], [*work.buffers, workspace], enqueue)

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
        return [Block(self.backend.heap, buffer.nbytes) for buffer in self._results]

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
            driver.copy(addresses[target], addresses[source], source.nbytes, stream)

    def _event(self, works: Sequence[Work], seconds: float) -> timing.Event:
        nbytes = sum(min(work.step.bytes_moved, 2 * work.nbytes) for work in works)
        flops = 0 if works[0].kernel else timing.flops(works[0].step.call)
        return timing.Event(_label(works), self.backend.device, seconds, nbytes, flops)


def _label(works: Sequence[Work]) -> str:
    steps: set[Step] = {work.step for work in works}
    return works[0].step.name if len(steps) == 1 else "several small kernels"
