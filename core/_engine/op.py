"""What every op defines, and a checked call of one."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe._engine import dtypes
from singe._engine.device import Device
from singe._engine.errors import DeviceError, OperandError
from singe._engine.value import Spec

if TYPE_CHECKING:
    from singe import Tensor

OUTPUT = -1  # in `saves`, the op's own results


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Op:
    """An operation with its static arguments. Subclasses are frozen dataclasses, so ops hash."""

    is_view = False  # shares its operand's memory
    is_composite = False  # stands for other ops, and has no NumPy function of its own
    saves_all = False  # its gradients read every operand

    @property
    def name(self) -> str:
        return _snake_case(type(self).__name__)

    def infer(self, *inputs: Any) -> Spec | tuple[Spec, ...]:
        """The specs of the results, from the operands'. Raises OperandError if they don't fit."""
        raise NotImplementedError

    def compute(self, call: Call, *arrays: Any) -> Any:
        """The results in NumPy, in any dtype: the reference for every other path."""
        raise NotImplementedError

    def decompose(self, *inputs: Any) -> Tensor | Sequence[Tensor]:
        """The same results from other ops, for a backend that lacks this one."""
        raise NotImplementedError

    def saves(self, position: int) -> Sequence[int]:
        """The operands (or OUTPUT) whose values the gradient for operand `position` reads."""
        return ()

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Any) -> Tensor:
        """The gradient for one operand. The engine sums away broadcasting and casts it."""
        raise NotImplementedError(f"{self.name} has no gradient; detach its operands")

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        """The gradients for all needed operands. Ops with several results override this."""
        return [
            self.gradient(position, grads[0], outputs[0], *inputs) if wanted else None
            for position, wanted in enumerate(needed)
        ]


class Call:
    """An op with the specs of its operands and results. `checked` makes equal calls one object."""

    __slots__ = (
        "device",
        "differentiable",
        "inputs",
        "op",
        "output",
        "outputs",
        "saves_inputs",
        "saves_outputs",
    )

    def __init__(self, op: Op, inputs: tuple[Spec, ...], outputs: tuple[Spec, ...]) -> None:
        self.op = op
        self.inputs = inputs
        self.outputs = outputs
        self.output = outputs[0]
        self.device: Device = self.output.device
        self.differentiable = [  # the positions of the results that can have a gradient
            position
            for position, spec in enumerate(outputs)
            if dtypes.is_differentiable(spec.dtype)
        ]
        saved = {
            saved
            for position, spec in enumerate(inputs)
            if dtypes.is_differentiable(spec.dtype) and not spec.is_number
            for saved in op.saves(position)
        }
        self.saves_outputs = OUTPUT in saved
        self.saves_inputs = [op.saves_all or position in saved for position in range(len(inputs))]

    def __repr__(self) -> str:
        return f"{self.op.name}({', '.join(map(repr, self.inputs))}) -> {self.output}"


@functools.lru_cache(maxsize=16384)
def checked(op: Op, *inputs: Spec) -> Call:
    """The one place where shapes, dtypes and devices are checked, above every backend."""
    try:
        if len({spec.device for spec in inputs if not spec.is_number}) > 1:
            raise DeviceError("they are on different devices; move one with .to(device)")
        outputs = op.infer(*inputs)
    except OperandError as error:
        if op.is_composite and not isinstance(error, DeviceError):
            raise  # already named by the op inside that refused
        raise error.naming(op.name, *inputs) from None
    return Call(op, inputs, outputs if isinstance(outputs, tuple) else (outputs,))
