"""Writes a layer's product with a few vectors as a row kernel, with the norm before it inside.

In decoding, a launch takes longer than its work. As our own kernel, the product shares one with its
neighbours. Each of its results takes the norm's totals again for itself, so that needs none either.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from singe._engine.op import Call
from singe._planner.node import Node, reachable
from singe._planner.simplify import Builder
from singe._primitives.elementwise import ADD, MUL, Cast, Elementwise
from singe._primitives.reduce import SUM, Reduce
from singe._primitives.views import Expand, Permute, Reshape
from singe._types import dtypes
from singe._types.shape import Shape

_COUNTS, _WIDTHS = range(1, 9), range(64, 8193)  # of the vectors
_MOST_TERMS = 6 << 20  # more take longer than a launch does
_MOST_TERMS_WITH_A_NORM = 3 << 20
_MOST_TOTALS = 2  # a mean and a variance
_MOST_NODES_BACK = 48  # an older total is no norm's, but began a residual stream or a recurrence


def as_row_kernel(graph: Builder, call: Call, operands: Sequence[Node]) -> Node | None:
    """The result of a product, if it is such a one."""
    vectors, weights, *bias = operands
    if not _is_a_small_layer(vectors, weights):
        return None
    (count, width), outputs = vectors.spec.shape, weights.spec.shape[1]
    terms = (count, outputs, width)
    rows = graph.add(Reshape((1, outputs, width)), graph.add(Permute((1, 0)), weights))
    factors = (graph.add(Cast(dtypes.float32), n) for n in (_spread(graph, vectors, terms), rows))
    total = graph.add(Reduce(SUM, (2,)), graph.add(MUL, *factors))
    product = graph.add(Reshape(call.output.shape), graph.add(Cast(call.output.dtype), total))
    return graph.add(ADD, product, *bias) if bias else product


def _is_a_small_layer(vectors: Node, weights: Node) -> bool:
    if len(weights.spec.shape) != 2 or not isinstance(weights.op, Permute):
        return False
    sizes = count, width, outputs = *vectors.spec.shape, weights.spec.shape[1]
    if any(type(size) is not int for size in sizes):
        return False
    is_small = (
        count in _COUNTS and width in _WIDTHS and 1 < outputs <= _MOST_TERMS // (count * width)
    )
    return is_small and dtypes.wide(vectors.spec.dtype) == dtypes.float32


def _spread(graph: Builder, vectors: Node, terms: Shape) -> Node:
    """The vectors, as computed for each output: (count, outputs, width)."""
    spread: dict[Node, Node] = {}
    for node in _norm_of(vectors) if math.prod(terms) <= _MOST_TERMS_WITH_A_NORM else ():
        inputs = [spread.get(each) or _repeated(graph, each, terms) for each in node.inputs]
        op = Reduce(node.op.combiner, (2,)) if isinstance(node.op, Reduce) else node.call.op
        spread[node] = inputs[0] if op.is_view else graph.add(op, *inputs)
    return spread.get(vectors) or _repeated(graph, vectors, terms)


def _repeated(graph: Builder, node: Node, terms: Shape) -> Node:
    if not node.spec.shape:
        return node
    count, width = _as_rows(node)
    rows = graph.add(Reshape((count, 1, width)), node)
    return rows if width == 1 else graph.add(Expand(terms), rows)


def _norm_of(vectors: Node) -> list[Node]:
    """The last totals that went into the vectors, their squares, and all that follows, in order."""
    count, width = vectors.spec.shape
    shapes = [(count, width), (count, 1), (1, width), (1, 1)]

    def is_part(node: Node) -> bool:
        if node.number < vectors.number - _MOST_NODES_BACK:
            return False
        if not node.spec.shape:  # with axes, it would promote to another dtype
            return False
        own, operands = _as_rows(node), [*map(_as_rows, node.inputs)]
        if isinstance(node.op, Reduce):
            return [*operands, own] == shapes[:2]
        if isinstance(node.op, Reshape):
            return own in shapes and operands == [own]
        return isinstance(node.op, Elementwise | Cast) and all(
            n in shapes for n in (own, *operands)
        )

    parts = reachable([vectors], is_part)
    totals = [node for node in parts if isinstance(node.op, Reduce)][-_MOST_TOTALS:]
    terms = (total.inputs[0] for total in totals)
    norm = {*totals, *(each for each in terms if each.op is MUL and len({*each.inputs}) == 1)}
    for node in parts:
        if not norm.isdisjoint(node.inputs):
            norm.add(node)
    return [node for node in parts if node in norm]


def _as_rows(node: Node) -> tuple[int, int]:
    *leading, width = node.spec.shape or (1,)
    return math.prod(leading), width
