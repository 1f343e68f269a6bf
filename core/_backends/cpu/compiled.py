"""Gives a blueprint its sizes and memory, and runs it: kernels on threads, the rest on NumPy."""

from __future__ import annotations

import ctypes
import functools
import struct
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from singe._backends.cpu import native, team
from singe._backends.cpu.blueprint import Blueprint, CpuKernel
from singe._backends.cpu.calls import QUIET, UndoLog, filling_function
from singe._codegen.signature import FAULT
from singe._engine.backend import IndexCheck, Plan, blame
from singe._planner import timing
from singe._planner.node import Node
from singe._planner.schedule import Buffer, Place, Step
from singe._planner.symbolic import Fill
from singe._primitives.base import Array
from singe._primitives.updates import Update
from singe._threads import single_blas
from singe._types.errors import out_of_range
from singe._types.layout import Layout, extent
from singe._types.spec import Number, Spec
from singe._types.symbols import Symbol

_WORK_A_PART = 1 << 17  # statements; for fewer, calling another thread costs more than it saves


class _Frame(NamedTuple):
    """What belongs to one run."""

    addresses: list[int]  # of each buffer, by its number
    log: UndoLog
    team: int


Operation = Callable[[_Frame], object]


class CompiledPlan(Plan):
    """`scratch(nbytes)` gives memory for temporaries, which all plans share.

    `fill` gives the blueprint's symbols, if it has any, their values for this plan.
    """

    def __init__(self, blueprint: Blueprint, scratch: Callable[[int], Array], fill: Fill) -> None:
        self.schedule = schedule = blueprint.schedule
        self.overwrites, self.shared_results = blueprint.overwrites, blueprint.shared_results
        self.index_checks = [IndexCheck(n, fill(size)) for n, size in blueprint.index_checks]
        self._scratch, self._fill = scratch, fill
        sizes = (fill(buffer.nbytes) for buffer in blueprint.lifetimes)
        offsets, self._scratch_bytes = blueprint.packer.pack(blueprint.lifetimes, sizes)
        self._offsets = np.array([0] * len(blueprint.outside) + [*offsets.values()], np.int64)
        self._numbers = {buffer: n for n, buffer in enumerate((*blueprint.outside, *offsets))}
        self._result_sizes = [fill(buffer.nbytes) for buffer in blueprint.results]
        self._number_dtypes = [place.spec.dtype.dtype for place in schedule.numbers]
        self.output_buffers = [self._numbers[place.buffer] for place in schedule.outputs]
        self._output_windows = [*map(self._window, schedule.outputs)]
        arguments: list[Any] = []
        self._operations = [
            (step, operation)
            for step, kernels in blueprint.work
            for operation in [self._launch(k, arguments) for k in kernels] or [self._on_numpy(step)]
        ]
        self._pack(arguments)

    # Building

    def _window(self, place: Place) -> _Window:
        return _window(self._fill(place.spec), self._fill(place.layout))

    def _pack(self, arguments: list[Any]) -> None:
        """As 8 bytes each, where a run has only to put in the addresses."""
        slots = [n for n, each in enumerate(arguments) if type(each) is Buffer]
        self._slots = np.array(slots, np.intp)
        self._slot_buffers = np.array([self._numbers[arguments[n]] for n in slots], np.intp)
        words = [
            0 if type(each) is Buffer else self._fill(each) if type(each) is Symbol else each
            for each in arguments
        ]
        codes = "".join(["d" if type(word) is float else "q" for word in words])
        self._words = np.frombuffer(struct.Struct(codes).pack(*words), np.int64).copy()
        self._first_word = self._words.ctypes.data

    def _launch(self, kernel: CpuKernel, arguments: list[Any]) -> Operation:
        """Its own arguments go on the end of `arguments`."""
        function, start = kernel.function, 8 * len(arguments)
        blocks, worth = self._fill(kernel.blocks), self._fill(kernel.work) // _WORK_A_PART
        arguments += kernel.arguments
        if worth < 2:
            return lambda frame: function(self._first_word + start, 0, blocks)
        launch = team.function("launch", 5)
        return lambda frame: launch(frame.team, function, self._first_word + start, blocks, worth)

    def _on_numpy(self, step: Step) -> Operation:
        return self._library_call(step) if step.is_library_call else self._update_of_input(step)

    def _library_call(self, step: Step) -> Operation:
        call, layouts = self._fill(step.call), [self._fill(p.layout) for p in step.places]
        if kernel := native.bound(call, layouts):
            starts = [
                (self._numbers[place.buffer], layout.offset * place.spec.dtype.itemsize)
                for place, layout in zip(step.places, layouts)
            ]
            return lambda frame: kernel(frame.team, *[frame.addresses[n] + at for n, at in starts])
        function = filling_function(call)
        views = [(self._window(p).at, self._numbers[p.buffer]) for p in step.places]
        return lambda frame: function(*[at(frame.addresses[number]) for at, number in views])

    def _update_of_input(self, step: Step) -> Operation:
        (node,), places = step.group.members, self.schedule.places
        op = self._fill(node.op)
        assert isinstance(op, Update)

        def array_of(operand: Node) -> Callable[[_Frame], Any]:
            if operand not in places:
                literal = self._fill(operand.literal)
                return lambda frame: literal
            window, number = self._window(places[operand]), self._numbers[places[operand].buffer]
            return lambda frame: window.at(frame.addresses[number])

        def update(frame: _Frame) -> None:
            whole, *operands = (array(frame) for array in arrays)
            frame.log.write(op, whole, operands)

        arrays = [*map(array_of, node.inputs)]
        return update

    # Running

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        memory, addresses = self.allocate(inputs, numbers)
        with single_blas():
            QUIET.copy().run(self.execute, addresses, memory[0])
        return [
            window.of(_as_bytes(memory[number]) if number <= len(inputs) else memory[number])
            for number, window in zip(self.output_buffers, self._output_windows)
        ]

    def allocate(self, inputs: list[Any], numbers: Sequence[Number]) -> tuple[list[Array], Array]:
        """The arrays for faults, inputs, numbers and results, in turn; and every address."""
        fault = np.zeros(FAULT.nbytes // 8, np.int64)
        results = [np.empty(size, np.uint8) for size in self._result_sizes]
        memory = [fault, *inputs, *map(np.array, numbers, self._number_dtypes), *results]
        addresses = self._offsets + self._scratch(self._scratch_bytes).ctypes.data
        addresses[: len(memory)] = [array.ctypes.data for array in memory]
        return memory, addresses

    def execute(self, addresses: Array, fault: Array) -> None:
        self._words[self._slots] = addresses[self._slot_buffers]
        frame = _Frame(addresses.tolist(), UndoLog(), team.current())
        events, last = timing.events, None
        try:
            for step, operation in self._operations:
                began = 0.0 if events is None else time.perf_counter()
                operation(frame)
                if fault[0]:
                    break
                if events is not None:
                    seconds = time.perf_counter() - began
                    seconds += events.pop().seconds if step is last else 0
                    events.append(self._event(last := step, seconds))
        except BaseException as error:
            frame.log.undo()
            if isinstance(error, Exception):
                blame(error, step.group.members[0].entry)
            raise
        if fault[0]:
            frame.log.undo()
            raise self._bad_index(*fault[1:3])

    def _event(self, step: Step, seconds: float) -> timing.Event:
        flops = timing.flops(self._fill(step.call))
        return timing.Event(step.name, "cpu", seconds, step.traffic(self._fill), flops)

    def _bad_index(self, position: int, axis_size: int) -> IndexError:
        error = out_of_range(position, axis_size)
        if suspects := [entry for entry, size in self.index_checks if size == axis_size]:
            blame(error, min(suspects))
        return error


class _Window:
    """Sees memory as an array of one spec and layout."""

    def __init__(self, spec: Spec, layout: Layout) -> None:
        size = spec.dtype.itemsize
        self._shape, self._dtype = tuple(spec.shape), spec.dtype.dtype
        self._strides = tuple(stride * size for stride in layout.strides)
        self._offset, self._lowest = size * layout.offset, size * extent(spec.shape, layout).start

    def of(self, memory: Array) -> Array:
        return np.ndarray(self._shape, self._dtype, memory, self._offset, self._strides)

    def at(self, address: int) -> Array:
        memory: Any = _Memory.from_address(address + self._lowest)
        offset = self._offset - self._lowest
        return np.ndarray(self._shape, self._dtype, memory, offset, self._strides)


_Memory = ctypes.c_char * (1 << 48)  # of any size, since ctypes is slow to make a type for each
_window = functools.lru_cache(maxsize=1024)(_Window)


def _as_bytes(array: Array) -> Array:
    """The memory of an array that is dense, but need not be row-major."""
    return array.transpose(np.argsort(array.strides)[::-1]).reshape(-1).view(np.uint8)
