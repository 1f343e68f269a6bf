"""What primitives that can fuse have in common."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from singe._engine.backend import Array as Array
from singe._engine.op import Op
from singe._primitives.emitting import Body, Node
from singe._types.errors import ShapeError
from singe._types.index import Indices
from singe._types.shape import Shape

if TYPE_CHECKING:
    from singe._tensor import Tensor


class Fusible(Op):
    """An op whose every element can be computed on its own, inside whichever kernel reads it."""

    cost = 1  # roughly, in additions an element; dear ops are stored rather than recomputed
    selects = False  # each element is one of an operand's, so it needs no rounding
    is_pure = True  # if not, it runs once, in a kernel of its own

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        """A C expression for the element of `node` at `at`."""
        raise NotImplementedError


def broadcast_shapes(*shapes: Shape) -> Shape:
    rank = max(map(len, shapes), default=0)
    result = [1] * rank
    for shape in shapes:
        for axis, size in enumerate(shape, rank - len(shape)):
            if result[axis] == 1:
                result[axis] = size
            elif size not in (1, result[axis]):
                raise ShapeError("the shapes don't broadcast together")
    return tuple(result)


def replaced(items: tuple[Any, ...], axis: int, item: Any) -> tuple[Any, ...]:
    """`items`, with `item` at position `axis`."""
    return (*items[:axis], item, *items[axis + 1 :])


def zeros_as_ones(x: Tensor) -> Tensor:
    """`x`, made safe as a divisor or a factor."""
    return x.masked_fill(x == 0, 1)
