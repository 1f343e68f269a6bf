"""The layouts that library calls take and give. Every other layout follows from these."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from singe._engine.op import Call, Op
from singe._planner.node import Node
from singe._primitives.attention import Attention, AttentionGradient
from singe._primitives.base import Fusible
from singe._primitives.chunk_attention import ChunkAttention
from singe._primitives.collective import AllReduce
from singe._primitives.conv import ConvFilter, Convolution
from singe._primitives.loop import Repeat
from singe._primitives.masked_attention import MaskedAttention, MaskedAttentionGradient
from singe._primitives.matmul import Affine, Matmul
from singe._primitives.quantized import QuantizedLinear
from singe._primitives.reduce import Reduce
from singe._primitives.updates import Update
from singe._primitives.views import Permute
from singe._types import dtypes
from singe._types.layout import ALIGNED_ELEMENTS, Layout, channels_last, dense, row_major
from singe._types.shape import Shape
from singe._types.spec import Spec
from singe._types.symbols import always, is_multiple, roughly

ALIGNMENT = 16  # bytes; tensor cores are several times slower on rows that start elsewhere
_MOST_TAPS_A_ROW, _LONGEST_STRIDE = 33, 4  # a thread holds what a row of the filter meets
BY_POSITION = (0, 2, 1, 3)  # the order in memory of attention's batch, heads, length and width
_RESULTS_BY_HEAD: dict[type, int] = {  # so many of their first results are laid out as heads
    Attention: 1, MaskedAttention: 1, AttentionGradient: 3, MaskedAttentionGradient: 3,
}  # fmt: skip


class Demand(NamedTuple):
    """What a library needs of one operand, once it is broadcast to `shape`."""

    shape: Shape
    preferred: Layout
    accepts: Callable[[Layout], bool]


class Matrices(NamedTuple):
    """A layout as BLAS describes it."""

    is_transposed: bool  # columns, not rows, are contiguous
    pitch: int  # from one row (or column) to the next
    batch_stride: int


def is_library_call(node: Node) -> bool:
    return node.op is not None and not is_generated(node.op)


def is_generated(op: Op) -> bool:
    """Whether our own kernels compute it."""
    return isinstance(op, Fusible | Reduce | Update)


def is_plain_depthwise(call: Call) -> bool:
    """Whether it is a convolution that a GPU has kernels of our own for: one filter a channel."""
    if not isinstance(call.op, Convolution) or dtypes.wide(call.output.dtype) != dtypes.float32:
        return False
    g = call.op.geometry
    has_short_rows = g.filter[-1] <= _MOST_TAPS_A_ROW and g.stride[-1] <= _LONGEST_STRIDE
    is_depthwise = g.groups > 1 and g.filter[0] == g.image[1] == g.groups
    return is_depthwise and has_short_rows and 1 in (g.stride[-1], g.dilation[-1])


def as_matrices(shape: Shape, layout: Layout) -> Matrices | None:
    *batch, (rows, row_stride), (columns, column_stride) = zip(shape, layout.strides)
    moving = [(size, stride) for size, stride in batch if size > 1]
    if any(outer != size * inner for (_, outer), (size, inner) in itertools.pairwise(moving)):
        return None
    batch_stride = moving[-1][1] if moving else 0
    if batch_stride < 0:
        return None
    if (columns == 1 or column_stride == 1) and (rows == 1 or row_stride >= columns):
        return Matrices(False, max(row_stride, columns), batch_stride)
    if (rows == 1 or row_stride == 1) and (columns == 1 or column_stride >= rows):
        return Matrices(True, max(column_stride, rows), batch_stride)
    return None


def is_by_position(shape: Shape, layout: Layout) -> bool:
    """Whether the positions of all sequences follow each other evenly, each with all its heads."""
    (batch, heads, length, _), (by_batch, by_head, by_position, _) = shape, layout.strides
    return by_head * heads <= by_position and (batch == 1 or by_batch == length * by_position)


def padded_rows(spec: Spec) -> Layout:
    """Row-major, with long rows padded to the alignment, as for a vocabulary of 50,257."""
    unit = ALIGNMENT // spec.dtype.itemsize
    if len(spec.shape) < 2 or roughly(spec.shape[-1]) < 256:
        return row_major(spec.shape)
    return row_major((*spec.shape[:-1], -(-spec.shape[-1] // unit) * unit))


class Demands:
    """cuBLASLt's and cuDNN's needs, or with `is_gpu` false, NumPy's looser ones.

    With `is_ragged`, attention gets layouts in which only the batch's stride depends on the length.
    If it `keeps_casts`, the backend can keep narrow copies of weights from one run to the next.
    """

    def __init__(self, is_gpu: bool, is_ragged: bool = False, keeps_casts: bool = False) -> None:
        self.is_gpu, self.keeps_casts = is_gpu, keeps_casts
        self._is_ragged = is_ragged

    def rows(self, spec: Spec) -> Layout:
        return padded_rows(spec) if self.is_gpu else row_major(spec.shape)

    def of_operands(self, node: Node) -> list[Demand]:
        specs = node.call.inputs
        if isinstance(node.op, Matmul | Affine):
            factors = [s.like((*node.spec.shape[:-2], *s.shape[-2:])) for s in specs[:2]]
            return [*map(self._matrices, factors), *map(_row_major, specs[2:])]
        if isinstance(node.op, QuantizedLinear):
            return list(map(_row_major, specs))
        if isinstance(node.op, Convolution):
            first, second = specs
            is_filter = not isinstance(node.op, ConvFilter)
            layout = self._filter(node.call) if is_filter else channels_last(second.shape)
            return [_exactly(first, channels_last(first.shape)), _exactly(second, layout)]
        if isinstance(node.op, Attention | AttentionGradient):
            return [*map(self._heads, specs[:5]), *map(self._logsumexp, specs[5:])]
        if isinstance(node.op, ChunkAttention):
            return [*map(_aligned_rows, specs[:3]), *map(_any_layout, specs[3:])]
        if isinstance(node.op, MaskedAttention):
            return [*map(self._heads, specs[:3]), *map(_any_layout, specs[3:])]
        if isinstance(node.op, MaskedAttentionGradient):
            *given, grad, mix, statistics = specs
            forward = [*map(self._heads, given[:3]), *map(_any_layout, given[3:])]
            return [*forward, self._heads(grad), self._heads(mix), _any_layout(statistics)]
        if isinstance(node.op, Repeat) and self.is_gpu:
            carries, stacks, constants = node.op.split(specs)
            by_turn = (_exactly(spec, _by_turn(spec.shape), ALIGNED_ELEMENTS) for spec in stacks)
            firsts = (_exactly(spec, row_major(spec.shape), ALIGNED_ELEMENTS) for spec in carries)
            return [*firsts, *by_turn, *map(_from_an_aligned_start, constants)]
        if isinstance(node.op, AllReduce):
            return [_exactly(spec, _on_every_rank(spec.shape)) for spec in specs]
        return list(map(_any_layout, specs))

    def of_result(self, node: Node, readers: Sequence[Node]) -> Layout:
        shape = node.spec.shape
        if isinstance(node.op, Convolution):
            is_filter = isinstance(node.op, ConvFilter)
            return self._filter(node.call) if is_filter else channels_last(shape)
        if isinstance(node.op, Repeat) and self.is_gpu:
            is_carry = node in (node.siblings or (node,))[: node.op.carries]
            return row_major(shape) if is_carry else _by_turn(shape)
        if isinstance(node.op, AllReduce):
            return _on_every_rank(shape)
        if isinstance(node.op, Matmul | Affine):
            # A weight's gradient is read transposed, so it is written so: that costs BLAS nothing.
            swap = (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)
            if isinstance(node.op, Matmul) and {reader.op for reader in readers} == {Permute(swap)}:
                return dense(shape, swap)
            return self.rows(node.spec)
        if node in (node.siblings or ())[: _RESULTS_BY_HEAD.get(type(node.op), 0)]:
            return self._heads(node.spec).preferred
        if isinstance(node.op, Attention):
            return self._logsumexp(node.spec).preferred
        return row_major(shape)

    def _filter(self, call: Call) -> Layout:
        assert isinstance(call.op, Convolution)
        shape = call.op.geometry.filter
        if self.is_gpu and is_plain_depthwise(call):  # its threads load a tap of several filters
            return dense(shape, (*range(1, len(shape)), 0))
        return channels_last(shape)

    def _heads(self, spec: Spec) -> Demand:
        """(batch, heads, length, width), by default with the heads of a position side by side."""

        def accepts(layout: Layout) -> bool:
            *outer, inner = layout.strides
            is_forward = all(stride > 0 or size == 1 for size, stride in zip(spec.shape, outer))
            fits = inner == 1 and is_forward and _is_aligned(spec, layout.offset, *outer)
            return fits and (not self._is_ragged or is_by_position(spec.shape, layout))

        return Demand(spec.shape, dense(spec.shape, BY_POSITION), accepts)

    def _logsumexp(self, spec: Spec) -> Demand:
        order = BY_POSITION if self._is_ragged else range(4)
        return _exactly(spec, dense(spec.shape, order))

    def _matrices(self, spec: Spec) -> Demand:
        def accepts(layout: Layout) -> bool:
            if not self.is_gpu:
                return as_matrices(spec.shape[-2:], Layout(layout.strides[-2:])) is not None
            return _is_aligned(spec, layout.offset) and as_matrices(spec.shape, layout) is not None

        return Demand(spec.shape, self.rows(spec), accepts)


def _on_every_rank(shape: Shape) -> Layout:
    """Ranks add memory to memory, so it follows from the shape alone. Filters stay as they are."""
    return channels_last(shape) if len(shape) > 3 else row_major(shape)


def _is_aligned(spec: Spec, *counts: int) -> bool:
    return all(is_multiple(count * spec.dtype.itemsize, ALIGNMENT) for count in counts)


def _exactly(spec: Spec, wanted: Layout, start: int = 1) -> Demand:
    def accepts(layout: Layout) -> bool:
        is_same = all(always(operator.eq, *pair) for pair in zip(layout.strides, wanted.strides))
        return is_same and _is_aligned(spec, layout.offset) and is_multiple(layout.offset, start)

    return Demand(spec.shape, wanted, accepts)


def _by_turn(shape: Shape) -> Layout:
    """Slices that each start as an allocation would, and have room for a last vector."""
    stride = -(-math.prod(shape[1:]) // ALIGNED_ELEMENTS) * ALIGNED_ELEMENTS
    return Layout((0 if shape[0] == 1 else stride, *row_major(shape[1:]).strides))


def _from_an_aligned_start(spec: Spec) -> Demand:
    def accepts(layout: Layout) -> bool:
        return is_multiple(layout.offset, ALIGNED_ELEMENTS)

    return Demand(spec.shape, row_major(spec.shape), accepts)


def _aligned_rows(spec: Spec) -> Demand:
    def accepts(layout: Layout) -> bool:
        *outer, inner = layout.strides
        return inner == 1 and _is_aligned(spec, layout.offset, *outer)

    return Demand(spec.shape, row_major(spec.shape), accepts)


def _any_layout(spec: Spec) -> Demand:
    return Demand(spec.shape, row_major(spec.shape), lambda layout: True)


def _row_major(spec: Spec) -> Demand:
    return _exactly(spec, row_major(spec.shape))
