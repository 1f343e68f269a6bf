"""Gathers and scatters. An index out of range raises."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from singe._engine import aliasing
from singe._engine.dispatch import apply
from singe._engine.exporting import replaceable
from singe._engine.handle import Handle
from singe._ops.arguments import as_axis, numpy_keywords
from singe._ops.creation import full_like, ones_like
from singe._ops.pointwise import scaled, where
from singe._ops.shape import atleast_1d, broadcast_tensors
from singe._primitives import indexed
from singe._primitives.base import replaced
from singe._primitives.indexed import Gather
from singe._primitives.reduce import MAX, MIN, PROD, SUM, Combiner
from singe._primitives.slices import Paste, Slice
from singe._types import dtypes
from singe._types.errors import DtypeError, OperandError, ShapeError
from singe._types.spec import Number

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "gather", "index_add", "index_copy", "index_fill", "index_reduce", "index_select",
    "masked_scatter", "masked_select", "scatter", "scatter_add", "scatter_reduce", "take",
    "take_along_dim",
]  # fmt: skip

_REDUCTIONS = {"sum": SUM, "prod": PROD, "mean": SUM, "amax": MAX, "amin": MIN}


def _reach(name: str, x: Tensor, axis: int, index: Tensor) -> Slice:
    """The corner of `x` that `index` can reach: all of `axis`, and the start of the others."""
    corner = replaced(index.shape, axis, x.shape[axis])
    if index.ndim != x.ndim or any(want > have for want, have in zip(corner, x.shape)):
        reason = f"the index must have the same rank, and be no larger except along dim {axis}"
        raise ShapeError(reason).naming(name, x, index)
    return Slice.corner(corner)


def _cut(region: Slice, x: Tensor) -> Tensor:
    return x if region.shape == x.shape else apply(region, x)


@numpy_keywords
def gather(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """out[i, j] = input[index[i, j], j] for dim 0. The result has the shape of `index`."""
    if input.ndim == 0 or index.ndim == 0:
        return gather(atleast_1d(input), dim, atleast_1d(index)).view(index.shape)
    axis = as_axis(dim, input.ndim)
    return apply(Gather(axis), _cut(_reach("gather", input, axis, index), input), index)


@numpy_keywords
def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None) -> Tensor:
    """Like `gather`, but the other axes broadcast. With no `dim`, both are flattened."""
    if dim is None:
        return take(input, indices.flatten())
    return apply(Gather(as_axis(dim, input.ndim), True), input, indices)


def take(input: Tensor, index: Tensor) -> Tensor:
    """The elements at positions in the flattened tensor."""
    return apply(Gather(0, True), input.flatten(), index.flatten()).view(index.shape)


def _along(name: str, x: Tensor, axis: int, index: Tensor) -> Tensor:
    """A 1-d index, laid along one axis of `x`."""
    if index.ndim > 1:
        raise ShapeError("the index must be 1-d").naming(name, x, index)
    return index.view(replaced((1,) * x.ndim, axis, index.numel()))


@numpy_keywords
def index_select(input: Tensor, dim: int, index: Tensor) -> Tensor:
    """The slices along `dim` that a 1-d index names."""
    if input.ndim == 0:
        return index_select(input.view(1), dim, index).view(())
    axis = as_axis(dim, input.ndim)
    return apply(Gather(axis), input, _along("index_select", input, axis, index))


class Scattering(NamedTuple):
    """The operands of the scatter that all the others come down to. `base` is a view."""

    base: Tensor
    index: Tensor  # type: ignore[assignment]
    source: Tensor
    axis: int


def by_element(
    name: str, x: Tensor, dim: int, index: Tensor, src: Tensor | Number
) -> Scattering | None:
    """For an index that places each element. None if it is empty."""
    base, index = atleast_1d(x), atleast_1d(index)
    axis = as_axis(dim, base.ndim)
    source = atleast_1d(src) if isinstance(src, Handle) else x.new_full(index.shape, src)
    if index.numel() == 0:
        return None
    if source.ndim != index.ndim or any(a > b for a, b in zip(index.shape, source.shape)):
        reason = "the index must have the rank of the source, and be no larger"
        raise ShapeError(reason).naming(name, x, index, source)
    region = _reach(name, base, axis, index)
    base = base if region.shape == base.shape else aliasing.view(region, base)
    return Scattering(base, index, _cut(Slice.corner(index.shape), source), axis)


def by_slice(name: str, x: Tensor, dim: int, index: Tensor, src: Tensor) -> Scattering:
    """For a 1-d index, which places whole slices."""
    base, source = atleast_1d(x), atleast_1d(src)
    axis = as_axis(dim, base.ndim)
    if source.shape != (expected := replaced(base.shape, axis, index.numel())):
        raise ShapeError(f"the source must have the shape {expected}").naming(name, x, index, src)
    return Scattering(base, _along(name, base, axis, index), source, axis)


def _merged(scattering: Scattering, reduce: str | None, include_self: bool) -> Tensor:
    """With no `reduce`, it overwrites."""
    base, index, source, axis = scattering
    if reduce is None:
        return indexed.scatter(base, index, source, axis)
    if reduce not in _REDUCTIONS:
        raise ValueError(f"reduce is one of {', '.join(_REDUCTIONS)}, not {reduce!r}")
    combiner = _REDUCTIONS[reduce]
    is_16_bit = base.dtype in dtypes.HALVES and source.dtype == base.dtype
    if reduce == "mean" and is_16_bit:  # the sum may overflow
        wide = Scattering(base.float(), index, source.float(), axis)
        return _merged(wide, reduce, include_self).to(base)

    def merge(into: Tensor, values: Tensor, combiner: Combiner) -> Tensor:
        if not include_self:
            neutral = full_like(values, combiner.identity(values.dtype))
            into = indexed.scatter(into, index, neutral, axis)
        return indexed.scatter(into, index, values, axis, combiner)

    result = merge(base, source, combiner)
    if reduce != "mean":
        return result
    counts = merge(ones_like(base, dtype=dtypes.int32), ones_like(source, dtype=dtypes.int32), SUM)
    return result / counts if dtypes.is_differentiable(base.dtype) else (result // counts).to(base)


def _scattered(
    name: str, x: Tensor, dim: int, index: Tensor, src: Any, reduce: str | None, include_self: bool
) -> Tensor:
    scattering = by_element(name, x, dim, index, src)
    if scattering is None:
        return x.clone()
    result = _merged(scattering, reduce, include_self)
    if x.ndim == 0:
        return result.view(())
    return (
        result if result.shape == x.shape else apply(Paste(Slice.corner(result.shape)), x, result)
    )


def scatter(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor | Number | None = None,
    *,
    value: Number | None = None,
    reduce: str | None = None,
) -> Tensor:
    """A copy with out[index[i, j], j] = src[i, j] for dim 0. `src` may be a number."""
    source, reduce = scatter_options(src, value, reduce)
    return _scattered("scatter", input, dim, index, source, reduce, True)


def scatter_options(
    src: Tensor | Number | None, value: Number | None, reduce: str | None
) -> tuple[Tensor | Number, str | None]:
    """The source, and the reduction under the name that `scatter_reduce` has for it."""
    source = value if src is None else src
    if source is None or (src is not None and value is not None):
        raise TypeError("scatter takes one of src and value")
    if reduce not in (None, "add", "multiply"):
        raise ValueError(f"reduce is None, 'add' or 'multiply', not {reduce!r}")
    return source, reduce and {"add": "sum", "multiply": "prod"}[reduce]


def scatter_add(input: Tensor, dim: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy with out[index[i, j], j] += src[i, j] for dim 0."""
    return _scattered("scatter_add", input, dim, index, src, "sum", True)


