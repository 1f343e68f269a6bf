"""Sums, extremes and their relatives."""

from __future__ import annotations

import builtins
import math
from typing import TYPE_CHECKING, Any, NamedTuple, overload

from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._engine.handle import Handle
from singe._ops.arguments import Dims, as_axes, as_axis, names_no_axis, numpy_keywords
from singe._ops.creation import arange
from singe._ops.pointwise import maximum, minimum, where
from singe._ops.precision import accumulating, floats
from singe._primitives.reduce import MAX, MIN, PROD, SUM, Combiner, Reduce
from singe._primitives.views import Reshape
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "prod", "std", "sum",
    "var",
]  # fmt: skip


class ValuesAndIndices(NamedTuple):
    values: Tensor
    indices: Tensor


def _reduced(combiner: Combiner, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    axes = as_axes(dim, x.ndim)
    return without_axes(apply(Reduce(combiner, axes), x), () if keepdim else axes)


def without_axes(x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """Like `squeeze`, but the result is no view, which spares the bookkeeping."""
    shape = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return apply(Reshape(shape), x) if axes else x


def positions(x: Tensor, axis: int) -> Tensor:
    """0, 1, 2, ... along `axis`, shaped to broadcast with `x`."""
    size = x.shape[axis]
    return arange(size, device=x.device).view(size, *[1] * (x.ndim - axis - 1))


@numpy_keywords
def sum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Dtype | None = None
) -> Tensor:
    """The sum. Integers and bools add up in int64."""
    return _reduced(SUM, accumulating(input, dtype), dim, keepdim)


@numpy_keywords
def prod(
    input: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Dtype | None = None
) -> Tensor:
    """The product. Integers and bools multiply in int64."""
    return _reduced(PROD, accumulating(widened(input), dtype), dim, keepdim)


@numpy_keywords
def amax(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The largest value. Ties share the gradient."""
    return _reduced(MAX, input, dim, keepdim)


@numpy_keywords
def amin(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """The smallest value. Ties share the gradient."""
    return _reduced(MIN, input, dim, keepdim)


@numpy_keywords
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether some element is true."""
    return _truth(MAX, input, dim, keepdim)


@numpy_keywords
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    """Whether every element is true."""
    return _truth(MIN, input, dim, keepdim)


def _truth(combiner: Combiner, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    """As in PyTorch, uint8 stays uint8, and unlike in a sum, dim=() reduces nothing."""
    truths = x.bool()
    result = truths.clone() if names_no_axis(dim) else _reduced(combiner, truths, dim, keepdim)
    return result.to(x.dtype) if x.dtype == dtypes.uint8 else result


@numpy_keywords
def mean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, dtype: Dtype | None = None
) -> Tensor:
    """The arithmetic mean."""
    return _mean(floats("mean", input, dtype), axes=as_axes(dim, input.ndim), keepdim=keepdim)


@composite
def _mean(x: Tensor, *, axes: tuple[int, ...], keepdim: bool) -> Tensor:
    total = _reduced(SUM, x.to(dtypes.wide(x.dtype)), axes, keepdim)
    return (total / math.prod(x.shape[axis] for axis in axes)).to(x.dtype)


@numpy_keywords
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The variance, divided by n - correction; the correction is 1 unless `unbiased` is false."""
    if isinstance(dim, bool):  # var(x, False)
        unbiased, dim = dim, None
    axes = as_axes(dim, input.ndim)
    correction = unbiased if correction is None else correction
    return _var(floats("var", input), axes=axes, keepdim=keepdim, correction=correction)


@composite
def _var(x: Tensor, *, axes: tuple[int, ...], keepdim: bool, correction: float) -> Tensor:
    degrees = builtins.max(math.prod(x.shape[axis] for axis in axes) - correction, 0)
    wide = x.to(dtypes.wide(x.dtype))
    deviations = wide - wide.mean(axes, keepdim=True)
    squares = (deviations * deviations.conj()).real
    return (squares.sum(axes, keepdim) / degrees).to(x.real.dtype)


@numpy_keywords
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    """The square root of `var`. Where it is 0, so is its gradient."""
    wide = floats("std", input).to(dtypes.wide(input.dtype))  # the variance could overflow
    result = root(var(wide, dim, unbiased, keepdim, correction=correction))
    return result if input.is_complex() else result.to(input.dtype)


def root(x: Tensor) -> Tensor:
    """The square root, with a gradient of 0 rather than infinity at 0."""
    return where(x == 0, 0, where(x == 0, 1, x).sqrt())


@composite
def _extreme(x: Tensor, *, combiner: Combiner, axis: int) -> tuple[Tensor, Tensor]:
    """The extreme values along an axis, and the first place of each. NaN beats all."""
    values = apply(Reduce(combiner, (axis,)), x)
    numbers = positions(x, axis).to(dtypes.index_dtype(x.shape[axis]))
    places = where((x == values) | x.isnan(), numbers, x.shape[axis])
    return values, places.amin(axis, keepdim=True).long()


@_extreme.gradient
def _(grad: Tensor, x: Tensor, *, combiner: Combiner, axis: int) -> tuple[Tensor]:
    _, indices = _extreme(x.detach(), combiner=combiner, axis=axis)
    return (where(positions(x, axis) == indices, grad, 0),)


def nonempty_axis(name: str, x: Tensor, dim: int) -> int:
    """`as_axis`, for an op that picks one of the elements along it."""
    axis = as_axis(dim, x.ndim)
    if x.ndim and x.shape[axis] == 0:
        raise ShapeError("it has no value over an empty axis").naming(name, x)
    return axis


def _extreme_along(combiner: Combiner, x: Tensor, dim: int, keepdim: bool) -> ValuesAndIndices:
    axis = as_axis(dim, x.ndim)
    results = _extreme(x if x.ndim else x.view(1), combiner=combiner, axis=axis)
    dropped = () if keepdim and x.ndim else (axis,)
    return ValuesAndIndices(*(without_axes(result, dropped) for result in results))


def _place_of(combiner: Combiner, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    if dim is None:
        place = _place_of(combiner, x.flatten(), 0, False)
        return place.view([1] * x.ndim) if keepdim else place
    axis = nonempty_axis(f"arg{combiner.name}", x, dim)
    return _extreme_along(combiner, x.detach(), axis, keepdim).indices


@numpy_keywords
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the largest value; with no `dim`, in the flattened tensor."""
    return _place_of(MAX, input, dim, keepdim)


@numpy_keywords
def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    """The first index of the smallest value; with no `dim`, in the flattened tensor."""
    return _place_of(MIN, input, dim, keepdim)


@overload
def max(input: Tensor, dim: None = None, keepdim: bool = False) -> Tensor: ...
@overload
def max(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def max(input: Tensor, other: Tensor, /) -> Tensor: ...
@overload
def max(input: Tensor, *, other: Tensor) -> Tensor: ...
@numpy_keywords
def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The largest value; along a `dim`, (values, indices); with another tensor, `maximum`."""
    if other is not None or isinstance(dim, Handle):
        return maximum(input, dim if other is None else other)
    return amax(input, None, keepdim) if dim is None else _extreme_along(MAX, input, dim, keepdim)


@overload
def min(input: Tensor, dim: None = None, keepdim: bool = False) -> Tensor: ...
@overload
def min(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@overload
def min(input: Tensor, other: Tensor, /) -> Tensor: ...
@overload
def min(input: Tensor, *, other: Tensor) -> Tensor: ...
@numpy_keywords
def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None) -> Any:
    """The smallest value; along a `dim`, (values, indices); with another tensor, `minimum`."""
    if other is not None or isinstance(dim, Handle):
        return minimum(input, dim if other is None else other)
    return amin(input, None, keepdim) if dim is None else _extreme_along(MIN, input, dim, keepdim)
