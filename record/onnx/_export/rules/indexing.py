"""Reads and writes at positions that a tensor holds, and the ops that find positions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from singe import Tensor
from singe._ops.sorting import _first_few
from singe._primitives.base import replaced
from singe._primitives.indexed import Gather, Scatter
from singe._primitives.reduce import MAX, MIN, PROD, SUM
from singe._primitives.sort import Argsort, Argwhere
from singe._types import dtypes
from singe.nn._functions.embedding import _embedding
from singe.record.onnx._export.rules.registry import writes
from singe.record.onnx._export.rules.structure import expanded
from singe.record.onnx._export.sizes import is_same

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

_REDUCTIONS = {SUM: ("add", 16), PROD: ("mul", 16), MAX: ("max", 18), MIN: ("min", 18)}  # and opset


def _as_index(graph: Graph, name: str, index: Tensor) -> str:
    return graph.converted(name, index.dtype, dtypes.int64)


@writes(_embedding)
def _lookup(graph: Graph, ids: Tensor, weight: Tensor, **for_gradients: Any) -> str:
    return graph.add("Gather", weight, graph.cast(ids, dtypes.int64))


@writes(Gather)
def _gather(graph: Graph, op: Gather, x: Tensor, index: Tensor) -> str:
    if all(is_same(size, 1) for size in replaced(index.shape, op.axis, 1)):
        vector = graph.add("Reshape", graph.cast(index, dtypes.int64), graph.sizes([-1]))
        return graph.add("Gather", x, vector, axis=op.axis)
    shape = graph.call.output.shape
    data = expanded(graph, x, replaced(shape, op.axis, x.shape[op.axis]))
    places = _as_index(graph, expanded(graph, index, shape), index)
    return graph.add("GatherElements", data, places, axis=op.axis)


@writes(Scatter)
def _scatter(graph: Graph, op: Scatter, base: Tensor, index: Tensor, source: Tensor) -> Any:
    reduction, first_opset = _REDUCTIONS[op.combiner] if op.combiner else (None, 0)
    if graph.opset < first_opset or op.cuts:
        return NotImplemented
    places = _as_index(graph, expanded(graph, index, source.shape), index)
    return graph.add("ScatterElements", base, places, source, axis=op.axis, reduction=reduction)


@writes(_first_few)
def _top(graph: Graph, x: Tensor, *, k: int, axis: int, largest: bool) -> str:
    return graph.add_several("TopK", 2, x, graph.sizes([k]), axis=axis, largest=int(largest))[1]


@writes(Argsort)
def _argsort(graph: Graph, op: Argsort, x: Tensor) -> str:
    return _top(graph, x, k=x.shape[-1], axis=-1, largest=False)


@writes(Argwhere)
def _argwhere(graph: Graph, op: Argwhere, mask: Tensor) -> str:
    places = graph.add("Transpose", graph.add("NonZero", mask), perm=[1, 0])
    count: Any = graph.call.output.shape[0]
    graph.axes[count.name] = places, 0
    return places
