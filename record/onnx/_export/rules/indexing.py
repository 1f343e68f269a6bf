"""Reads and writes at positions that a tensor holds, and the ops that find positions."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from singe import Tensor
from singe._engine.dispatch import apply
from singe._ops import sorting
from singe._primitives.base import replaced
from singe._primitives.indexed import Gather, Scatter
from singe._primitives.reduce import MAX, MIN, PROD, SUM
from singe._primitives.sort import Argsort, Argwhere
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec
from singe.nn._functions.embedding import _embedding
from singe.record.onnx._export.nodes import Layer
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


@static
class TopPlaces(Layer):
    k: int
    axis: int
    largest: bool

    def infer(self, keys: Spec) -> Spec:
        return keys.like(replaced(keys.shape, self.axis, self.k), dtypes.int64)

    def decompose(self, keys: Tensor) -> list[Tensor]:
        return [sorting.top_places(keys, self.k, self.axis, self.largest)]


def top_places(keys: Tensor, k: int, axis: int, largest: bool) -> Tensor:
    """The stand-in for `sorting.top_places`."""
    return apply(TopPlaces(k, axis, bool(largest)), keys)


@writes(TopPlaces)
def _top(graph: Graph, op: TopPlaces, keys: Tensor) -> str:
    count = graph.sizes([op.k])
    return graph.add_several("TopK", 2, keys, count, axis=op.axis, largest=int(op.largest))[1]


@writes(Argsort)
def _argsort(graph: Graph, op: Argsort, keys: Tensor) -> str:
    return _top(graph, TopPlaces(keys.shape[-1], -1, False), keys)


@writes(Argwhere)
def _argwhere(graph: Graph, op: Argwhere, mask: Tensor) -> str:
    places = graph.add("Transpose", graph.add("NonZero", mask), perm=[1, 0])
    count: Any = graph.call.output.shape[0]
    graph.axes[count.name] = places, 0
    return places
