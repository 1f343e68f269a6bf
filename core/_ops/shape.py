"""Views: the same elements, or some of them, in another shape or order."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol, overload

import numpy as np

from singe._engine import aliasing
from singe._engine.dispatch import apply
from singe._engine.op import Call, checked
from singe._ops.arguments import (
    Dims,
    Integers,
    as_axes,
    as_axis,
    as_shape,
    as_size,
    existing_axis,
    names_no_axis,
    numpy_keywords,
)
from singe._ops.memory import contiguous, is_plain, pytorch_layout
from singe._ops.reinterpret import reinterpret
from singe._primitives import base
from singe._primitives.base import replaced
from singe._primitives.reduce import SUM, Reduce
from singe._primitives.slices import Slice
from singe._primitives.views import Diagonal, Expand, Permute, Reshape
from singe._primitives.windows import Windows
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError, SparseError
from singe._types.layout import Span
from singe._types.shape import Shape, Size
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_shapes", "broadcast_tensors",
    "broadcast_to", "diagonal", "flatten", "moveaxis", "movedim", "narrow", "permute", "ravel",
    "reshape", "select", "squeeze", "swapaxes", "swapdims", "t", "transpose", "unflatten",
    "unsqueeze",
]  # fmt: skip

_DTYPES = Dtype, np.dtype  # a union would be built anew in each call of `view`


def _completed(x: Spec, shape: Shape, numel: int) -> Shape:
    """`shape`, with its -1 replaced so that it holds `numel` elements."""
    if -1 not in shape:
        return shape
    known = -math.prod(shape)
    if shape.count(-1) > 1 or known <= 0 or numel % known:
        raise ShapeError(f"no size for -1 makes {shape} fit").naming("reshape", x)
    return replaced(shape, shape.index(-1), numel // known)


# Views are most of a model's ops, so the common ones remember the call that their arguments gave.


@functools.lru_cache(maxsize=4096)
def _reshaping(x: Spec, shape: Shape) -> Call:
    return checked(Reshape(_completed(x, shape, x.numel)), x)


@functools.lru_cache(maxsize=4096)
def _flattened(x: Spec, first: int, last: int) -> Shape:
    return (*x.shape[:first], math.prod(x.shape[first : last + 1]), *x.shape[last + 1 :])


@functools.lru_cache(maxsize=4096)
def _unflattening(x: Spec, axis: int, sizes: Shape) -> Call:
    parts = _completed(x, sizes, x.shape[axis])
    return checked(Reshape((*x.shape[:axis], *parts, *x.shape[axis + 1 :])), x)


@functools.lru_cache(maxsize=4096)
def _unsqueezing(x: Spec, axis: int) -> Call:
    return checked(Reshape((*x.shape[:axis], 1, *x.shape[axis:])), x)


@functools.lru_cache(maxsize=4096)
def _permuting(x: Spec, dims: Shape) -> Call:
    return checked(Permute(tuple(as_axis(dim, len(x.shape)) for dim in dims)), x)


@functools.lru_cache(maxsize=4096)
def _transposing(x: Spec, first: int, second: int) -> Call:
    order = ({first: second, second: first}.get(axis, axis) for axis in range(len(x.shape)))
    return checked(Permute(tuple(order)), x)


@functools.lru_cache(maxsize=4096)
def _expanding(x: Spec, shape: Shape) -> Call:
    old = (-1,) * (len(shape) - len(x.shape)) + x.shape
    return checked(Expand(tuple(kept if new == -1 else new for new, kept in zip(shape, old))), x)


def view(
    input: Tensor,
    *shape: Integers | Dtype,
    size: Sequence[int] | None = None,
    dtype: Dtype | None = None,
) -> Tensor:
    """The same elements in another shape, in which one size may be -1. Writes are shared.

    With a dtype, the same bytes as that. The last axis changes to hold them.
    """
    if not shape:
        shape = (dtype or size or (),)
    if isinstance(shape[0], _DTYPES):
        return input if input.dtype == shape[0] else reinterpret(input, Dtype(shape[0]))
    return aliasing.view_by(_reshaping(input._value.spec, as_shape(shape)), input)


def reshape(input: Tensor, *sizes: Integers, shape: Sequence[int] | None = None) -> Tensor:
    """Like `view`, but a copy where PyTorch would make one, as after a transpose."""
    return _reshaped(input, as_shape(sizes if shape is None else shape))


def _reshaped(input: Tensor, shape: Shape) -> Tensor:
    call = _reshaping(input._value.spec, shape)
    if not is_plain(input) and pytorch_layout(input, call) is None:
        return apply(call.op, input)
    return aliasing.view_by(call, input)


def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge the axes from `start_dim` to `end_dim`."""
    spec = input._value.spec
    axes = as_axis(start_dim, len(spec.shape)), as_axis(end_dim, len(spec.shape))
    if axes[0] > axes[1]:
        raise ValueError(f"flatten's start_dim {start_dim} comes after its end_dim {end_dim}")
    return _reshaped(input, _flattened(spec, *axes))


def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """Split one axis into several."""
    spec = input._value.spec
    return aliasing.view_by(
        _unflattening(spec, as_axis(dim, len(spec.shape)), as_shape(sizes)), input
    )


@numpy_keywords
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """Insert an axis of size 1."""
    spec = input._value.spec
    return aliasing.view_by(_unsqueezing(spec, as_axis(dim, len(spec.shape) + 1)), input)


