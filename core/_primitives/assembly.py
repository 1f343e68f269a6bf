"""Joining tensors. In C, each element asks which part covers it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.op import Call
from singe._primitives.base import Array, Fusible, replaced
from singe._primitives.emitting import Body, Node
from singe._primitives.slices import Slice
from singe._primitives.static import static
from singe._types.errors import ShapeError
from singe._types.index import Bound, Indices
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Cat(Fusible):
    """Joins tensors of one dtype."""

    axis: int
    cost, selects = 2, True

    def infer(self, *parts: Spec) -> Spec:
        first, *others = [(len(x.shape), replaced(x.shape, self.axis, 0)) for x in parts]
        if any(other != first for other in others):
            raise ShapeError(f"the shapes may differ only along axis {self.axis}")
        length = sum(part.shape[self.axis] for part in parts)
        return parts[0].like(replaced(parts[0].shape, self.axis, length))

    def compute(self, call: Call, *parts: Array) -> Array:
        return np.concatenate(parts, self.axis)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        sizes = [part.spec.shape[self.axis] for part in node.inputs]
        result = "0"
        for part, size, start in zip(node.inputs, sizes, itertools.accumulate(sizes, initial=0)):
            position = at[self.axis] - start
            inside = replaced(at, self.axis, position)
            result = body.read_within([Bound(position, size)], part, inside, result)
        return result

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        (grad,) = grads
        regions = Slice.in_turn(grad.shape, self.axis, [part.shape[self.axis] for part in inputs])
        return [apply(region, grad) if wanted else None for region, wanted in zip(regions, needed)]


def resized(x: Tensor, axis: int, length: int) -> Tensor:
    """`x` cut short, or filled up with zeros, along an axis."""
    missing = length - x.shape[axis]
    if missing <= 0:
        return x.narrow(axis, 0, length) if missing else x
    return apply(Cat(axis % x.ndim), x, x.new_zeros(replaced(x.shape, axis, missing)))
