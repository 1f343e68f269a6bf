"""Sorting, and the top few. NaN is the largest value, and ties keep their order."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from singe._engine.composite import composite
from singe._engine.exporting import replaceable
from singe._ops.arguments import as_axis, numpy_keywords
from singe._ops.parts import cat
from singe._ops.pointwise import where
from singe._ops.reductions import ValuesAndIndices, positions, without_axes
from singe._ops.shape import atleast_1d
from singe._primitives.sort import Argsort
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["argsort", "msort", "sort", "sort_by_key", "sort_by_value", "topk"]

# Up to this k, topk takes the extreme k times, which unlike a sort can be part of a jitted plan.
_FEW = 8


@numpy_keywords
def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False) -> Tensor:
    """The indices that sort along `dim`. The order is always stable."""
    axis = as_axis(dim, input.ndim)
    keys = _keys("sort", input).transpose(axis, -1)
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


def picked(x: Tensor, axis: int, indices: Tensor, keepdim: bool = True) -> ValuesAndIndices:
    """The values of `x` at `indices` along an axis, and those indices."""
    dropped = () if keepdim and x.ndim else (axis,)
    indices = atleast_1d(indices)
    values = atleast_1d(x).gather(axis, indices)
    return ValuesAndIndices(without_axes(values, dropped), without_axes(indices, dropped))


@numpy_keywords
def sort(
    input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False
) -> ValuesAndIndices:
    """The sorted values along `dim`, and where each came from. The order is always stable."""
    return picked(input, as_axis(dim, input.ndim), argsort(input, dim, descending))


def msort(input: Tensor) -> Tensor:
    """Sorted along the first axis."""
    return sort(input, 0).values


def check_k(name: str, x: Tensor, axis: int, k: int, lowest: int) -> None:
    size = x.shape[axis] if x.ndim else 1
    if not lowest <= k <= size:
        raise ShapeError(f"k is {k}, but must be from {lowest} to {size}").naming(name, x)


@numpy_keywords
def topk(
    input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True
) -> ValuesAndIndices:
    """The `k` largest or smallest values along `dim`, always in order, and their indices."""
    axis, k = as_axis(dim, input.ndim), k if isinstance(k, int) else int(k)
    check_k("topk", input, axis, k, 0)
    return picked(input, axis, top_places(_keys("topk", input), k, axis, largest))


@replaceable
def top_places(keys: Tensor, k: int, axis: int, largest: bool) -> Tensor:
    if 0 < k <= _FEW:
        return _first_few(keys, k=k, axis=axis, largest=largest)
    return argsort(keys, axis, largest).narrow(axis, 0, k)


@composite
def _first_few(x: Tensor, *, k: int, axis: int, largest: bool) -> Tensor:
    size, is_nan = x.shape[axis], x.isnan()
    places = positions(x, axis).to(dtypes.index_dtype(2 * size))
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


class KeysAndValues(NamedTuple):
    keys: Tensor
    values: Tensor


def sort_by_key(keys: Tensor, values: Tensor, descending: bool = False) -> KeysAndValues:
    """Both, in the stable order of the keys.

    1-d keys order the rows of `values`. Others have its shape, and sort along the last axis.
    """
    return KeysAndValues(*_sorted_together("sort_by_key", keys, values, descending))


def sort_by_value(keys: Tensor, values: Tensor, descending: bool = False) -> KeysAndValues:
    """Both, in the stable order of the values: `sort_by_key` with the roles swapped."""
    values, keys = _sorted_together("sort_by_value", values, keys, descending)
    return KeysAndValues(keys, values)


def _sorted_together(
    name: str, leader: Tensor, follower: Tensor, descending: bool
) -> tuple[Tensor, Tensor]:
    orders_rows = leader.ndim == 1 and follower.shape[:1] == leader.shape
    if not orders_rows and leader.shape != follower.shape:
        raise ShapeError("keys and values must have the same length").naming(name, leader, follower)
    ordered, order = sort(leader, dim=-1, descending=descending, stable=True)
    return ordered, follower.index_select(0, order) if orders_rows else follower.gather(-1, order)
