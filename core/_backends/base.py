"""What a device has to provide."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe._engine.device import Device
from singe._engine.dtypes import Dtype
from singe._engine.op import Call
from singe._engine.strides import Layout
from singe._engine.value import Number, Shape, Value
from singe._jit.cache import Family, PlanCache
from singe._jit.tape import Program
from singe._primitives.base import Array

if TYPE_CHECKING:
    from singe._engine.opaque import Opaque
    from singe._jit.resizing import Resizer


class Plan:
    """A program, made ready to run on any inputs of the same specs and layouts."""

    last_used = 0
    family: Family
    streak: int | None = None  # of runs in quick succession, if the plan might yet be specialized

    def run(self, inputs: list[Any], numbers: Sequence[Number]) -> Sequence[Any]:
        """The data of the held results. `inputs` must stay valid if this raises."""
        raise NotImplementedError


class Backend:
    def __init__(self, device: Device) -> None:
        self.device = device
        self.plans = PlanCache(self, capacity=256, is_eager=False)
        self.eager_plans = PlanCache(self, capacity=8192, is_eager=True)
        self._lock = threading.RLock()  # plans share scratch memory

    def run(
        self, program: Program, inputs: list[Any], numbers: Sequence[Number], is_eager: bool
    ) -> Sequence[Any]:
        with self._lock:
            return (self.eager_plans if is_eager else self.plans).get(program).run(inputs, numbers)

    def build(self, program: Program, specialize: bool) -> Plan:
        """With `specialize`, it pays to compile for these very shapes, and to tune."""
        raise NotImplementedError

    def resizer(self, first: Program) -> Resizer | None:
        """What plans the same ops as `first` for other sizes, faster than `build` does."""
        return None

    def run_now(self, call: Call, values: Sequence[Value]) -> Sequence[Value]:
        """Run one op outside jit."""
        raise NotImplementedError

    def run_opaque(self, op: Opaque, values: Sequence[Value]) -> list[tuple[Shape, Dtype, Any]]:
        raise NotImplementedError

    def layouts(self, arrays: Sequence[Any]) -> tuple[Layout, ...]:
        raise NotImplementedError

    def from_host(self, array: Array, overlaps: bool = False) -> Any:
        """The device's copy of an array that nobody will write; the CPU keeps the array itself.

        With `overlaps`, it is worth spending memory to copy while the device does earlier work.
        """
        raise NotImplementedError

    def to_host(self, value: Value) -> Array:
        """An array that must not be written."""
        raise NotImplementedError

    def synchronize(self) -> None:
        """Wait for all work so far, and raise any error that it ran into."""
