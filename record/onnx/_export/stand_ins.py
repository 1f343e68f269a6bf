"""What takes the place of singe's `replaceable` functions while a model is traced."""

from __future__ import annotations

import inspect
import math
import operator
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.dispatch import value_of
from singe._engine.reading import read_value
from singe._engine.value import Value
from singe._ops import conversion, creation, indexing, sorting
from singe._ops.trees import leaves_of
from singe._primitives import elementwise as ops
from singe._primitives.assembly import Cat
from singe._primitives.indexed import Gather
from singe._primitives.moves import Clone, Transfer
from singe._primitives.reduce import PROD, SUM, Reduce
from singe._primitives.slices import Slice
from singe._primitives.sources import Full
from singe._primitives.views import Expand, Permute, Reshape
from singe._types.dtypes import wide
from singe._types.shape import Shape
from singe.nn._functions import adaptive, interpolation, recurrent
from singe.record.onnx._export.nodes import Source, Traced
from singe.record.onnx._export.rules.indexing import top_places
from singe.record.onnx._export.rules.recurrent import over_time
from singe.record.onnx._export.rules.resize import imported_resize, resize
from singe.record.onnx._export.sizes import Dim, is_same, is_static
from singe.record.onnx._operators import resize as imported

_ON_NUMBERS: dict[Any, Any] = {
    ops.ADD: operator.add, ops.SUB: operator.sub, ops.MUL: operator.mul, ops.DIV: operator.truediv,
    ops.FLOOR_DIVIDE: operator.floordiv, ops.REMAINDER: operator.mod, ops.NEG: operator.neg,
    ops.EQ: operator.eq, ops.NE: operator.ne, ops.LT: operator.lt, ops.LE: operator.le,
    ops.GT: operator.gt, ops.GE: operator.ge, ops.AND: operator.and_, ops.OR: operator.or_,
    ops.WHERE: lambda condition, a, b: a if condition else b,
}  # fmt: skip


def _tensor(data: Any, dtype: Any = None, device: Any = None, *args: Any, **options: Any) -> Tensor:
    """It may be made of sizes. Being a traced copy, it is told from the tensors outside."""
    make = inspect.unwrap(creation.tensor)
    if not any(isinstance(each, Dim | Tensor) for each in leaves_of(data)):
        return make(data, dtype, device, *args, **options).clone()
    if isinstance(data, list | tuple):
        return singe.stack([_tensor(each, dtype, device) for each in data])
    if isinstance(data, Tensor):
        return make(data, dtype, device).clone()
    return singe.full((), data, dtype=dtype, device=device)


def _tolist(input: Tensor) -> Any:
    """A tensor that was made of sizes gives those back, as arithmetic on ONNX's Shape needs."""
    value = value_of(input)
    if isinstance(value, Traced) and Source.SIZES in value.source:
        try:
            return _symbols(value).tolist()
        except LookupError:
            pass
    return NotImplemented


def _symbols(value: Value) -> np.ndarray:
    """The elements, as Python's objects. Raises LookupError unless they are arithmetic on sizes."""
    if not isinstance(value, Traced) or value.is_constant:
        return np.array(value.data if value.spec.is_number else read_value(value), object)
    if value.node is None or not is_static(value.node.call):
        raise LookupError
    op, call = value.node.call.op, value.node.call
    operands = [_symbols(each) for each in value.node.operands]
    match op:
        case Reshape() | Permute() | Expand() | Slice() | Cat():
            result = op.compute(call, *operands)
        case Gather() if is_static(operands[1].tolist()):
            result = op.compute(call, operands[0], operands[1].astype(int))
        case Reduce(combiner, axes) if combiner in (SUM, PROD):
            result = combiner.numpy.reduce(operands[0], axes, keepdims=True)
        case Full() | Clone() | Transfer():
            result = operands[0]
        case ops.Cast():
            result = np.frompyfunc(lambda x: _cast(x, call.output.dtype.kind), 1, 1)(operands[0])
        case _:
            result = np.frompyfunc(_ON_NUMBERS[op], len(operands), 1)(*operands)
    return np.broadcast_to(np.array(result, object), call.output.shape)


def _cast(number: Any, kind: str) -> Any:
    if kind in "iu":
        return number + 0 if isinstance(number, int) else math.trunc(number)
    return bool(number) if kind == "b" else number * 1.0


def _masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """With no size that depends on the mask."""
    x, mask = singe.broadcast_tensors(input, mask)
    padded = singe.cat([source.new_zeros(1), source.flatten()])
    return singe.where(mask, padded[mask.flatten().cumsum(0)].view(x.shape), x)


def _average_to(input: Tensor, sizes: Shape) -> Tensor:
    """Windows that depend on a dynamic size are the columns of a matrix."""
    axes = list(enumerate(sizes, input.ndim - len(sizes)))
    if is_static(input.shape[axes[0][0] :], sizes) or all(is_same(each, 1) for each in sizes):
        return NotImplemented
    x = input.to(wide(input.dtype))
    for axis, new in axes:
        old = x.shape[axis]
        start, stop = adaptive.window_bounds(singe.arange(new, device=x.device), old, new)
        places = singe.arange(old, device=x.device).unsqueeze(1)
        shares = ((start <= places) & (places < stop)).to(x.dtype) / (stop - start)
        x = (x.transpose(axis, -1) @ shares).transpose(axis, -1)
    return x.to(input.dtype)


STAND_INS: dict[Any, Any] = {
    creation.tensor: _tensor,
    conversion.tolist: _tolist,
    indexing.masked_scatter: _masked_scatter,
    sorting.top_places: top_places,
    adaptive.average_to: _average_to,
    interpolation.resize: resize,
    imported.resize: imported_resize,
    recurrent.over_time: over_time,
}
