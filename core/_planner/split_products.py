"""Cuts a loop's small float32 product along its inner axis, as a recurrent layer's turn needs.

Whole, it has too few results to occupy a GPU. cuBLASLt may cut it too, but then adds the parts in a
launch of its own, where here the kernel that reads the product does that.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from singe._engine.op import Call, checked
from singe._planner.node import Node
from singe._planner.simplify import Builder
from singe._primitives.elementwise import ADD
from singe._primitives.matmul import MATMUL
from singe._primitives.reduce import SUM, Reduce
from singe._primitives.views import Permute, Reshape
from singe._types import dtypes
from singe._types.symbols import roughly

_TILE = 64  # rows and columns of the result that one of cuBLASLt's blocks takes
_BUSY_BLOCKS = 128
_SHORTEST_PART, _MOST_PARTS = 128, 8


def in_parts(
    graph: Builder, call: Call, operands: Sequence[Node], supports: Callable[[Call], bool]
) -> Node | None:
    """The result of a product, if it is such a one."""
    left, right, *bias = operands
    if call.output.dtype != dtypes.float32 or len(call.output.shape) != 2:
        return None
    (rows, inner), columns = left.spec.shape, right.spec.shape[1]
    if type(inner) is not int or 1 in (rows, columns) or inner % _SHORTEST_PART:
        return None
    tiles = -(-roughly(rows) // _TILE) * -(-roughly(columns) // _TILE)
    most = min(_BUSY_BLOCKS // max(tiles, 1), _MOST_PARTS)
    parts = max(math.gcd(inner // _SHORTEST_PART, count) for count in range(1, max(most, 1) + 1))
    if parts == 1:
        return None
    left = graph.add(Permute((1, 0, 2)), graph.add(Reshape((rows, parts, inner // parts)), left))
    right = graph.add(Reshape((parts, inner // parts, columns)), right)
    if not supports(checked(MATMUL, left.spec, right.spec)):
        return None
    total = graph.add(Reduce(SUM, (0,)), graph.add(MATMUL, left, right))
    product = graph.add(Reshape((rows, columns)), total)
    return graph.add(ADD, product, *bias) if bias else product
