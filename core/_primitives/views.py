"""Ops that only rearrange: each maps an index of the result to an index of its operand."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from singe._codegen.index import ZERO, Index, Indices, Variable, flatten, unflatten
from singe._engine.dispatch import apply
from singe._engine.errors import ShapeError
from singe._engine.op import Call
from singe._engine.strides import Layout, Span, row_major
from singe._engine.value import Shape, Spec
from singe._primitives.base import Array, Fusible, replaced
from singe._primitives.static import static

if TYPE_CHECKING:
    from singe import Tensor
    from singe._codegen.body import Body
    from singe._jit.graph import Node


class View(Fusible):
    is_view = selects = True
    cost = 0

    def source(self, call: Call, at: Indices) -> Indices:
        """Where in the operand the result's element `at` comes from."""
        raise NotImplementedError

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        """`base`, with the part that this view shows replaced by `new`."""
        raise RuntimeError(
            f"can't write to the result of {self.name}, whose elements share memory; "
            "write to a .clone() of it"
        )

    def restride(self, call: Call, layout: Layout) -> Layout | None:
        """The result's layout in the operand's memory, or None if it has none."""
        axes = [Variable(f"axis{axis}", size) for axis, size in enumerate(call.output.shape)]
        address = flatten(self.source(call, tuple(map(Index.of, axes))), *layout)
        return Layout(tuple(address.terms.get(axis, 0) for axis in axes), address.constant)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        return body.read(node.inputs[0], self.source(node.call, at))


@functools.lru_cache(maxsize=4096)
def restrided(call: Call, layout: Layout) -> Layout | None:
    assert isinstance(call.op, View)
    return call.op.restride(call, layout) if call.output.numel else row_major(call.output.shape)


@static
class Reshape(View):
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        if math.prod(self.shape) != x.numel or any(size < 0 for size in self.shape):
            raise ShapeError(f"its {x.numel} elements don't fill the shape {self.shape}")
        return x.like(self.shape)

    def compute(self, call: Call, x: Array) -> Array:
        return x.reshape(self.shape)

    def source(self, call: Call, at: Indices) -> Indices:
        shape = call.inputs[0].shape
        indices = [ZERO] * len(shape)
        for old, new in matching_runs(shape, self.shape):
            flat = flatten(at[new], row_major(self.shape[new]).strides)
            indices[old] = unflatten(flat, shape[old])
        return tuple(indices)

    def restride(self, call: Call, layout: Layout) -> Layout | None:
        shape, strides = call.inputs[0].shape, [0] * len(self.shape)
        for old, new in matching_runs(shape, self.shape):
            step = layout.strides[old][-1]
            if layout.strides[old] != tuple(step * s for s in row_major(shape[old]).strides):
                return None
            strides[new] = [step * stride for stride in row_major(self.shape[new]).strides]
        return Layout(tuple(strides), layout.offset)

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        return apply(Reshape(base.shape), new)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return self.put_back(x, grad)


def matching_runs(old: Shape, new: Shape) -> Iterator[tuple[slice, slice]]:
    """The shortest runs of axes that hold the same elements in two shapes, neither empty."""
    old_axes, new_axes = ([a for a, size in enumerate(shape) if size > 1] for shape in (old, new))
    while old_axes:
        old_run, new_run = [old_axes.pop(0)], [new_axes.pop(0)]
        while excess := math.prod(old[a] for a in old_run) - math.prod(new[a] for a in new_run):
            run, axes = (new_run, new_axes) if excess > 0 else (old_run, old_axes)
            run.append(axes.pop(0))
        yield slice(old_run[0], old_run[-1] + 1), slice(new_run[0], new_run[-1] + 1)


@static
class Permute(View):
    order: tuple[int, ...]

    @property
    def inverse(self) -> tuple[int, ...]:
        return tuple(self.order.index(axis) for axis in range(len(self.order)))

    def infer(self, x: Spec) -> Spec:
        if sorted(self.order) != list(range(len(x.shape))):
            raise ShapeError(f"{self.order} must name each of its {len(x.shape)} axes once")
        return x.like(x.shape[axis] for axis in self.order)

    def compute(self, call: Call, x: Array) -> Array:
        return x.transpose(self.order)

    def source(self, call: Call, at: Indices) -> Indices:
        return tuple(at[axis] for axis in self.inverse)

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        return apply(Permute(self.inverse), new)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return self.put_back(x, grad)


@static
class Expand(View):
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        sizes = zip(reversed(x.shape), reversed(self.shape))
        fits = len(x.shape) <= len(self.shape) and all(old in (1, new) for old, new in sizes)
        if not fits or any(size < 0 for size in self.shape):
            raise ShapeError(f"it doesn't broadcast to the shape {self.shape}")
        return x.like(self.shape)

    def compute(self, call: Call, x: Array) -> Array:
        return np.broadcast_to(x, self.shape)

    def source(self, call: Call, at: Indices) -> Indices:
        return broadcast_source(call.inputs[0].shape, at)

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        if base.numel() == new.numel():
            return apply(Reshape(base.shape), new)
        return super().put_back(base, new)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return grad


def broadcast_source(shape: Shape, at: Indices) -> Indices:
    return tuple(ZERO if size == 1 else i for size, i in zip(shape, at[len(at) - len(shape) :]))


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
        return x[self.slices]

    def source(self, call: Call, at: Indices) -> Indices:
        return tuple(index * span.step + span.start for index, span in zip(at, self.spans))

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        from singe._primitives.assembly import Paste  # each is the other's gradient

        return apply(Paste(self), base, new)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return self.put_back(grad.new_zeros(x.shape), grad)


@static
class Windows(View):
    """Sliding windows: `axis` comes to count them, and a new last axis runs through each."""

    axis: int
    size: int
    step: int
    dilation: int = 1

    @property
    def name(self) -> str:
        return "unfold"

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def infer(self, x: Spec) -> Spec:
        length = x.shape[self.axis]
        if min(self.size, self.step, self.dilation) < 1 or self.span > length:
            raise ShapeError(
                f"windows of size {self.size}, step {self.step} and dilation {self.dilation} "
                f"don't fit axis {self.axis}, of size {length}"
            )
        count = (length - self.span) // self.step + 1
        return x.like((*replaced(x.shape, self.axis, count), self.size))

    def compute(self, call: Call, x: Array) -> Array:
        stride = x.strides[self.axis]
        strides = (*replaced(x.strides, self.axis, stride * self.step), stride * self.dilation)
        raw = x.view(f"V{x.itemsize}")  # as_strided can't describe bfloat16
        windows = np.lib.stride_tricks.as_strided(raw, call.output.shape, strides, writeable=False)
        return windows.view(x.dtype)

    def source(self, call: Call, at: Indices) -> Indices:
        return replaced(at[:-1], self.axis, at[self.axis] * self.step + at[-1] * self.dilation)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        from singe._primitives.assembly import OverlapAdd  # each is the other's gradient

        return apply(OverlapAdd(self, x.shape[self.axis]), grad)
