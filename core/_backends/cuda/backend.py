"""The backend whose data are arrays on one GPU."""

from __future__ import annotations

import contextlib
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._backends.base import Backend, Plan
from singe._backends.cuda.blueprint import Blueprint
from singe._backends.cuda.launch import Launch, module_source
from singe._backends.cuda.memory import Block, DeviceArray, DeviceView, Heap
from singe._backends.cuda.plan import Addresses, CudaPlan
from singe._backends.cuda.tiling import tiling
from singe._codegen.kernel import Tiling
from singe._codegen.lowering import Nest
from singe._engine.device import Device
from singe._engine.dtypes import Dtype
from singe._engine.errors import DeviceError
from singe._engine.op import Call
from singe._engine.strides import Layout, extent, row_major
from singe._engine.symbols import Symbol
from singe._engine.value import Number, Shape, Value
from singe._jit import debug
from singe._jit.resizing import Fill, Resizer
from singe._jit.schedule import Buffer
from singe._jit.tape import Program, Tape
from singe._primitives.base import Array
from singe._primitives.indexed import out_of_range
from singe._primitives.views import restrided

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver
    from singe._engine.opaque import Opaque

_MODULE_CHARACTERS = 24_000  # of source: modules cost time to start, but compile side by side
_OVERLAPPED_BYTES = range(1 << 20, 1 << 30)  # less is over at once, and more is too much to pin


class CudaBackend(Backend):
    def __init__(self, device: Device, driver: Driver) -> None:
        super().__init__(device)
        self.driver = driver
        self.heap = Heap(driver)
        self.kernels: dict[str, Callable[..., None]] = {}
        self._arena: Block | None = None
        self._process = os.getpid()

    def _current(self) -> contextlib.AbstractContextManager[Any]:
        if os.getpid() != self._process:
            raise DeviceError(
                f"a forked process can't use {self.device}; keep a dataset's tensors on the CPU"
            )
        return self.driver.current()

    # Plans

    def run(
        self, program: Program, inputs: list[Any], numbers: Sequence[Number], is_eager: bool
    ) -> Sequence[Any]:
        with self._current():
            return super().run(program, inputs, numbers, is_eager)

    def run_now(self, call: Call, values: Sequence[Value]) -> Sequence[Value]:
        if call.op.is_view:
            array = values[0].realize()
            if (layout := restrided(call, array.layout)) is not None:
                return [Value(call.output, DeviceView(array, layout, call.output.dtype.itemsize))]
        tape = Tape(self.device)
        outputs = tape.record(call, values)
        tape.flush(is_eager=True)
        return outputs

    def build(self, program: Program, specialize: bool) -> Plan:
        return CudaPlan(Blueprint(program, specialize, self))

    def resizer(self, first: Program) -> Resizer:
        return Resizer(lambda program: partial(CudaPlan, Blueprint(program, False, self)), first)

    def tiling(self, nest: Nest) -> Tiling:
        return tiling(nest, self.driver.multiprocessors)

    @contextlib.contextmanager
    def compiling(self, launches: Iterable[Launch]) -> Iterator[None]:
        """Compile on other threads during the block. After it, the launches are in `kernels`."""
        modules: list[list[Launch]] = []
        for launch in {
            each.name: each for each in launches if each.name not in self.kernels
        }.values():
            if not modules or sum(len(each.source) for each in modules[-1]) > _MODULE_CHARACTERS:
                modules.append([])
            modules[-1].append(launch)
            if debug.level() >= 3:
                debug.show(launch.source)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            codes = pool.map(self.driver.compile, map(module_source, modules))
            yield
            for module, code in zip(modules, codes):
                names = [launch.name for launch in module]
                self.kernels.update(zip(names, self.driver.load(code, names)))

    def enqueuer(
        self, launch: Launch, fill: Fill = lambda number: number
    ) -> Callable[[Addresses, Any], None]:
        """What puts a compiled launch on a stream."""
        kernel = self.kernels[launch.name]
        arguments = [fill(each) if type(each) is Symbol else each for each in launch.arguments]
        grid, block = (fill(launch.blocks),), (launch.threads,)

        def enqueue(addresses: Addresses, stream: Any) -> None:
            words = [addresses[each] if type(each) is Buffer else each for each in arguments]
            kernel(grid, block, tuple(words), stream=stream)

        return enqueue

    def arena(self, nbytes: int) -> int:
        """The address of the scratch memory that all plans share, grown to at least `nbytes`."""
        if self._arena is None or self._arena.nbytes < nbytes:
            was_large, self._arena = self._arena and self._arena.nbytes > 64 << 20, None
            if was_large:
                self.driver.trim()
            self._arena = Block(self.heap, nbytes)
        return self._arena.address

    def release(self) -> None:
        with self._lock, self._current():
            self.plans.clear()
            self._arena = None
            self.driver.trim()

    # Data

    def layouts(self, arrays: Sequence[DeviceArray]) -> tuple[Layout, ...]:
        return tuple(map(operator.attrgetter("layout"), arrays))

    def from_host(self, array: Array, overlaps: bool = False) -> DeviceArray:
        overlaps = overlaps and array.nbytes in _OVERLAPPED_BYTES
        with self._lock, self._current():
            block = Block(self.heap, array.nbytes)
            self.driver.upload(block.address, array.ravel().view(np.uint8), overlaps)
        return DeviceArray(block, row_major(array.shape))

    def to_host(self, value: Value) -> Array:
        array, (shape, dtype) = value.realize(), (value.spec.shape, value.spec.dtype)
        span, size = extent(shape, array.layout), dtype.itemsize
        if not span.size:
            return np.empty(shape, dtype)
        with self._lock, self._current():
            data = self.driver.download(array.address + span.start * size, span.size * size)
        self._raise_any_fault()
        strides = [stride * size for stride in array.layout.strides]
        seen = np.ndarray(shape, dtype, data, (array.layout.offset - span.start) * size, strides)
        return np.asarray(seen, order="C")

    def synchronize(self) -> None:
        with self._current():
            self.driver.synchronize()
        self._raise_any_fault()

    def _raise_any_fault(self) -> None:
        fault = self.driver.fault
        if fault[0]:
            fault[0] = 0
            error = out_of_range(fault[1], fault[2])
            error.add_note(
                f"A kernel on {self.device} met it since the last read, and used 0 instead."
            )
            raise error

    def run_opaque(self, op: Opaque, values: Sequence[Value]) -> list[tuple[Shape, Dtype, Any]]:
        for value in values:
            value.realize()
        xp = self.driver.xp
        with self._lock, self._current():
            results = op.run(xp, *map(self._as_array, values))
            arrays = [
                xp.asarray(r, order="C")
                for r in (results if isinstance(results, tuple) else [results])
            ]
            blocks = [Block(self.heap, array.nbytes) for array in arrays]
            for block, array in zip(blocks, arrays):
                self.driver.copy(block.address, self.driver.address_of(array), array.nbytes)
        return [
            (a.shape, a.dtype, DeviceArray(b, row_major(a.shape))) for a, b in zip(arrays, blocks)
        ]

    def _as_array(self, value: Value) -> Any:
        array, (shape, dtype) = value.data, (value.spec.shape, value.spec.dtype)
        if value.spec.numel == 0:
            return self.driver.xp.empty(shape, dtype)
        strides = tuple(stride * dtype.itemsize for stride in array.layout.strides)
        address = array.address + array.layout.offset * dtype.itemsize
        return self.driver.array_at(address, shape, dtype, strides, array)
