"""Sums, extremes and softmax."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import singe
from singe import Tensor
from singe._ops.cumulative import _scan
from singe._ops.reductions import _extreme, _mean
from singe._ops.softmaxes import _log_softmax
from singe._primitives.reduce import MAX, MIN, PROD, SUM, Combiner, Reduce
from singe._primitives.scan import Scan
from singe._primitives.softmax import softmax
from singe._types import dtypes
from singe._types.shape import Shape
from singe.record.onnx._export.rules.elementwise import computable
from singe.record.onnx._export.rules.registry import rewrites, writes
from singe.record.onnx._export.sizes import Dim, is_static

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

_OPERATORS = {SUM: "ReduceSum", PROD: "ReduceProd", MAX: "ReduceMax", MIN: "ReduceMin"}


def _reduced(graph: Graph, op_type: str, x: Tensor, axes: Shape, keepdim: bool = True) -> str:
    """16-bit floats add up in 32 bits, as in singe."""
    if not axes:
        return graph.name(x)
    dtype = dtypes.wide(computable(x.dtype))
    wide = graph.cast(x, dtype)
    if graph.opset >= 18 or op_type == "ReduceSum":
        result = graph.add(op_type, wide, graph.sizes(axes), keepdims=int(keepdim))
    else:
        result = graph.add(op_type, wide, axes=axes, keepdims=int(keepdim))
    if x.dtype is dtypes.bool_:  # the maximum of nothing is negative
        return graph.add("Greater", result, graph.scalar(0, dtype))
    return graph.converted(result, dtype, x.dtype)


@writes(Reduce)
def _reduce(graph: Graph, op: Reduce, x: Tensor) -> str:
    return _reduced(graph, _OPERATORS[op.combiner], x, op.axes)


@writes(_mean)
def _average(graph: Graph, x: Tensor, *, axes: Shape, keepdim: bool) -> Any:
    if any(isinstance(size, Dim) and size.is_counted for size in x.shape):
        return NotImplemented  # ReduceMean of nothing is undefined, and not NaN
    return _reduced(graph, "ReduceMean", x, axes, keepdim)


@writes(_extreme)
def _extreme_and_place(graph: Graph, x: Tensor, *, combiner: Combiner, axis: int) -> list[str]:
    op_type = "ArgMax" if combiner is MAX else "ArgMin"
    places = graph.add(op_type, graph.cast(x, computable(x.dtype)), axis=axis)
    return [_reduced(graph, _OPERATORS[combiner], x, (axis,)), places]


@writes(Scan)
def _running_sum(graph: Graph, op: Scan, x: Tensor) -> Any:
    if op.combiner is not SUM:
        return NotImplemented
    dtype = dtypes.wide(computable(x.dtype))
    sums = graph.add("CumSum", graph.cast(x, dtype), graph.scalar(op.axis))
    return graph.converted(sums, dtype, x.dtype)


@rewrites(_scan)
def _running(x: Tensor, *, merge: Any, axis: int) -> Tensor:
    """Along a dynamic axis it is a loop, where singe would choose its passes by the size."""
    if not x.ndim or is_static(x.shape[axis]):
        return NotImplemented

    def step(total: Tensor, row: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        total = singe.where(row[1], row[0], merge(total, row[0]))
        return total, total

    rows = x.to(dtypes.wide(x.dtype)).movedim(axis, 0)
    is_first = singe.arange(rows.shape[0], device=x.device) == 0
    _, totals = singe.scan(step, rows.new_zeros(rows.shape[1:]), (rows, is_first))
    return totals.movedim(0, axis).to(x.dtype)


@rewrites(Scan)
def _running_extreme(op: Scan, x: Tensor) -> Tensor:
    merge = {MAX: singe.maximum, MIN: singe.minimum}.get(op.combiner)
    return _running(x, merge=merge, axis=op.axis) if merge else NotImplemented


@writes(softmax)
def _softmax(graph: Graph, x: Tensor, *, axes: Shape) -> Any:
    return graph.add("Softmax", x, axis=axes[0]) if len(axes) == 1 else NotImplemented


@writes(_log_softmax)
def _logarithm_of_softmax(graph: Graph, x: Tensor, *, axes: Shape) -> Any:
    return graph.add("LogSoftmax", x, axis=axes[0]) if len(axes) == 1 else NotImplemented
