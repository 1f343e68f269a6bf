"""A quicker `apply`, for most of the ops that a model runs when it is not training.

Those have one result, and operands that are pending on this thread's latest tape and have no
history. Anything else goes the long way, which gives the same entry.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from singe._engine.dispatch import apply
from singe._engine.handle import Handle, wrap
from singe._engine.modes import modes
from singe._engine.op import Op, interned_call
from singe._engine.tape import Tape
from singe._engine.value import Value
from singe._types import dtypes

if TYPE_CHECKING:
    from singe._tensor import Tensor


def apply_unary(op: Op, input: Any) -> Tensor:
    tape = modes.recorder.untracked_tape
    if tape and (x := _untracked_on(tape, input)):
        call = interned_call(dtypes.default_float.name, op, x.spec)
        if result := tape.record_routine((call, x.slot)):
            return wrap(result)
    return apply(op, input)


def apply_binary(op: Op, input: Any, other: Any) -> Tensor:
    tape = modes.recorder.untracked_tape
    if tape and (x := _untracked_on(tape, input)) and (y := _untracked_on(tape, other)):
        call = interned_call(dtypes.default_float.name, op, x.spec, y.spec)
        if result := tape.record_routine((call, x.slot, y.slot)):
            return wrap(result)
    return apply(op, input, other)


def _untracked_on(tape: Tape, operand: object) -> Value | None:
    if not isinstance(operand, Handle) or operand._edge is not None:
        return None
    value, alias = operand._value, operand._alias
    if value.tape is tape and (alias is None or alias.version == alias.storage.version):
        return value
    return None
