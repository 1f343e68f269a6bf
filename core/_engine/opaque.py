"""Ops that hand whole arrays to NumPy or CuPy, such as sorting, linear algebra and FFTs."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any

from singe._engine.dispatch import with_history
from singe._engine.errors import DeviceError, OperandError
from singe._engine.modes import modes
from singe._engine.op import Call, Op
from singe._engine.value import Spec, Value

if TYPE_CHECKING:
    from singe import Tensor


class Opaque(Op):
    """An op that runs at once, because a CUDA graph can't hold it or its shape depends on data.

    Under jit it flushes the tape, which then goes on. So no composite, and no gradient of an op
    that is recorded, may use one.
    """

    def run(self, xp: ModuleType, *arrays: Any) -> Any:
        """The new array or arrays, computed with `xp`: numpy or cupy. Operands are read-only."""
        raise NotImplementedError

    def __call__(self, *operands: Tensor) -> list[Tensor]:
        assert modes.graph is None, f"{self.name} is opaque, so it can't be part of a plan"
        values = [operand._current() for operand in operands]
        specs = tuple(value.spec for value in values)
        device, backend = specs[0].device, specs[0].device._backend
        try:
            if any(spec.device is not device for spec in specs):
                raise DeviceError("they are on different devices; move one with .to(device)")
            results = backend.run_opaque(self, values)
        except OperandError as error:
            raise error.naming(self.name, *specs) from None
        outputs = [Value(Spec(shape, dtype, device), data) for shape, dtype, data in results]
        call = Call(self, specs, tuple(value.spec for value in outputs))
        return with_history(call, [operand._edge for operand in operands], values, outputs)
