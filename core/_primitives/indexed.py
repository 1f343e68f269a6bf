"""Reads and writes at positions that another tensor holds.

The index has the rank of the data. Along every other axis, operands broadcast.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from singe._engine.aliasing import Cuts
from singe._engine.dispatch import apply
from singe._engine.op import OUTPUT, Call
from singe._primitives.base import Array, Fusible, broadcast_shapes, replaced, zeros_as_ones
from singe._primitives.elementwise import where
from singe._primitives.emitting import Body, Node
from singe._primitives.reduce import PROD, SUM, Combiner
from singe._primitives.static import static
from singe._primitives.updates import Item, Region, Update
from singe._primitives.views import View, broadcast_source
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError, out_of_range
from singe._types.index import Indices
from singe._types.layout import row_major
from singe._types.shape import Shape
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

_CHUNK = 1 << 15  # elements, whose positions stay in cache


def _check_range(index: Array, size: int, wraps: bool) -> None:
    if index.size:
        for extreme in (int(index.min()), int(index.max())):
            if not (-size if wraps else 0) <= extreme < size:
                raise out_of_range(extreme, size)


def _unexpanded(index: Array, axis: int) -> Array:
    """Without its repeats along other axes, as where an index of rows is expanded over columns."""
    are_repeated = (n != axis and stride == 0 for n, stride in enumerate(index.strides))
    return index[tuple(slice(1 if each else None) for each in are_repeated)]


def _indexed_shape(x: Spec, index: Spec, axis: int) -> Shape:
    if dtypes.kind(index.dtype) is not dtypes.Kind.INT:
        raise DtypeError("the index must hold integers; cast it with .long()")
    if len(index.shape) != len(x.shape):
        raise ShapeError("the index must have as many axes as the data")
    shape = broadcast_shapes(replaced(x.shape, axis, 1), index.shape)
    if x.shape[axis] == 0 and all(shape):
        raise IndexError("can't index into an axis of size 0")
    return shape


@static
class Gather(Fusible):
    """out[i, j] = x[index[i, j], j] for axis 0. With `wraps`, -1 is the last position."""

    axis: int
    wraps: bool = False
    cost, selects = 4, True

    def infer(self, x: Spec, index: Spec) -> Spec:
        return x.like(_indexed_shape(x, index, self.axis))

    def axis_size(self, call: Call) -> int:
        return call.inputs[0].shape[self.axis]

    def compute(self, call: Call, x: Array, index: Array) -> Array:
        if replaced(x.shape, self.axis, 1) == replaced(call.output.shape, self.axis, 1):
            index = _unexpanded(index, self.axis)
        _check_range(index, x.shape[self.axis], self.wraps)
        if index.size == index.shape[self.axis] > 0:  # whole slices, which copy much faster
            return x[replaced((slice(None),) * x.ndim, self.axis, index.ravel())]
        return np.take_along_axis(x, index, self.axis)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        x, index = node.inputs
        position = body.read_index(index, at, x.spec.shape[self.axis], self.wraps)
        return body.read(x, replaced(broadcast_source(x.spec.shape, at), self.axis, position))

    def saves(self, position: int) -> Sequence[int]:
        return (1,)

    def gradient(
        self, position: int, grad: Tensor, out: Tensor, x: Tensor, index: Tensor
    ) -> Tensor:
        zeros = grad.new_zeros(replaced(grad.shape, self.axis, x.shape[self.axis]))
        return scatter(zeros, index, grad, self.axis, SUM, self.wraps)


@static
class Lookup(Fusible):
    """A `Gather` at positions that the planner has worked out, which thus need no check."""

    axis: int
    cost, selects = 1, True

    def infer(self, x: Spec, index: Spec) -> Spec:
        return Gather(self.axis).infer(x, index)

    def emit(self, body: Body, node: Node, at: Indices) -> str:
        x, index = node.inputs
        position = body.read_offset(index, x.spec.shape[self.axis], at)
        return body.read(x, replaced(at, self.axis, position))


@static
class Scatter(Update):
    """base[index[i, j], j] = source[i, j] for axis 0, or merged into it by a combiner."""

    axis: int
    combiner: Combiner | None
    wraps: bool
    cuts: Cuts = ()

    def infer(self, whole: Spec, index: Spec, source: Spec) -> Spec:
        base = self.cuts[-1].output if self.cuts else whole
        shape = _indexed_shape(base, index, self.axis)
        if source.dtype != base.dtype:
            raise DtypeError("the source must have the dtype of the data")
        if source.shape != shape or replaced(shape, self.axis, base.shape[self.axis]) != base.shape:
            raise ShapeError("the source and the index don't match the data's other axes")
        return whole

    def axis_size(self, call: Call) -> int:
        return (self.cuts[-1].output if self.cuts else call.output).shape[self.axis]

    def within(self, cuts: Cuts) -> tuple[Update, Sequence[int]]:
        return Scatter(self.axis, self.combiner, self.wraps, cuts), ()

    def region(self, whole: Array, *operands: Array) -> Region:
        index, source = _unexpanded(operands[0], self.axis), operands[1]
        size = (self.cuts[-1].output.shape if self.cuts else whole.shape)[self.axis]
        _check_range(index, size, self.wraps)
        if index.size == index.shape[self.axis] > 0:  # whole slices, which copy much faster
            key = replaced((slice(None),) * index.ndim, self.axis, index.ravel())
        else:
            key = replaced(np.indices(source.shape, sparse=True), self.axis, index)
        return Region.through(self.cuts, whole, key)

    def write(self, region: Region, operands: Sequence[Array]) -> None:
        """NumPy merges several times as fast at positions in a vector, so they are made those."""
        whole, index, source = region.array, _unexpanded(operands[0], self.axis), operands[1]
        is_flat = whole.flags.c_contiguous and not self.cuts and source.size >= _CHUNK
        if self.combiner is None or not is_flat or np.may_share_memory(source, whole):
            return super().write(region, operands)
        strides, size = row_major(whole.shape).strides, whole.shape[self.axis]
        others = np.indices(replaced(source.shape, self.axis, 1), sparse=True)
        starts = np.broadcast_to(sum(map(np.multiply, others, strides)), source.shape)
        count = max(_CHUNK * len(source) // source.size, 1)
        for rows in (slice(n, n + count) for n in range(0, len(source), count)):
            part = (index[rows] if len(index) > 1 else index).astype(np.int64, copy=False)
            part = np.where(part < 0, part + size, part) if self.wraps else part
            places = starts[rows] + part * strides[self.axis]
            self.combiner.numpy.at(whole.reshape(-1), places.ravel(), source[rows].ravel())

    def source_of(self, operands: Sequence[Item]) -> Item:
        return operands[1]

    def target(self, body: Body, node: Node, at: Indices) -> Indices:
        size = self.axis_size(node.call)
        at = replaced(at, self.axis, body.read_index(node.inputs[1], at, size, self.wraps))
        for cut in reversed(self.cuts):
            at = cast(View, cut.op).source(cut, at)
        return at

    def has_target(self, body: Body, node: Node, at: Indices) -> str | None:
        return body.is_index(node.inputs[1], at, self.axis_size(node.call), self.wraps)

    def saves(self, position: int) -> Sequence[int]:
        return (1,) if self.combiner in (None, SUM) else (0, 1, 2, OUTPUT)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        base, index, source = inputs

        def gathered(tensor: Tensor) -> Tensor:
            return apply(Gather(self.axis, self.wraps), tensor, index)

        def merged(combiner: Combiner | None, of_base: Tensor, of_source: Tensor) -> Tensor:
            return scatter(of_base, index, of_source, self.axis, combiner, self.wraps)

        if self.combiner is None:
            return (
                gathered(grad) if position else merged(None, grad, source.new_zeros(source.shape))
            )
        if self.combiner is SUM:
            return gathered(grad) if position else grad
        # `beside` gives, for each element of the operand, that of the result which it went into.
        own, beside = (source, gathered) if position else (base, lambda tensor: tensor)
        if self.combiner is PROD:
            product = merged(PROD, zeros_as_ones(base), zeros_as_ones(source))
            zeros = merged(SUM, (base == 0).int(), (source == 0).int())
            others = beside(grad * product) / zeros_as_ones(own)
            return where(beside(zeros) == (own == 0).int(), others, 0)
        ties = merged(SUM, (base == out).int(), (source == gathered(out)).int())
        return where(own == beside(out), beside(grad / ties), 0)


def scatter(
    base: Tensor,
    index: Tensor,
    source: Tensor,
    axis: int,
    combiner: Combiner | None = None,
    wraps: bool = False,
) -> Tensor:
    """Apply `Scatter`, merging in at least 32 bits: float16 stops counting at 2,048."""
    op, dtype = Scatter(axis, combiner, wraps), base.dtype
    if combiner is None or dtype.itemsize >= 4 or source.dtype != dtype:
        return apply(op, base, index, source)
    wide = dtypes.float32 if dtype.is_floating_point else dtypes.int32
    return apply(op, base.to(wide), index, source.to(wide)).to(dtype)