@numpy_keywords
def squeeze(input: Tensor, dim: Dims = None, *more: int) -> Tensor:
    """Remove the axes of size 1 among `dim`, or all of them."""
    dim = as_shape((dim, *more)) if more else dim
    axes = () if names_no_axis(dim) else as_axes(dim, input.ndim)
    kept = (size for axis, size in enumerate(input.shape) if size != 1 or axis not in axes)
    return aliasing.view(Reshape(tuple(kept)), input)


def permute(input: Tensor, *order: Integers, dims: Sequence[int] | None = None) -> Tensor:
    """Reorder the axes."""
    dims = as_shape(order if dims is None else dims)
    return aliasing.view_by(_permuting(input._value.spec, dims), input)


def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """Swap two axes."""
    try:
        spec = input._value.spec
    except SparseError:
        return input.transpose(dim0, dim1)
    first, second = as_axis(dim0, len(spec.shape)), as_axis(dim1, len(spec.shape))
    return aliasing.view_by(_transposing(spec, first, second), input)


def t(input: Tensor) -> Tensor:
    """The transpose of a matrix."""
    if input.ndim > 2:
        raise ShapeError("it takes at most 2 axes; use transpose or mT").naming("t", input)
    return transpose(input, 0, -1)


def expand(input: Tensor, *sizes: Integers, size: Sequence[int] | None = None) -> Tensor:
    """Broadcast to a shape, in which -1 keeps a size."""
    shape = as_shape(sizes if size is None else size)
    return aliasing.view_by(_expanding(input._value.spec, shape), input)


def sum_to_size(input: Tensor, *sizes: Integers) -> Tensor:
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
    axis = existing_axis("narrow", input, dim)
    size = input.shape[axis]
    first, count = as_size(start), as_size(length)
    first += size if first < 0 else 0
    if not 0 <= first <= first + count <= size:
        raise IndexError(f"{length} positions from {start} don't fit an axis of size {size}")
    return aliasing.view(Slice.along(input.shape, axis, Span(first, count)), input)


def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view of one position along an axis, without that axis."""
    return input[(slice(None),) * existing_axis("select", input, dim) + (as_size(index),)]


def unfold(input: Tensor, dimension: int, size: int, step: int) -> Tensor:
    """Sliding windows along an axis, each laid along a new last axis."""
    windows = Windows(as_axis(dimension, input.ndim), size, step)
    return aliasing.view(windows, input) if input.ndim else unfold(input.view(1), 0, size, step)[0]


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """The view of a diagonal of two axes, as a new last axis."""
    if len(as_axes((dim1, dim2), input.ndim)) != 2:
        raise ShapeError("it needs at least 2 axes").naming("diagonal", input)
    matrices = movedim(input, (dim1, dim2), (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    size = min(matrices.shape[-2:])
    return aliasing.view(Diagonal(), matrices[..., :size, :size])


def movedim(input: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """Move some axes to new places. The others keep their order."""
    old, new = ([as_axis(dim, input.ndim) for dim in as_shape([x])] for x in (source, destination))
    if not len(old) == len(new) == len(set(old)) == len(set(new)):
        reason = f"{source} and {destination} must pair up different axes"
        raise ShapeError(reason).naming("movedim", input)
    moved, others = dict(zip(new, old)), (axis for axis in range(input.ndim) if axis not in old)
    return permute(input, [moved[a] if a in moved else next(others) for a in range(input.ndim)])


def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    return flatten(contiguous(input))


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """`view`, in the shape of `other`."""
    return view(input, other.shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """`reshape`, to the shape of `other`."""
    return reshape(input, other.shape)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """`expand`, to the shape of `other`."""
    return expand(input, other.shape)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape that these broadcast to."""
    sizes = [as_shape([shape]) for shape in shapes]
    if any(size < 0 for shape in sizes for size in shape):
        raise ShapeError("a size can't be negative").naming("broadcast", *shapes)
    return common_shape(*sizes)


def common_shape(*shapes: Shape) -> Size:
    """`broadcast_shapes`, for the shapes of tensors."""
    try:
        return Size(base.broadcast_shapes(*shapes))
    except ShapeError as error:
        raise error.naming("broadcast", *shapes) from None


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """Views of the tensors, expanded to one shape."""
    shape = common_shape(*(each.shape for each in tensors))
    return tuple(expand(each, shape) for each in tensors)


class _AtLeast(Protocol):
    @overload
    def __call__(self, tensor: Tensor, /) -> Tensor: ...
    @overload
    def __call__(self, tensors: Sequence[Tensor], /) -> tuple[Tensor, ...]: ...
    @overload
    def __call__(self, first: Tensor, second: Tensor, /, *more: Tensor) -> tuple[Tensor, ...]: ...


def _at_least(padded: Callable[[Shape], Shape], rank: int) -> _AtLeast:
    def function(*tensors: Any) -> Any:
        if len(tensors) == 1 and not isinstance(tensors[0], Sequence):
            (x,) = tensors
            return x if x.ndim >= rank else view(x, padded(x.shape))
        return tuple(map(function, tensors[0] if len(tensors) == 1 else tensors))

    function.__name__ = function.__qualname__ = f"atleast_{rank}d"
    function.__doc__ = f"Each tensor, with axes of size 1 added if it has fewer than {rank}."
    return function


atleast_1d = _at_least(lambda shape: (1,), 1)
atleast_2d = _at_least(lambda shape: (1, 1, *shape)[-2:], 2)
atleast_3d = _at_least(lambda shape: (1, 1, *shape, 1)[-3:], 3)
broadcast_to = expand
moveaxis = movedim
swapaxes = swapdims = transpose
