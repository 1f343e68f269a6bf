"""Views, and tensors joined from others."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from singe._engine import aliasing, dtypes
from singe._engine.dispatch import apply
from singe._engine.errors import ShapeError
from singe._engine.op import Call, checked
from singe._engine.strides import Layout, row_major
from singe._engine.value import Shape
from singe._ops.arguments import Dims, as_axes, as_axis, as_shape
from singe._primitives.assembly import Cat
from singe._primitives.base import replaced
from singe._primitives.reduce import SUM, Reduce
from singe._primitives.views import Expand, Permute, Reshape, Slice, restrided

if TYPE_CHECKING:
    from singe import Tensor

__all__ = [
    "cat", "flatten", "narrow", "permute", "reshape", "squeeze", "stack", "t", "transpose",
    "unflatten", "unsqueeze",
]  # fmt: skip


@functools.lru_cache(maxsize=4096)
def _pytorch_layout(cuts: tuple[Call, ...]) -> Layout | None:
    """The strides that PyTorch would give a view, which decide where it copies instead."""
    layout: Layout | None = row_major(cuts[0].inputs[0].shape)
    for cut in cuts:
        layout = layout and restrided(cut, layout) if cut.op.is_view else row_major(cut.output.shape)
    return layout


def is_contiguous(input: Tensor, memory_format: Any = None) -> bool:
    """Whether this is no view, or one whose elements follow each other in row-major order."""
    if input._alias is None or not input._alias.cuts:
        return True
    layout = _pytorch_layout(input._alias.cuts)
    return layout is not None and layout.strides == row_major(input.shape).strides


def contiguous(input: Tensor, memory_format: Any = None) -> Tensor:
    """`self` if it is contiguous, and otherwise a copy. It is never needed for speed."""
    return input if is_contiguous(input) else input.clone()


def _completed(input: Tensor, shape: Shape, numel: int) -> Shape:
    """`shape`, with its -1 replaced so that it holds `numel` elements."""
    if -1 not in shape:
        return shape
    known = -math.prod(shape)
    if shape.count(-1) > 1 or known <= 0 or numel % known:
        raise ShapeError(f"no size for -1 makes {shape} fit").naming("reshape", input)
    return replaced(shape, shape.index(-1), numel // known)


def view(input: Tensor, *shape: Any) -> Tensor:
    """The same elements in another shape, in which one size may be -1. Writes are shared."""
    return aliasing.view(Reshape(_completed(input, as_shape(shape), input.numel())), input)


def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """Like `view`, but a copy where PyTorch would make one, as after a transpose."""
    op = Reshape(_completed(input, as_shape(sizes if shape is None else shape), input.numel()))
    cuts = input._alias.cuts if input._alias else ()
    if cuts and _pytorch_layout((*cuts, checked(op, input._spec))) is None:
        return apply(op, input)
    return aliasing.view(op, input)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`."""
    shape = input.shape
    start, end = as_axis(start_dim, len(shape)), as_axis(end_dim, len(shape)) + 1
    if start >= end:
        raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}")
    return reshape(input, (*shape[:start], math.prod(shape[start:end]), *shape[end:]))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one axis into several."""
    shape, axis = input.shape, as_axis(dim, input.ndim)
    parts = _completed(input, as_shape(sizes), shape[axis])
    return view(input, (*shape[:axis], *parts, *shape[axis + 1 :]))


def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert an axis of size 1."""
    shape, axis = input.shape, as_axis(dim, input.ndim + 1)
    return aliasing.view(Reshape((*shape[:axis], 1, *shape[axis:])), input)


def squeeze(input: Tensor, dim: Dims = None) -> Tensor:
    """Remove the axes of size 1 among `dim`, or all of them."""
    axes = as_axes(dim, input.ndim)
    kept = (size for axis, size in enumerate(input.shape) if size != 1 or axis not in axes)
    return aliasing.view(Reshape(tuple(kept)), input)


def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the axes."""
    axes = (as_axis(dim, input.ndim) for dim in (as_shape(order) if dims is None else dims))
    return aliasing.view(Permute(tuple(axes)), input)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two axes."""
    first, second = as_axis(dim0, input.ndim), as_axis(dim1, input.ndim)
    order = ({first: second, second: first}.get(axis, axis) for axis in range(input.ndim))
    return aliasing.view(Permute(tuple(order)), input)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise ShapeError("it takes at most 2 axes; use transpose or mT").naming("t", input)
    return transpose(input, 0, -1)


def expand(input: Tensor, *sizes: Any) -> Tensor:
    """Broadcast to a shape, in which -1 keeps a size."""
    shape = as_shape(sizes)
    old = (-1,) * (len(shape) - input.ndim) + input.shape
    return aliasing.view(Expand(tuple(o if n == -1 else n for n, o in zip(shape, old))), input)


def sum_to_size(input: Tensor, *sizes: Any) -> Tensor:
    """Undo broadcasting from a shape, by summing."""
    shape = as_shape(sizes)
    if shape == input.shape:
        return input
    checked(Expand(input.shape), input._spec.like(shape))
    padded = (1,) * (input.ndim - len(shape)) + shape
    axes = tuple(axis for axis, size in enumerate(padded) if size != input.shape[axis])
    return apply(Reshape(shape), apply(Reduce(SUM, axes), input))


def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` positions from `start` along one axis."""
    axis = as_axis(dim, input.ndim)
    size, first, count = input.shape[axis], *as_shape([start, length])
    first += size if first < 0 else 0
    if not 0 <= first <= first + count <= size:
        raise IndexError(f"{length} positions from {start} don't fit an axis of size {size}")
    return aliasing.view(Slice.along(input.shape, axis, range(first, first + count)), input)


def cat(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along an existing axis."""
    if len(tensors) == 0:
        raise ValueError("cat needs at least one tensor")
    dtype = functools.reduce(dtypes.promote_types, (each.dtype for each in tensors))
    parts = [each for each in tensors if each.shape != (0,)] or tensors  # as in PyTorch
    if parts[0].ndim == 0:
        raise ShapeError("0-d tensors have no axis to join; use stack").naming("cat", parts[0])
    return apply(Cat(as_axis(dim, parts[0].ndim)), *(each.to(dtype) for each in parts))


def stack(tensors: Sequence[Tensor], dim: int = 0) -> Tensor:
    """Join along a new axis."""
    for each in tensors:
        if each.shape != tensors[0].shape:
            raise ShapeError("the shapes must be equal").naming("stack", tensors[0], each)
    return cat([unsqueeze(each, dim) for each in tensors], dim)
