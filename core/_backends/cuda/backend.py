"""The backend whose data are arrays on one GPU."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._backends.cuda import foresight
from singe._backends.cuda.blueprint import Blueprint
from singe._backends.cuda.gpu import Gpu
from singe._backends.cuda.memory import Block, DeviceArray, DeviceView
from singe._backends.cuda.opaque import array_at
from singe._backends.cuda.plan import CudaPlan
from singe._backends.planning import PlanningBackend
from singe._engine.backend import Fault, Plan
from singe._engine.op import Call, Executor, Op, checked
from singe._engine.program import Program
from singe._engine.recorders import execute
from singe._engine.value import Value
from singe._planner import debug
from singe._planner.symbolic import Fill, Finisher, Resizer, Unfit
from singe._primitives.base import Array
from singe._primitives.sort import Argwhere
from singe._primitives.sources import Source
from singe._primitives.views import restrided
from singe._ranks import machines_gpu
from singe._types.device import CPU, Device
from singe._types.dtypes import as_dtype
from singe._types.errors import DeviceError
from singe._types.layout import ALIGNED_ELEMENTS, Layout, extent, is_dense, row_major
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver

_OVERLAPPED_BYTES = range(1 << 20, 1 << 30)  # less is over at once, and more is too much to pin
_CHEAP_COPY_BYTES = 64 << 20
_FEW_PLACES = 1 << 16  # in a mask; the host is slow to list more


class CudaBackend(PlanningBackend):
    def __init__(self, device: Device, driver: Driver) -> None:
        super().__init__(device)
        self.gpu = Gpu(device, driver, self.lock)
        self.driver, self.heap, self.ordinal = driver, self.gpu.heap, driver.index
        self._report = driver.fault.data  # which gives ints faster than NumPy does

    def index_of(self, ordinal: int) -> int:
        count = self.driver.device_count()
        for index in range(count):
            if machines_gpu(index, count) == ordinal:
                return index
        raise DeviceError(f"GPU {ordinal} is another rank's; move the array to this rank's GPU")

    # Running

    def executor(self, call: Call) -> Executor:
        run = self._run_alone if call.is_recordable else self._run_on_host

        def execute(values: Sequence[Value]) -> Sequence[Value]:
            view = self.view(call, values[0]) if call.op.is_view else None
            return run(call, values) if view is None else [view]

        return execute

    def _run_on_host(self, call: Call, values: Sequence[Value]) -> Sequence[Value]:
        """No kernel knows the dtypes that singe only stores, so NumPy converts and copies them."""
        moved = [
            each if each.spec.is_number else Value(_on_host(each.spec), self.to_host(each))
            for each in values
        ]
        op = type(call.op)(_on_host(call.output)) if isinstance(call.op, Source) else call.op
        results = execute(checked(op, *(each.spec for each in moved)), moved)
        return [Value(spec, self.from_host(each.data)) for spec, each in zip(call.outputs, results)]

    def view(self, call: Call, value: Value) -> Value | None:
        array, spec = value.realize(), call.output
        if not call.op.is_view or (layout := restrided(call, array.layout)) is None:
            return None
        packed = Layout(layout.strides)
        is_small = spec.nbytes <= _CHEAP_COPY_BYTES
        if layout.offset % ALIGNED_ELEMENTS and is_small and is_dense(spec.shape, packed):
            # Each misalignment would need a plan of its own, as for the batches of a dataset.
            with self.gpu:
                start = array.address + layout.offset * spec.dtype.itemsize
                return Value(spec, DeviceArray(self.heap.copy_of(start, spec.nbytes), packed))
        result = Value(spec, DeviceView(array, layout, spec.dtype.itemsize))
        value.share_memory_with(result)
        return result

    def build(self, program: Program, specialize: bool) -> Plan:
        try:
            with self.gpu:
                return CudaPlan(Blueprint(program, specialize, self.gpu))
        except Unfit as error:
            if not self.gpu.libraries.give_up_on(error.call):
                raise
            if debug.level() >= 1:
                debug.show(f"{error}, so it is decomposed")
        return self.build(program, specialize)

    def resizer(self, first: Program) -> Resizer:
        return Resizer(self._symbolic_plan, first)

    def _symbolic_plan(self, program: Program) -> Finisher:
        def finish(fill: Fill) -> Plan:
            with self.gpu:
                return CudaPlan(blueprint, fill)

        with self.gpu:
            blueprint = Blueprint(program, False, self.gpu)
        return finish

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        if isinstance(op, Argwhere):
            mask = foresight.foreseen(values[0])
            if mask is not None and np.count_nonzero(mask) <= _FEW_PLACES:
                places = op.run(np, mask)
                spec = Spec(places.shape, as_dtype(places.dtype), self.device)
                return [Value(spec, self.from_host(places))]
            values = [foresight.run_ahead(values[0])]
        for value in values:
            value.realize()
        xp = self.driver.xp
        with self.gpu:
            results = op.run(xp, *map(self._as_array, values))
            arrays = results if isinstance(results, tuple) else [results]
            return [self._from_array(xp.asarray(array, order="C")) for array in arrays]

    def _as_array(self, value: Value) -> Any:
        start = value.data.address + value.data.layout.offset * value.spec.dtype.itemsize
        return array_at(self.driver, start, value.spec, value.data.layout, owner=value.data)

    def _from_array(self, array: Any) -> Value:
        block = self.heap.copy_of(self.driver.address_of(array), array.nbytes)
        spec = Spec(array.shape, as_dtype(array.dtype), self.device)
        return Value(spec, DeviceArray(block, row_major(array.shape)))

    def synchronize(self) -> None:
        with self.gpu:
            self.driver.synchronize()

    def fault(self) -> Fault | None:
        report = self._report
        return Fault(report[1], report[2]) if report[0] else None

    def clear_fault(self) -> None:
        self._report[0] = 0

    def last_good_update(self) -> int:
        return self._report[3]

    # Memory

    def layouts(self, values: Sequence[Value]) -> tuple[Layout, ...]:
        return tuple([value.data.layout for value in values])

    def from_host(self, array: Array, overlaps: bool = False) -> DeviceArray:
        overlaps = overlaps and array.nbytes in _OVERLAPPED_BYTES
        with self.gpu:
            block = Block(self.heap, array.nbytes)
            self.driver.upload(block.address, array.ravel().view(np.uint8).data, overlaps)
        result = DeviceArray(block, row_major(array.shape))
        if foresight.is_exact_and_small(Spec(array.shape, as_dtype(array.dtype), CPU)):
            result.uploaded = array.tobytes()
        return result

    def foresee(self, value: Value) -> Array | None:
        return foresight.foreseen(value) if foresight.is_worth_foreseeing(value) else None

    def to_host(self, value: Value) -> Array:
        value = foresight.run_ahead(value)
        array, (shape, dtype) = value.realize(), (value.spec.shape, value.spec.dtype.dtype)
        span, size = extent(shape, array.layout), dtype.itemsize
        if not span.size:
            return np.empty(shape, dtype)
        with self.gpu:
            start = array.address + span.start * size
            data = self.driver.download(start, span.size * size, array.ready)
        strides = [stride * size for stride in array.layout.strides]
        seen = np.ndarray(shape, dtype, data, (array.layout.offset - span.start) * size, strides)
        return np.asarray(seen, order="C")

    def are_writable(self, arrays: Iterable[DeviceArray | DeviceView]) -> bool:
        return DeviceView not in map(type, arrays)

    def separate(self, writer: Value, others: Sequence[Value]) -> None:
        """The others move, if they can, so that a CUDA graph keeps its addresses."""
        array = writer.data
        with self.gpu:
            if type(array) is DeviceArray:
                block = array.block
                block.evict()
            else:  # a view that is written has no gaps
                block = self.heap.copy_of(array.address, writer.spec.nbytes)
        writer.data = DeviceArray(block, array.layout)

    def bytes_in_use(self) -> int:
        return self.heap.used

    def release(self) -> None:
        with self.gpu:
            self.plans.clear()
            self.heap.release()


def _on_host(spec: Spec) -> Spec:
    return Spec(spec.shape, spec.dtype, CPU)
