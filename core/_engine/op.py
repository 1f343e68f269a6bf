"""What every op defines, and a checked call of one."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

from singe._engine.lines import LineFinder
from singe._engine.value import Value
from singe._types import dtypes
from singe._types.device import Device
from singe._types.errors import DeviceError, OperandError
from singe._types.spec import Spec
from singe._types.symbols import roughly

if TYPE_CHECKING:
    from singe._tensor import Tensor

OUTPUT = -1  # in `saves`, the op's own results

_MUCH_MEMORY = 256 << 20

Executor = Callable[[Sequence[Value]], Sequence[Value]]


@functools.cache
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()


class Op:
    """An operation with its static arguments. Subclasses are frozen dataclasses, so ops hash."""

    is_view = False  # shares its operand's memory
    is_composite = False  # stands for other ops, which take its place in a plan
    is_opaque = False  # runs at once, and its results say what specs they have
    saves_all = False  # its gradients read every operand
    takes_absent_gradients = False  # None, and not zeros, for a result that nothing used

    @property
    def name(self) -> str:
        return _snake_case(type(self).__name__)

    def infer(self, *inputs: Any) -> Spec | tuple[Spec, ...]:
        """The specs of the results, from the operands'. Raises OperandError if they don't fit."""
        raise NotImplementedError

    def compute(self, call: Call, *arrays: Any) -> Any:
        """The results in NumPy, in any dtype: the reference for every other path."""
        raise NotImplementedError

    def run(self, xp: ModuleType, *arrays: Any) -> Any:
        """An opaque op's new array or arrays, computed with `xp`, which is numpy or cupy."""
        raise NotImplementedError

    def specialized(self, call: Call) -> Callable[..., Any]:
        """`compute` for one call, with whatever follows from the specs alone worked out."""
        return functools.partial(self.compute, call)

    def decompose(self, *inputs: Any) -> Tensor | Sequence[Tensor]:
        """The same results from other ops, for a backend that lacks this one."""
        raise NotImplementedError

    def executor(self, call: Call) -> Executor | None:
        """For an op that no plan can hold, such as a move to another device: what runs it."""
        return None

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
        "device", "differentiable", "execute", "inputs", "is_deferrable", "is_recordable", "line",
        "line_finder", "may_fail", "needs_line", "op", "output", "outputs", "saves_inputs",
        "saves_outputs", "takes_integers",
    )  # fmt: skip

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
        tensors = {position: spec for position, spec in enumerate(inputs) if not spec.is_number}
        saved = {
            saved
            for position, spec in tensors.items()
            if dtypes.is_differentiable(spec.dtype)
            for saved in op.saves(position)
        }
        self.saves_outputs = OUTPUT in saved
        self.saves_inputs = [op.saves_all or position in saved for position in range(len(inputs))]

        self.execute = op.executor(self)  # or else its backend's, once it has run outside a plan
        has_kernels = all(spec.dtype in dtypes.KINDS for spec in (*inputs, *outputs))
        has_values = not self.output.is_number and self.device.has_values
        self.is_recordable = self.execute is None and has_kernels and has_values
        self.is_deferrable = self.is_recordable and self.device.is_accelerator

        # Finding the user's line costs as much as recording does. So a tape asks for it only while
        # a call could fail: until it has run once, or always if it needs much memory or turns
        # out to check an index.
        self.takes_integers = any(spec.dtype.kind == "i" for spec in tensors.values())
        self.may_fail = roughly(self.output.nbytes) >= _MUCH_MEMORY
        self.needs_line, self.line_finder = True, LineFinder()
        self.line: str | None = None  # where it was last seen

    def __repr__(self) -> str:
        return f"{self.op.name}({', '.join(map(repr, self.inputs))}) -> {self.output}"


def checked(op: Op, *inputs: Spec) -> Call:
    """The one place where shapes, dtypes and devices are checked, above every backend."""
    return interned_call(dtypes.default_float.name, op, *inputs)


@functools.lru_cache(maxsize=16384)
def interned_call(default_dtype: str, op: Op, *inputs: Spec) -> Call:
    """`checked`. The default dtype is in the key because promotion depends on it."""
    try:
        check_one_device(inputs)
        outputs = op.infer(*inputs)
    except OperandError as error:
        if op.is_composite and not isinstance(error, DeviceError):
            raise  # already named by the op inside that refused
        raise error.naming(op.name, *inputs) from None
    return Call(op, inputs, outputs if isinstance(outputs, tuple) else (outputs,))


def check_one_device(specs: Sequence[Spec]) -> None:
    devices = {spec.device for spec in specs if not spec.is_number}
    if len(devices) > 1:
        if not all(device.has_values for device in devices):
            raise DeviceError(
                "a tensor on the meta device has no values; give its module some with "
                "to_empty(device=...) or load_state_dict(..., assign=True)"
            )
        raise DeviceError("they are on different devices; move one with .to(device)")