def scatter_reduce(
    input: Tensor, dim: int, index: Tensor, src: Tensor, reduce: str, *, include_self: bool = True
) -> Tensor:
    """Like `scatter_add`, merging by "sum", "prod", "mean", "amax" or "amin"."""
    return _scattered("scatter_reduce", input, dim, index, src, reduce, include_self)


def _slices_merged(
    name: str,
    x: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str | None,
    include_self: bool,
) -> Tensor:
    result = _merged(by_slice(name, x, dim, index, src), reduce, include_self)
    return result if x.ndim else result.view(())


def index_copy(input: Tensor, dim: int, index: Tensor, source: Tensor) -> Tensor:
    """A copy whose slices at a 1-d index are those of `source`."""
    return _slices_merged("index_copy", input, dim, index, source, None, True)


def index_add(
    input: Tensor, dim: int, index: Tensor, source: Tensor, *, alpha: Number | None = None
) -> Tensor:
    """A copy with the slices of alpha * source added at a 1-d index."""
    source = source if alpha is None else scaled(source, alpha, source)
    return _slices_merged("index_add", input, dim, index, source, "sum", True)


def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
) -> Tensor:
    """Like `index_add`, merging as `scatter_reduce` does."""
    return _slices_merged("index_reduce", input, dim, index, source, reduce, include_self)


def index_fill(input: Tensor, dim: int, index: Tensor, value: Tensor | Number) -> Tensor:
    """A copy whose slices at a 1-d index hold one value."""
    if input.ndim == 0:
        return index_fill(input.view(1), dim, index, value).view(())
    axis = as_axis(dim, input.ndim)
    index = _along("index_fill", input, axis, index)
    unmarked = input.new_zeros(replaced(index.shape, axis, input.shape[axis]), dtype=dtypes.bool_)
    marks = ones_like(index, dtype=dtypes.bool_)
    return input.masked_fill(indexed.scatter(unmarked, index, marks, axis, wraps=True), value)


def _with_mask(name: str, x: Tensor, mask: Tensor) -> tuple[Tensor, ...]:
    try:
        if mask.dtype != dtypes.bool_:
            raise DtypeError("the mask must be bool; compare it, or cast with .bool()")
        return broadcast_tensors(x, mask)
    except OperandError as error:
        raise error.naming(name, x, mask) from None


def masked_select(input: Tensor, mask: Tensor) -> Tensor:
    """The elements where `mask` holds, as a vector."""
    x, mask = _with_mask("masked_select", input, mask)
    return x.flatten()[mask.flatten()]


@replaceable
def masked_scatter(input: Tensor, mask: Tensor, source: Tensor) -> Tensor:
    """A copy that takes the next element of `source` wherever `mask` holds."""
    x, mask = _with_mask("masked_scatter", input, mask)
    (places,) = where(mask.flatten())
    if len(places) > source.numel():
        reason = f"the mask selects {len(places)} elements, more than the source has"
        raise ShapeError(reason).naming("masked_scatter", input, mask, source)
    return indexed.scatter(x.flatten(), places, source.flatten()[: len(places)], 0).view(x.shape)
