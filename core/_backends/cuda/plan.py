"""Runs a schedule on a GPU: launch by launch the first time, and from then on as one CUDA graph."""

from __future__ import annotations

import operator
import struct
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from singe._backends.base import Plan
from singe._backends.cuda.launches import Launch, Work, launches
from singe._backends.cuda.memory import Block, DeviceArray, DeviceView, claim
from singe._codegen.signature import FAULT
from singe._engine.strides import extent
from singe._engine.value import Number
from singe._jit import debug
from singe._jit.arena import lifetimes, pack
from singe._jit.demands import Demands
from singe._jit.graph import Graph
from singe._jit.schedule import Buffer, Schedule

if TYPE_CHECKING:
    from singe._backends.cuda.backend import CudaBackend

Addresses = dict[Buffer, int]
_SETTLED = 16  # replays; an input that moves sooner than that is taken to move all the time
_address_of = operator.attrgetter("address")
_NUMBER_CODES = {"b": "?7x", "i": "q", "f": "d"}


class Operation(NamedTuple):
    """A launch or a library call, ready for the addresses of its buffers and a stream."""

    work: Launch | Work
    buffers: Sequence[Buffer]
    enqueue: Callable[[Addresses, Any], None]


class Replay:
    """A captured graph, whose addresses are fixed.

    Inputs that stay where they are, such as parameters, are used there. Those that move are copied
    into `stages`. Results are left in `homes`, and move out only if they are still held next time.
    """

    def __init__(self, homes: list[Block], stages: dict[int, Block], addresses: list[int]) -> None:
        self.homes, self.stages, self.addresses = homes, stages, addresses
        self.launch: Callable[[], None]
        self.count = 0


