"""Ops that make, cut, join and rearrange tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import singe
from singe import Tensor
from singe._engine.dispatch import apply
from singe._primitives.assembly import Cat
from singe._primitives.base import replaced
from singe._primitives.indexed import Gather, scatter
from singe._primitives.moves import Clone, Transfer
from singe._primitives.slices import Paste, Slice
from singe._primitives.sources import Arange, Full, Uniform, counting
from singe._primitives.views import Diagonal, Expand, Overlapping, Permute, Reshape, Strided
from singe._primitives.windows import OverlapAdd, Windows
from singe._types import dtypes
from singe._types.layout import Span
from singe._types.shape import Shape
from singe.nn._functions.padding import Sides, _pad_constant, _pad_from_edges
from singe.record.onnx._export.rules.registry import rewrites, writes
from singe.record.onnx._export.sizes import Dim, is_same, is_static

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

_END = 2**63 - 1
_PAD_MODES = {"reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@writes(Clone, Transfer)
def _same(graph: Graph, op: Any, x: Tensor) -> str:
    return graph.name(x)


@writes(Full)
def _full(graph: Graph, op: Full, number: Tensor) -> str:
    value = graph.cast(number, op.spec.dtype)
    return graph.add("Expand", value, graph.sizes(op.spec.shape)) if op.spec.shape else value


@writes(Arange)
def _arange(graph: Graph, op: Arange) -> str:
    numbers = graph.add("Range", *map(graph.scalar, (0, op.spec.numel, 1)))
    return graph.converted(numbers, dtypes.int64, op.spec.dtype)


@writes(Uniform)
def _uniform(graph: Graph, op: Uniform, seed: Tensor, draw: Tensor) -> str:
    like = graph.add("Expand", graph.scalar(0, op.spec.dtype), graph.sizes(op.spec.shape))
    return graph.add("RandomUniformLike", like)


def reshaped(graph: Graph, x: Tensor | str, old: Shape, new: Shape) -> str:
    """The new shape is a constant if it can be, which runtimes optimize best."""
    if len(old) == len(new) and all(map(is_same, old, new)):
        return graph.name(x)
    dynamic = [axis for axis, size in enumerate(new) if isinstance(size, Dim)]
    if not any(is_same(size, 0) for size in new):
        if all(axis < len(old) and old[axis] is new[axis] for axis in dynamic):
            kept = [0 if axis in dynamic else size for axis, size in enumerate(new)]
            return graph.add("Reshape", x, graph.sizes(kept))
        if len(dynamic) == 1:
            return graph.add("Reshape", x, graph.sizes(replaced(new, dynamic[0], -1)))
    return graph.add("Reshape", x, graph.sizes(new), allowzero=1)


@writes(Reshape)
def _reshape(graph: Graph, op: Reshape, x: Tensor) -> str:
    return reshaped(graph, x, x.shape, op.shape)


@writes(Permute)
def _permute(graph: Graph, op: Permute, x: Tensor) -> str:
    is_moved = list(op.order) != sorted(op.order)
    return graph.add("Transpose", x, perm=op.order) if is_moved else graph.name(x)


def expanded(graph: Graph, x: Tensor, shape: Shape) -> str:
    if x.ndim == len(shape) and all(map(is_same, x.shape, shape)):
        return graph.name(x)
    return graph.add("Expand", x, graph.sizes(shape))


@writes(Expand)
def _expand(graph: Graph, op: Expand, x: Tensor) -> str:
    return expanded(graph, x, op.shape)


@writes(Cat)
def _cat(graph: Graph, op: Cat, *parts: Tensor) -> str:
    return graph.add("Concat", *parts, axis=op.axis) if parts[1:] else graph.name(parts[0])


def _cut_axes(region: Slice, shape: Shape) -> list[int]:
    whole = Slice.corner(shape).spans
    return [n for n, span in enumerate(region.spans) if not all(map(is_same, span, whole[n]))]


@writes(Slice)
def _slice(graph: Graph, op: Slice, x: Tensor) -> str:
    if not (axes := _cut_axes(op, x.shape)):
        return graph.name(x)
    starts, ends = zip(*(_bounds(op.spans[axis], x.shape[axis]) for axis in axes))
    steps = [op.spans[axis].step for axis in axes]
    return graph.add("Slice", x, *map(graph.sizes, (starts, ends, axes, steps)))


def _bounds(span: Span, size: int) -> tuple[int, int]:
    """As constants, where those can count from the end of a dynamic axis."""
    if is_static(span.step) and span.step < 0:
        start = abs(span.start)  # an empty span may start at -1
        return start, start + span.size * span.step - size  # from the end, since it may be -1
    start, stop = span.start, span.stop
    if isinstance(start, Dim) and is_static(start - size) and start - size < 0:
        start -= size
    if isinstance(stop, Dim) and is_static(stop - size):
        stop = stop - size if stop - size < 0 else _END
    return start, stop


@rewrites(Paste)
def _paste(op: Paste, background: Tensor, part: Tensor) -> Tensor:
    """One axis at a time."""
    if not (axes := _cut_axes(op.region, background.shape)):
        return part.clone()
    axis, span = axes[0], op.region.spans[axes[0]]

    def along(span: Span) -> Tensor:
        return apply(Slice.along(background.shape, axis, span), background)

    if axes[1:]:
        rest = Slice(replaced(op.region.spans, axis, Span(0, span.size)))
        part = apply(Paste(rest), along(span), part)
    if not is_same(span.step, 1):
        places = _laid_along(counting(span.size, part.device) * span.step + span.start, axis, part)
        return scatter(background, places, part, axis)
    sides = (Span(0, span.start), Span(span.stop, background.shape[axis] - span.stop))
    before, after = ([] if is_same(side.size, 0) else [along(side)] for side in sides)
    return apply(Cat(axis), *before, part, *after)


def _laid_along(vector: Tensor, axis: int, like: Tensor) -> Tensor:
    return apply(Reshape(replaced((1,) * like.ndim, axis, vector.numel())), vector)


def _window_places(windows: Windows, count: int, like: Tensor) -> Tensor:
    """(count, size)."""
    starts = counting(count, like.device).unsqueeze(1) * windows.step
    return starts + counting(windows.size, like.device) * windows.dilation


@rewrites(Windows)
def _windows(op: Windows, x: Tensor) -> Tensor:
    places = _window_places(op, op.infer(x._spec).shape[op.axis], x)
    taken = apply(Gather(op.axis), x, _laid_along(places, op.axis, x))
    return taken.unflatten(op.axis, places.shape).movedim(op.axis + 1, -1)


@rewrites(OverlapAdd)
def _overlap_add(op: OverlapAdd, x: Tensor) -> Tensor:
    axis = op.windows.axis
    taps = x.movedim(-1, axis + 1).flatten(axis, axis + 1)
    places = _window_places(op.windows, x.shape[axis], x).flatten()
    return x.new_zeros(op.infer(x._spec).shape).index_add(axis, places, taps)


@rewrites(Diagonal)
def _diagonal(op: Diagonal, x: Tensor) -> Tensor:
    return x.flatten(-2).index_select(-1, counting(x.shape[-1], x.device) * (x.shape[-1] + 1))


@rewrites(Strided, Overlapping)
def _strided(op: Strided, x: Tensor) -> Tensor:
    places = singe.full((), op.layout.offset, device=x.device)
    for size, stride in zip(op.shape, op.layout.strides):
        places = places.unsqueeze(-1) + counting(size, x.device) * stride
    return x.take(places)


def _pads(graph: Graph, sides: Sides) -> str:
    return graph.sizes([side[end] for end in (0, 1) for side in sides])


@writes(_pad_constant)
def _constant_padding(graph: Graph, x: Tensor, value: Tensor | None, *, sides: Sides) -> Any:
    is_supported = x.is_floating_point() or x.dtype.itemsize >= 4
    return graph.add("Pad", x, _pads(graph, sides), value) if is_supported else NotImplemented


@writes(_pad_from_edges)
def _edge_padding(graph: Graph, x: Tensor, *, sides: Sides, mode: str) -> Any:
    crops = any(amount < 0 for side in sides for amount in side if is_static(amount))
    if crops or not x.is_floating_point() or (mode == "circular" and graph.opset < 19):
        return NotImplemented
    return graph.add("Pad", x, _pads(graph, sides), mode=_PAD_MODES[mode])
