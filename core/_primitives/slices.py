"""Taking a region of a tensor, and replacing one. Each is the other's gradient."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from singe._engine.dispatch import apply
from singe._engine.op import Call
from singe._primitives.base import Array, Fusible, replaced
from singe._primitives.emitting import Body, Node
from singe._primitives.static import static
from singe._primitives.views import View
from singe._types.index import Bound, Indices
from singe._types.layout import Span
from singe._types.shape import Shape
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Slice(View):
    """Takes a span of positions, which the caller keeps in bounds, from each axis."""

    spans: tuple[Span, ...]

    @staticmethod
    def corner(shape: Shape) -> Slice:
        """The first positions of each axis."""
        return Slice(tuple([Span(0, size) for size in shape]))

    @staticmethod
    def along(shape: Shape, axis: int, span: Span) -> Slice:
        return Slice(replaced(Slice.corner(shape).spans, axis, span))

    @staticmethod
    def in_turn(shape: Shape, axis: int, sizes: Sequence[int]) -> list[Slice]:
        """Slices that follow each other along an axis."""
        whole, starts = Slice.corner(shape).spans, itertools.accumulate(sizes, initial=0)
        return [Slice(replaced(whole, axis, span)) for span in map(Span, starts, sizes)]

    @property
    def shape(self) -> Shape:
        return tuple([span.size for span in self.spans])

    @property
    def slices(self) -> tuple[slice, ...]:
        return tuple(
            slice(s.start, s.stop if s.stop >= 0 else None, s.step) if s.size else slice(0)
            for s in self.spans
        )

    def infer(self, x: Spec) -> Spec:
        return x.like(self.shape)

    def compute(self, call: Call, x: Array) -> Array:
        return self.specialized(call)(x)

    def specialized(self, call: Call) -> Callable[..., Array]:
        return operator.itemgetter((*self.slices, ...))  # with the dots, 0-d stays a view

    def source(self, call: Call, at: Indices) -> Indices:
        return tuple(index * span.step + span.start for index, span in zip(at, self.spans))

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        return apply(Paste(self), base, new)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return self.put_back(grad.new_zeros(x.shape), grad)


@static
class Paste(Fusible):
    """A background with one region replaced: padding, and the write to a slice."""

    region: Slice
    cost, selects = 2, True

    def infer(self, background: Spec, part: Spec) -> Spec:
        assert part.matches(self.region.infer(background))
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
