"""Primitives on NumPy, one call at a time."""

from __future__ import annotations

import contextvars
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from singe._backends.cpu import native
from singe._backends.cpu.compiler import find_compiler
from singe._engine.aliasing import Cut
from singe._engine.op import Call, Executor, Op
from singe._engine.value import Value
from singe._primitives.base import Array
from singe._primitives.conv import Convolution
from singe._primitives.matmul import Matmul
from singe._primitives.updates import Region, Update

# NumPy keeps its error state in a context variable. Running in a copy of this context costs a
# tenth of what `np.errstate` does, and infinities and NaNs then raise no warnings.
QUIET = contextvars.Context()
QUIET.run(np.seterr, all="ignore")

_FEW_PATCHES = 1 << 20  # elements; outside a compiled plan, fewer aren't worth starting a compiler


def has_numpy_function(call: Call) -> bool:
    return type(call.op).compute is not Op.compute


def is_supported(call: Call) -> bool:
    """Whether it can run as it is. Any other call is decomposed."""
    return has_numpy_function(call) or native.replaces_decomposition(call)


def numpy_function(call: Call) -> Callable[..., Any]:
    """From the operands' arrays: the result's, or a list if there are several results.

    Only the result of a `Cut` may lie in an operand's memory.
    """
    if native.replaces_decomposition(call) or native.has_few_rows(call):
        return native.on_arrays(call)
    function = _own_kernel(call, _FEW_PATCHES) or call.op.specialized(call)
    dtypes = [spec.dtype.dtype for spec in call.outputs]
    if isinstance(call.op, Cut):
        return function if call.op.is_view else lambda whole: np.asarray(function(whole))

    def one(*arrays: Any) -> Array:
        result = function(*arrays)
        is_new = type(result) is np.ndarray and result.base is None and result.dtype is dtypes[0]
        if is_new and not (arrays and result is arrays[0]):
            return result
        return _finished(result, dtypes[0], arrays)

    def several(*arrays: Any) -> list[Array]:
        return [_finished(*pair, arrays) for pair in zip(function(*arrays), dtypes)]

    return one if len(dtypes) == 1 else several


def filling_function(call: Call) -> Callable[..., Any]:
    """From the operands' arrays and then the results', which it fills."""
    if isinstance(call.op, Matmul | Convolution):
        return _own_kernel(call, 0) or call.op.specialized(call)
    function, count = numpy_function(call), len(call.inputs)

    def fill(*arrays: Array) -> None:
        found = function(*arrays[:count])
        for result, values in zip(arrays[count:], found if len(call.outputs) > 1 else [found]):
            result[...] = values

    return fill


def _own_kernel(call: Call, least: int) -> Callable[..., Array] | None:
    """For a convolution whose patches would hold at `least` so many elements, if it suits ours."""
    if not isinstance(call.op, Convolution) or call.op.geometry.patch_elements < least:
        return None
    from singe._backends.cpu.convolution import convolve, is_narrow

    return functools.partial(convolve, call) if is_narrow(call) and find_compiler() else None


def _finished(result: Any, dtype: np.dtype[Any], operands: Sequence[Any]) -> Array:
    """In the dtype that the op's rule gave, and apart from the `operands`."""
    array: Array = np.asarray(result)
    if array.dtype != dtype:
        return array.astype(dtype)
    for operand in operands:
        if array is operand or (array.base is not None and np.may_share_memory(array, operand)):
            return array.copy()
    return array


def executor(call: Call) -> Executor:
    """What runs a call on values. It is most of a small op's cost, so each case has its own."""
    function, spec = numpy_function(call), call.output

    def cut(values: Sequence[Value]) -> Sequence[Value]:
        whole = values[0].realize()
        result = Value(spec, function(whole))
        if always_shares or np.may_share_memory(result.data, whole):
            values[0].share_memory_with(result)
        return (result,)

    def one(values: Sequence[Value]) -> Sequence[Value]:
        return (Value(spec, QUIET.copy().run(function, *map(Value.realize, values))),)

    def several(values: Sequence[Value]) -> Sequence[Value]:
        return [*map(Value, call.outputs, QUIET.copy().run(function, *map(Value.realize, values)))]

    if isinstance(call.op, Cut):
        always_shares = call.op.always_shares(call)
        return cut
    return one if len(call.outputs) == 1 else several


class UndoLog:
    """Writes into a plan's inputs, which are put back if the plan then fails."""

    def __init__(self) -> None:
        self._saved: list[tuple[Region, Array]] = []

    def write(self, op: Update, whole: Array, operands: Sequence[Any]) -> None:
        region = op.region(whole, *operands)
        self._saved.append((region, np.array(region.array[region.key])))
        QUIET.copy().run(op.write, region, operands)

    def undo(self) -> None:
        for region, old in reversed(self._saved):
            region.array[region.key] = old
