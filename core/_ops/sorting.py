"""Sorting, and the values of a given rank. NaN is the largest value, and ties keep their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from singe._engine import dtypes
from singe._engine.composite import composite
from singe._engine.errors import DtypeError, ShapeError
from singe._ops.arguments import as_axis, numpy_keywords
from singe._ops.creation import as_tensor
from singe._ops.parts import cat
from singe._ops.pointwise import lerp, where
from singe._ops.reductions import ValuesAndIndices, nonempty_axis, positions, without_axes
from singe._ops.shape import atleast_1d
from singe._primitives.sort import Argsort

if TYPE_CHECKING:
    from singe import Tensor

__all__ = [
    "argsort", "kthvalue", "median", "mode", "msort", "nanmedian", "nanquantile", "quantile",
    "sort", "topk",
]  # fmt: skip

# Up to this k, topk takes the extreme k times, which unlike a sort can be part of a jitted plan.
_FEW = 8


@numpy_keywords
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along `dim`. The order is always stable."""
    axis, keys = as_axis(dim, input.ndim), _keys("sort", input)
    keys = keys.transpose(axis, -1)
    if descending:  # reversing both before and after keeps ties in order
        order = keys.shape[-1] - 1 - Argsort()(keys.flip(-1))[0].flip(-1)
    else:
        (order,) = Argsort()(keys)
    return order.transpose(axis, -1).view(input.shape).clone()


def _keys(name: str, x: Tensor) -> Tensor:
    """`x` with at least one axis and 32 bits, which NumPy and CuPy both sort."""
    if x.is_complex():
        raise DtypeError("complex numbers have no order").naming(name, x)
    keys = atleast_1d(x.detach())
    if x.dtype.itemsize >= 4:
        return keys
    return keys.float() if x.is_floating_point() else keys.int()


def _picked(x: Tensor, axis: int, indices: Tensor, keepdim: bool = True) -> ValuesAndIndices:
    dropped = () if keepdim and x.ndim else (axis,)
    indices = atleast_1d(indices)
    values = atleast_1d(x).gather(axis, indices)
    return ValuesAndIndices(without_axes(values, dropped), without_axes(indices, dropped))


@numpy_keywords
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
) -> ValuesAndIndices:
    """The sorted values along `dim`, and where each came from. The order is always stable."""
    return _picked(input, as_axis(dim, input.ndim), argsort(input, dim, descending))


def msort(input: Tensor) -> Tensor:
    """Sorted along the first axis."""
    return sort(input, 0).values


def _check_rank(name: str, x: Tensor, axis: int, k: int, lowest: int) -> None:
    size = x.shape[axis] if x.ndim else 1
    if not lowest <= k <= size:
        raise ShapeError(f"k is {k}, but must be from {lowest} to {size}").naming(name, x)


@numpy_keywords
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The `k` largest or smallest values along `dim`, always in order, and their indices."""
    axis, k = as_axis(dim, input.ndim), int(k)
    _check_rank("topk", input, axis, k, 0)
    if 0 < k <= _FEW:
        return _picked(
            input, axis, _first_few(_keys("topk", input), k=k, axis=axis, largest=largest)
        )
    return _picked(input, axis, atleast_1d(argsort(input, axis, largest)).narrow(axis, 0, k))


@composite
def _first_few(x: Tensor, *, k: int, axis: int, largest: bool) -> Tensor:
    places, size, is_nan = positions(x, axis).int(), x.shape[axis], x.isnan()
    worst = dtypes.limits(x.dtype)[0 if largest else 1]
    taken, found = x.new_zeros((), dtype=dtypes.bool_), []
    for _ in range(k):
        if largest:
            wins = (x == where(taken, worst, x).amax(axis, keepdim=True)) | is_nan
        else:
            wins = x == where(taken | is_nan, worst, x).amin(axis, keepdim=True)
        # Where no element wins, only NaN is left: the second lap of places finds the first.
        ranks = where(taken, 2 * size, where(wins, places, places + size))
        found.append(ranks.amin(axis, keepdim=True) % size)
        taken = taken | (places == found[-1])
    return cat(found, axis).long()


@numpy_keywords
def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False) -> ValuesAndIndices:
    """The `k`-th smallest value along `dim`, counting from 1, and its index."""
    axis = as_axis(dim, input.ndim)
    _check_rank("kthvalue", input, axis, k, 1)
    return _picked(input, axis, atleast_1d(argsort(input, axis)).narrow(axis, k - 1, 1), keepdim)


def _median(name: str, input: Tensor, dim: int | None, keepdim: bool, skips_nan: bool) -> Any:
    if dim is None:
        if input.numel() == 0 and input.is_floating_point():
            return input.sum() * float("nan")
        middle = _median(name, input.detach().flatten(), 0, False, skips_nan).values
        ties = (input == middle) | (input.isnan() & middle.isnan())
        return where(ties, input, dtypes.limits(input.dtype)[0]).amax()  # ties share the gradient
    axis, x = nonempty_axis(name, input, dim), atleast_1d(input)
    count = (~x.isnan()).sum(axis, keepdim=True)
    rank = (count - 1).clamp(min=0) // 2
    if not skips_nan:
        rank = where(count < x.shape[axis], count, rank)  # the first NaN, if there is one
    return _picked(input, axis, argsort(x, axis).gather(axis, rank), keepdim)


@numpy_keywords
def median(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Any:
    """The middle value, or the lower of two; along a `dim`, (values, indices). NaN wins."""
    return _median("median", input, dim, keepdim, skips_nan=False)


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
    return _picked(input, axis, order.gather(axis, last), keepdim)


def _quantile(
    input: Tensor, q: Any, dim: int | None, keepdim: bool, interpolation: str, skips_nan: bool
) -> Tensor:
    if input.dtype not in (dtypes.float32, dtypes.float64):
        raise DtypeError("it takes float32 or float64; cast with .float()").naming(
            "quantile", input
        )
    q = as_tensor(q, input.dtype)
    if q.ndim > 1 or not ((q >= 0) & (q <= 1)).all():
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
