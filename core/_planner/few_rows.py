"""Sums a few rows into a large table of zeros, as an embedding's gradient does, without that table.

The sums get a row each in a small one. A reader, such as the optimizer's kernel, looks them up.
"""

from __future__ import annotations

from collections.abc import Sequence

from singe._engine.op import Call
from singe._planner.node import Node
from singe._planner.simplify import Builder
from singe._primitives.base import replaced
from singe._primitives.elementwise import ADD, AND, GE, LT, WHERE, Cast
from singe._primitives.indexed import Gather, Lookup, Scatter
from singe._primitives.reduce import SUM
from singe._primitives.sources import Arange, Full
from singe._primitives.views import Reshape
from singe._types import dtypes
from singe._types.spec import Spec
from singe._types.symbols import roughly

_LARGE_BYTES = 64 << 20
_SPARSITY = 4  # rows of the table, for each that is added


def without_the_table(graph: Builder, call: Call, operands: Sequence[Node]) -> Node | None:
    """The result of a scatter, if it adds whole rows, and few, to a large table of zeros."""
    op, (table, index, source) = call.op, operands
    assert isinstance(op, Scatter)
    if (
        op.combiner is not SUM
        or op.cuts
        or table.rough_nbytes < _LARGE_BYTES
        or not _is_zero(table)
    ):
        return None
    axis, device, shape = op.axis, table.spec.device, index.spec.shape
    size, count = table.spec.shape[axis], shape[axis]
    if any(each != 1 for each in replaced(shape, axis, 1)):
        return None
    if type(size) is not int or size < _SPARSITY * roughly(count):
        return None

    def zeros(spec: Spec, rows: int) -> Node:
        return graph.add(Full(spec.like(replaced(spec.shape, axis, rows))), graph.constant(0))

    # A row's slot is any one of the positions that name it, counted from 1. Slot 0 stays empty.
    positions = graph.add(Reshape(shape), graph.add(Arange(Spec((count,), dtypes.int64, device))))
    positions = graph.add(ADD, positions, graph.constant(1))
    slots = graph.add(Scatter(axis, None, op.wraps), zeros(positions.spec, size), index, positions)
    targets = graph.add(Gather(axis, op.wraps), slots, index)
    # A bad index gets the slot of its own position, which no row has, so its write goes nowhere.
    targets = graph.add(WHERE, _is_within(graph, index, -size * op.wraps, size), targets, positions)
    sums = graph.add(Scatter(axis, SUM, False), zeros(table.spec, count + 1), targets, source)
    return graph.add(Lookup(axis), sums, slots)


def _is_within(graph: Builder, index: Node, start: int, stop: int) -> Node:
    index = graph.add(Cast(dtypes.int64), index)
    is_past_start = graph.add(GE, index, graph.constant(start))
    return graph.add(AND, is_past_start, graph.add(LT, index, graph.constant(stop)))


def _is_zero(node: Node) -> bool:
    while isinstance(node.op, Cast):
        node = node.inputs[0]
    return isinstance(node.op, Full) and node.inputs[0].literal == 0
