"""Order statistics: the values of a given rank. NaN is the largest value."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from singe._engine.handle import Handle
from singe._ops.arguments import as_axis, numpy_keywords
from singe._ops.creation import as_tensor
from singe._ops.pointwise import lerp, where
from singe._ops.reductions import ValuesAndIndices, nonempty_axis, positions
from singe._ops.shape import atleast_1d
from singe._ops.sorting import argsort, check_k, picked, sort
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["kthvalue", "median", "mode", "nanmedian", "nanquantile", "nth_element", "quantile"]


def nth_element(x: Tensor, n: int, reverse: bool = False) -> Tensor:
    """The n-th smallest, or with `reverse` largest, along the last axis, counting from 0.

    Ties share the gradient.
    """
    if x.ndim == 0 or not 0 <= n < x.shape[-1]:
        reason = f"n must be a position along the last axis, not {n}"
        raise ShapeError(reason).naming("nth_element", x)
    nth = x.detach().sort(dim=-1, descending=reverse).values.narrow(-1, n, 1)
    return _only_ties(x, nth).amax(-1)


def _only_ties(x: Tensor, value: Tensor) -> Tensor:
    """`x`, at its lowest where it is not `value`: in an `amax`, the ties share the gradient."""
    is_tied = (x == value) | (x.isnan() & value.isnan())
    return where(is_tied, x, dtypes.limits(x.dtype)[0])


@numpy_keywords
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`-th smallest value along `dim`, counting from 1, and its index."""
    axis = as_axis(dim, input.ndim)
    check_k("kthvalue", input, axis, k, 1)
    return picked(input, axis, atleast_1d(argsort(input, axis)).narrow(axis, k - 1, 1), keepdim)


def _median(name: str, input: Tensor, dim: int | None, keepdim: bool, skips_nan: bool) -> Any:
    if dim is None:
        if input.numel() == 0 and input.is_floating_point():
            return input.sum() * float("nan")
        middle = _median(name, input.detach().flatten(), 0, False, skips_nan).values
        return _only_ties(input, middle).amax()
    axis, x = nonempty_axis(name, input, dim), atleast_1d(input)
    count = (~x.isnan()).sum(axis, keepdim=True)
    rank = (count - 1).clamp(min=0) // 2
    if not skips_nan:
        rank = where(count < x.shape[axis], count, rank)  # the first NaN, if there is one
    return picked(input, axis, argsort(x, axis).gather(axis, rank), keepdim)


@overload
def median(input: Tensor, dim: None = None, keepdim: bool = False) -> Tensor: ...
@overload
def median(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@numpy_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; along a `dim`, (values, indices). NaN wins."""
    return _median("median", input, dim, keepdim, skips_nan=False)


@overload
def nanmedian(input: Tensor, dim: None = None, keepdim: bool = False) -> Tensor: ...
@overload
def nanmedian(input: Tensor, dim: int, keepdim: bool = False) -> ValuesAndIndices: ...
@numpy_keywords
def nanmedian(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The `median` of the values that are not NaN."""
    return _median("nanmedian", input, dim, keepdim, skips_nan=True)


@numpy_keywords
def mode(input: Tensor, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The commonest value along `dim`, or the smallest of those, and its last index."""
    axis = nonempty_axis("mode", input, dim)
    values, order = sort(atleast_1d(input).detach(), axis)
    places = positions(values, axis)
    run_starts = where(values != values.roll(1, axis), places, 0).cummax(axis).values
    last = (places - run_starts).argmax(axis, keepdim=True)
    return picked(input, axis, order.gather(axis, last), keepdim)


def _quantile(
    input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    if input.dtype not in (dtypes.float32, dtypes.float64):
        reason = "it takes float32 or float64; cast with .float()"
        raise DtypeError(reason).naming("quantile", input)
    q = as_tensor(q, input.dtype, None if isinstance(q, Handle) else "cpu")
    if q.ndim > 1 or not (q.is_meta or ((q >= 0) & (q <= 1)).all()):
        raise ValueError(f"q is a number or a vector of numbers from 0 to 1, not {q}")
    x = input.flatten() if dim is None else atleast_1d(input)
    axis = nonempty_axis("quantile", x, dim or 0)
    values = sort(x.movedim(axis, -1)).values
    last = (~values.isnan()).sum(-1, keepdim=True) - 1
    ranks = q.to(x.device).flatten() * last.clamp(min=0).to(x.dtype)
    if not skips_nan:
        ranks = where(last < x.shape[axis] - 1, x.shape[axis] - 1, ranks)
    result = _interpolated(values, ranks, interpolation).movedim(-1, 0)
    if keepdim and input.ndim:
        result = result.view(-1, *[1] * input.ndim) if dim is None else result.unsqueeze(axis + 1)
    return result if q.ndim else result[0]


def _interpolated(values: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    roundings = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}
    if interpolation in roundings:
        return values.gather(-1, roundings[interpolation]().long())
    if interpolation not in ("linear", "midpoint"):
        choices = ", ".join(["linear", "midpoint", *roundings])
        raise ValueError(f"interpolation is one of {choices}, not {interpolation!r}")
    below, above = (_interpolated(values, ranks, side) for side in ("lower", "higher"))
    return lerp(below, above, ranks.frac() if interpolation == "linear" else 0.5)


@numpy_keywords
def quantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The value that a fraction `q` lies below. A vector `q` adds a first axis. NaN wins."""
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=False)


@numpy_keywords
def nanquantile(
    input: Tensor,
    q: float | Tensor,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
) -> Tensor:
    """The `quantile` of the values that are not NaN."""
    return _quantile(input, q, dim, keepdim, interpolation, skips_nan=True)
