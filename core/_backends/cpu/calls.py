"""Primitives on NumPy, one call at a time."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from singe._engine.aliasing import Cut
from singe._engine.op import Call, Executor, Op
from singe._engine.value import Value
from singe._primitives.base import Array
from singe._primitives.updates import Region, Update

# NumPy keeps its error state in a context variable. Running in a copy of this context costs a
# tenth of what `np.errstate` does, and infinities and NaNs then raise no warnings.
_QUIET = contextvars.Context()
_QUIET.run(np.seterr, all="ignore")


def has_numpy_function(call: Call) -> bool:
    return type(call.op).compute is not Op.compute


def numpy_function(call: Call) -> Callable[..., Sequence[Array]]:
    """From the operands' arrays, the results'. Only those of a `Cut` lie in an operand's memory."""
    function, dtypes = call.op.specialized(call), [spec.dtype.dtype for spec in call.outputs]
    may_share = isinstance(call.op, Cut)

    def compute(*arrays: Any) -> Sequence[Array]:
        results = _QUIET.copy().run(function, *arrays)
        results = results if len(dtypes) > 1 else [results]
        return [_finished(*pair, () if may_share else arrays) for pair in zip(results, dtypes)]

    return compute


def _finished(result: Any, dtype: np.dtype[Any], operands: Sequence[Any]) -> Array:
    """In the dtype that the op's rule gave, and apart from the `operands`."""
    array: Array = np.asarray(result)
    if array.dtype != dtype:
        return _QUIET.copy().run(array.astype, dtype)
    for operand in operands:
        if array is operand or (array.base is not None and np.may_share_memory(array, operand)):
            return array.copy()
    return array


def executor(call: Call) -> Executor:
    """What runs a call on values. It is the whole cost of a small op, so each case has its own."""
    if len(call.outputs) > 1:
        several = numpy_function(call)
        return lambda values: list(map(Value, call.outputs, several(*map(Value.realize, values))))
    function, spec, dtype = call.op.specialized(call), call.output, call.output.dtype.dtype

    def cut(values: Sequence[Value]) -> Sequence[Value]:
        whole = values[0].realize()
        result = Value(spec, function(whole))
        if always_shares or np.may_share_memory(result.data, whole):
            values[0].share_memory_with(result)
        return (result,)

    def compute(values: Sequence[Value]) -> Sequence[Value]:
        arrays = [value.realize() if value.data is None else value.data for value in values]
        result = _QUIET.copy().run(function, *arrays)
        is_new = type(result) is np.ndarray and result.base is None and result.dtype is dtype
        if not is_new or (arrays and result is arrays[0]):
            result = _finished(result, dtype, arrays)
        return (Value(spec, result),)

    always_shares = isinstance(call.op, Cut) and call.op.always_shares(call)
    return cut if isinstance(call.op, Cut) else compute


class UndoLog:
    """Writes into a plan's inputs, which are put back if the plan then fails."""

    def __init__(self) -> None:
        self._saved: list[tuple[Region, Array]] = []

    def write(self, op: Update, whole: Array, operands: Sequence[Any]) -> None:
        region = op.region(whole, *operands)
        self._saved.append((region, np.array(region.array[region.key])))
        _QUIET.copy().run(op.write, region, operands)

    def undo(self) -> None:
        for region, old in reversed(self._saved):
            region.array[region.key] = old
