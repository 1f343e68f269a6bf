"""Ops that put parts together. In C, each element asks which part covers it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import singe
from singe._codegen.index import ZERO, Bound, Indices
from singe._engine import dtypes
from singe._engine.dispatch import apply
from singe._engine.errors import ShapeError
from singe._engine.op import Call
from singe._engine.strides import Span
from singe._engine.value import Spec
from singe._primitives.base import Array, Fusible, replaced
from singe._primitives.static import static
from singe._primitives.views import Slice, Windows

if TYPE_CHECKING:
    from singe import Tensor
    from singe._codegen.body import Body
    from singe._jit.graph import Node


@static
class Paste(Fusible):
    """A background with one region replaced: padding, and the write to a slice."""

    region: Slice
    cost, selects = 2, True

    def infer(self, background: Spec, part: Spec) -> Spec:
        assert part is self.region.infer(background)
        return background

    def compute(self, call: Call, background: Array, part: Array) -> Array:
        result = background.copy()
        result[self.region.slices] = part
        return result

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        background, part = node.inputs
        bounds, inside = [], []
        for index, positions in zip(at, self.region.spans):
            step = abs(positions.step)
            distance = (index - positions.start) * (positions.step // step)
            inside.append(distance // step)
            bounds += [Bound(distance % step, 1), Bound(inside[-1], positions.size)]
        return body.read_within(bounds, part, tuple(inside), body.read(background, at))

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        if position == 0:
            return apply(self, grad, grad.new_zeros(inputs[1].shape))
        return apply(self.region, grad)


@static
class Cat(Fusible):
    """Joins tensors of one dtype."""

    axis: int
    cost, selects = 2, True

    def infer(self, *parts: Spec) -> Spec:
        others = {(len(part.shape), replaced(part.shape, self.axis, 0)) for part in parts}
        if len(others) > 1:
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


@static
class OverlapAdd(Fusible):
    """Adds sliding windows back into an axis of `length`: the transpose of `Windows`."""

    windows: Windows
    length: int

    @property
    def cost(self) -> int:  # type: ignore[override]
        return 1 if self.overlap == 1 else 6 * self.overlap

    @property
    def overlap(self) -> int:
        """How many windows may cover one position."""
        return -(-self.windows.span // self.windows.step)

    def infer(self, x: Spec) -> Spec:
        return x.like(replaced(x.shape[:-1], self.windows.axis, self.length))

    def compute(self, call: Call, x: Array) -> Array:
        axis, step = self.windows.axis, self.windows.step
        result = np.zeros(call.output.shape, dtypes.wide(x.dtype))
        for tap in range(self.windows.size):
            positions = Span(tap * self.windows.dilation, x.shape[axis], step)
            result[Slice.along(result.shape, axis, positions).slices] += x[..., tap]
        return result

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        (x,), windows = node.inputs, self.windows
        position, terms = at[windows.axis], []
        for back in range(self.overlap):
            window = position // windows.step - back
            within = position % windows.step + back * windows.step
            tap = within // windows.dilation if windows.size > 1 else ZERO
            bounds = [
                Bound(window, x.spec.shape[windows.axis]),
                Bound(within, windows.span),
                Bound(within % windows.dilation, 1),
            ]
            source = (*replaced(at, windows.axis, window), tap)
            terms.append(body.read_within(bounds, x, source, "0"))
        return " + ".join(terms)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return apply(self.windows, grad)


def resized(x: Tensor, axis: int, length: int) -> Tensor:
    """`x` cut short, or filled up with zeros, along an axis."""
    missing = length - x.shape[axis]
    if missing <= 0:
        return x.narrow(axis, 0, length) if missing else x
    return singe.cat([x, x.new_zeros(replaced(x.shape, axis, missing))], axis)
