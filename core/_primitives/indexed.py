"""Reads and writes at positions that another tensor holds.

The index has the rank of the data. Along every other axis, operands broadcast.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import singe
from singe._codegen.index import Indices
from singe._engine import dtypes
from singe._engine.dispatch import apply
from singe._engine.errors import DtypeError, ShapeError
from singe._engine.op import OUTPUT, Call, Op
from singe._engine.value import Shape, Spec
from singe._primitives.base import Array, Fusible, broadcast_shapes, replaced, zeros_as_ones
from singe._primitives.reduce import PROD, SUM, Combiner
from singe._primitives.static import static
from singe._primitives.views import broadcast_source

if TYPE_CHECKING:
    from singe import Tensor
    from singe._codegen.body import Body
    from singe._jit.graph import Node


def out_of_range(index: int, size: int) -> IndexError:
    return IndexError(f"index {index} is out of range for an axis of size {size}")


def _check_range(index: Array, size: int, wraps: bool) -> None:
    if index.size:
        for extreme in (int(index.min()), int(index.max())):
            if not (-size if wraps else 0) <= extreme < size:
                raise out_of_range(extreme, size)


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

    def compute(self, call: Call, x: Array, index: Array) -> Array:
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
class Scatter(Op):
    """base[index[i, j], j] = source[i, j] for axis 0, or merged into it by a combiner."""

    axis: int
    combiner: Combiner | None
    wraps: bool

    def infer(self, base: Spec, index: Spec, source: Spec) -> Spec:
        shape = _indexed_shape(base, index, self.axis)
        if source.dtype != base.dtype:
            raise DtypeError("the source must have the dtype of the data")
        if source.shape != shape or replaced(shape, self.axis, base.shape[self.axis]) != base.shape:
            raise ShapeError("the source and the index don't match the data's other axes")
        return base

    def compute(self, call: Call, base: Array, index: Array, source: Array) -> Array:
        _check_range(index, base.shape[self.axis], self.wraps)
        result = base.copy()
        where = replaced(np.indices(source.shape, sparse=True), self.axis, index)
        if self.combiner is None:
            result[where] = source
        else:
            self.combiner.numpy.at(result, where, source)
        return result

    def saves(self, position: int) -> Sequence[int]:
        return (1,) if self.combiner in (None, SUM) else (0, 1, 2, OUTPUT)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        base, index, source = inputs

        def gathered(tensor: Tensor) -> Tensor:
            return apply(Gather(self.axis, self.wraps), tensor, index)

        def merged(combiner: Combiner | None, of_base: Tensor, of_source: Tensor) -> Tensor:
            return scatter(of_base, index, of_source, self.axis, combiner, self.wraps)

        if self.combiner is None:
            return gathered(grad) if position else merged(None, grad, singe.zeros_like(source))
        if self.combiner is SUM:
            return gathered(grad) if position else grad
        # `beside` gives, for each element of the operand, that of the result which it went into.
        own, beside = (source, gathered) if position else (base, singe.clone)
        if self.combiner is PROD:
            product = merged(PROD, zeros_as_ones(base), zeros_as_ones(source))
            zeros = merged(SUM, (base == 0).int(), (source == 0).int())
            others = beside(grad * product) / zeros_as_ones(own)
            return singe.where(beside(zeros) == (own == 0).int(), others, 0)
        ties = merged(SUM, (base == out).int(), (source == gathered(out)).int())
        return singe.where(own == beside(out), beside(grad / ties), 0)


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
    wide = dtypes.float32 if dtypes.is_float(dtype) else dtypes.int32
    return apply(op, base.to(wide), index, source.to(wide)).to(dtype)
