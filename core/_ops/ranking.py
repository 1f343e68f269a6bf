"""Order statistics, and sorting one tensor by another."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import singe
from singe._engine import dtypes
from singe._engine.errors import ShapeError

if TYPE_CHECKING:
    from singe import Tensor

__all__ = ["nth_element", "sort_by_key", "sort_by_value"]


class KeysAndValues(NamedTuple):
    keys: Tensor
    values: Tensor


def nth_element(x: Tensor, n: int, reverse: bool = False) -> Tensor:
    """The n-th smallest, or with `reverse` largest, along the last axis, counting from 0.

    Ties share the gradient.
    """
    if x.ndim == 0 or not 0 <= n < x.shape[-1]:
        reason = f"n must be a position along the last axis, not {n}"
        raise ShapeError(reason).naming("nth_element", x)
    nth = x.detach().sort(dim=-1, descending=reverse).values.narrow(-1, n, 1)
    is_tied = (x == nth) | (x.isnan() & nth.isnan())
    return x.masked_fill(~is_tied, dtypes.limits(x.dtype)[0]).amax(-1)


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
    ordered, order = singe.sort(leader, dim=-1, descending=descending, stable=True)
    return ordered, follower.index_select(0, order) if orders_rows else follower.gather(-1, order)