class CudaPlan(Plan):
    def __init__(self, graph: Graph, specialize: bool, backend: CudaBackend) -> None:
        self.schedule = schedule = Schedule(graph, Demands(is_gpu=True), in_place=True)
        self._backend, self._driver, self._captures = backend, backend.driver, specialize
        settings = graph.program.settings
        work = launches(schedule, backend.tiling, specialize, settings.deterministic)
        if debug.level() >= 2 and specialize:
            debug.show(
                f"plan for {backend.device}, in {len(work)} launches:\n{schedule.describe()}"
            )
        with backend.compiling(each for each in work if isinstance(each, Launch)):
            calls = {w: self._library_call(w, specialize) for w in work if isinstance(w, Work)}
        self.operations = [
            calls[each]
            if isinstance(each, Work)
            else _kernel_launch(each, backend.kernels[each.name])
            for each in work
        ]

        positions = {place.buffer: position for position, place in enumerate(schedule.inputs)}
        self._written = {
            positions[p.buffer]: p.buffer.nbytes for p in schedule.outputs if p.buffer in positions
        }
        results = [place for place in schedule.outputs if place.buffer not in positions]
        self._results = {place.buffer: place.layout for place in reversed(results)}
        positions |= {buffer: len(schedule.inputs) + n for n, buffer in enumerate(self._results)}
        self._outputs = [positions[place.buffer] for place in schedule.outputs]
        self._views = [
            (number, place) for number, place in enumerate(schedule.outputs)
            if self._results.get(place.buffer, place.layout) != place.layout
        ]  # fmt: skip
        self._numbers = Block(backend.heap, 8 * len(schedule.numbers))
        self._pack = struct.Struct(
            "".join(_NUMBER_CODES[p.spec.dtype.kind] for p in schedule.numbers)
        ).pack
        self._fixed = {
            p.buffer: self._numbers.address + 8 * n for n, p in enumerate(schedule.numbers)
        }
        self._fixed[FAULT] = self._driver.fault.ctypes.data
        uses = [*(each.buffers for each in self.operations), *schedule.late_copies]
        self._offsets, self.arena_bytes = pack(lifetimes(uses, {*positions, *self._fixed}))
        self._replay: Replay | None = None
        self._previous: list[int] | None = None
        self._restless: set[int] = set()  # the inputs that are staged

    def _library_call(self, work: Work, tune: bool) -> Operation:
        step = work.step
        call = self._driver.libraries.prepare(step, self.schedule.graph.program.settings, tune)
        workspace, places = Buffer(call.workspace_bytes), (*step.reads, *step.writes)
        shifts = [
            (place.buffer, place.layout.offset * place.spec.dtype.itemsize) for place in places
        ]

        def enqueue(addresses: Addresses, stream: Any) -> None:
            call.enqueue(
                [addresses[buffer] + n for buffer, n in shifts], addresses[workspace], stream
            )

        return Operation(work, [*work.buffers, workspace], enqueue)

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        replay = self._replay
        if replay is not None:
            self._make_room(replay, inputs)
        claim(inputs, self._written)
        addresses = [*map(_address_of, inputs), self._backend.arena(self.arena_bytes)]
        if numbers:
            self._driver.upload(
                self._numbers.address, np.frombuffer(self._pack(*numbers), np.uint8)
            )
        if self._captures and self._previous is not None and self.operations:
            blocks = self._replayed(inputs, addresses)
        else:
            blocks = self._fresh_results()
            self._enqueue(self.addresses(addresses, blocks), self._driver.stream)
        self._previous = addresses
        arrays = [*inputs, *map(DeviceArray, blocks, self._results.values())]
        outputs = list(map(arrays.__getitem__, self._outputs))
        for number, place in self._views:
            outputs[number] = DeviceView(outputs[number], place.layout, place.spec.dtype.itemsize)
        return outputs

    def _fresh_results(self) -> list[Block]:
        return [Block(self._backend.heap, buffer.nbytes) for buffer in self._results]

    def addresses(self, outside: Sequence[int], results: Sequence[Block]) -> Addresses:
        """Of every buffer, given those of the inputs and then the arena's."""
        addresses = {buffer: outside[-1] + offset for buffer, offset in self._offsets.items()}
        addresses.update(zip((place.buffer for place in self.schedule.inputs), outside))
        addresses.update(zip(self._results, (block.address for block in results)))
        return addresses | self._fixed

    def _enqueue(self, addresses: Addresses, stream: Any) -> None:
        for operation in self.operations:
            operation.enqueue(addresses, stream)
        for target, source in self.schedule.late_copies:
            self._driver.copy(addresses[target], addresses[source], source.nbytes, stream)

    def _make_room(self, replay: Replay, inputs: list[Any]) -> None:
        for home in replay.homes:
            home.vacate()
        for position, stage in replay.stages.items():
            if stage.holds() is not inputs[position]:
                stage.vacate()

    def _replayed(self, inputs: list[Any], addresses: list[int]) -> list[Block]:
        replay = self._replay
        if replay is None or self._as_staged(addresses, replay.stages) != replay.addresses:
            replay = self._replay = self._capture(addresses)
        for position, stage in replay.stages.items():
            if inputs[position].address != stage.address:
                start, stop = self._byte_range(position)
                self._driver.copy(stage.address, inputs[position].address + start, stop - start)
                if position in self._written:  # it lives in the stage from now on
                    inputs[position] = DeviceArray(stage, inputs[position].layout)
        replay.launch()
        replay.count += 1
        return replay.homes

    def _capture(self, addresses: list[int]) -> Replay:
        old, self._replay = self._replay, None
        if old is None or old.count < _SETTLED:
            pairs = enumerate(zip(addresses[:-1], self._previous or ()))
            self._restless |= {position for position, (new, last) in pairs if new != last}
        stages = old.stages if old else {}
        for position in self._restless - stages.keys():
            start, stop = self._byte_range(position)
            stages[position] = Block(self._backend.heap, stop - start)
        replay = Replay(
            old.homes if old else self._fresh_results(), stages, self._as_staged(addresses, stages)
        )
        fixed = self.addresses(replay.addresses, replay.homes)
        for position in stages:
            fixed[self.schedule.inputs[position].buffer] -= self._byte_range(position)[0]
        replay.launch = self._driver.capture(lambda stream: self._enqueue(fixed, stream))
        return replay

    @staticmethod
    def _as_staged(addresses: list[int], stages: dict[int, Block]) -> list[int]:
        staged = addresses.copy()
        for position, stage in stages.items():
            staged[position] = stage.address
        return staged

    def _byte_range(self, position: int) -> tuple[int, int]:
        """What an input reaches around its address, from an aligned start."""
        place = self.schedule.inputs[position]
        span, size = extent(place.spec.shape, place.layout), place.spec.dtype.itemsize
        return span.start * size // 256 * 256, span.stop * size


def _kernel_launch(launch: Launch, kernel: Callable[..., None]) -> Operation:
    grid, block = (launch.blocks,), (launch.threads,)

    def enqueue(addresses: Addresses, stream: Any) -> None:
        arguments = [addresses[each] if type(each) is Buffer else each for each in launch.arguments]
        kernel(grid, block, tuple(arguments), stream=stream)

    return Operation(
        launch, [each for each in launch.arguments if isinstance(each, Buffer)], enqueue
    )
