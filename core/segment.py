"""Reductions over the rows of `data` that share an id.

`ids` has the shape of the leading axes of `data`, in any order, and rows with a negative id are
dropped. The result has `num_segments` rows. Without that argument it has max(ids) + 1, which has
to be read from the device: pass it in a jitted step.
"""

from __future__ import annotations

import builtins
import operator
from typing import Any

import ml_dtypes
from numpy.typing import ArrayLike

from singe._engine.composite import composite
from singe._ops.creation import as_tensor, ones_like
from singe._primitives.indexed import scatter
from singe._primitives.reduce import MAX, MIN, PROD, SUM, Combiner
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError, out_of_range
from singe._types.spec import Number

__all__ = ["max", "mean", "min", "prod", "sqrt_n", "sum"]
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

Ids = Tensor | ArrayLike


def sum(data: Tensor, ids: Ids, num_segments: int | None = None) -> Tensor:
    """The sum of each segment; 0 for an empty one."""
    return _reduced(SUM, data, ids, num_segments)


def prod(data: Tensor, ids: Ids, num_segments: int | None = None) -> Tensor:
    """The product of each segment; 1 for an empty one."""
    return _reduced(PROD, data, ids, num_segments)


def max(data: Tensor, ids: Ids, num_segments: int | None = None) -> Tensor:
    """The largest values, or for an empty segment the lowest finite one. Ties share gradients."""
    return _reduced(MAX, data, ids, num_segments)


def min(data: Tensor, ids: Ids, num_segments: int | None = None) -> Tensor:
    """The smallest values, or for an empty segment the largest finite one."""
    return _reduced(MIN, data, ids, num_segments)


def mean(data: Tensor, ids: Ids, num_segments: int | None = None) -> Tensor:
    """The mean of each segment; 0 for an empty one. Integers give float32."""
    rows, ids, count = _flattened("mean", data, ids, num_segments)
    return _averaged(rows, ids, count=count, by_root=False)


def sqrt_n(data: Tensor, ids: Ids, num_segments: int | None = None) -> Tensor:
    """The sum of each segment over the square root of its size; 0 for an empty one."""
    rows, ids, count = _flattened("sqrt_n", data, ids, num_segments)
    return _averaged(rows, ids, count=count, by_root=True)


def _reduced(combiner: Combiner, data: Tensor, ids: Any, num_segments: int | None) -> Tensor:
    rows, ids, count = _flattened(combiner.name, data, ids, num_segments)
    return _merged(rows, ids, combiner=combiner, count=count)


def _flattened(name: str, data: Tensor, ids: Any, count: int | None) -> tuple[Tensor, Tensor, int]:
    """The rows, their ids shaped to broadcast with them, and the number of segments."""
    ids = as_tensor(ids, device=data.device)
    if ids.numel() and dtypes.kind(ids.dtype) is not dtypes.Kind.INT:
        raise DtypeError("the ids must be integers").naming(f"segment.{name}", data, ids)
    if ids.shape != data.shape[: ids.ndim]:
        reason = "the ids must have the shape of the data's leading axes"
        raise ShapeError(reason).naming(f"segment.{name}", data, ids)
    if not count:
        needed = builtins.max(int(ids.max()) + 1, 0) if ids.numel() else 0
        if count == 0 and needed:
            raise out_of_range(needed - 1, 0)
        count = needed
    if count < 0:
        raise ValueError(f"num_segments can't be negative, but it is {count}")
    row = data.shape[ids.ndim :]
    column = ids.long().reshape(ids.numel(), *[1] * len(row))
    return data.reshape(ids.numel(), *row), column, operator.index(count)


def _empty_value(combiner: Combiner, dtype: dtypes.Dtype) -> Number:
    if combiner in (MAX, MIN) and dtype.is_floating_point:
        largest = float(ml_dtypes.finfo(dtype).max)
        return largest if combiner is MIN else -largest
    return combiner.identity(dtype)


@composite
def _merged(rows: Tensor, ids: Tensor, *, combiner: Combiner, count: int) -> Tensor:
    neutral = _empty_value(combiner, rows.dtype)
    empty = rows.new_full((count, *rows.shape[1:]), neutral)
    if count == 0:
        return empty
    return scatter(empty, ids.clamp(min=0), rows.masked_fill(ids < 0, neutral), 0, combiner)


@composite
def _averaged(rows: Tensor, ids: Tensor, *, count: int, by_root: bool) -> Tensor:
    dtype = rows.dtype if dtypes.is_differentiable(rows.dtype) else dtypes.default_float
    totals = _merged(rows.to(dtypes.wide(dtype)), ids, combiner=SUM, count=count)
    sizes = _merged(ones_like(ids), ids, combiner=SUM, count=count).clamp(min=1)
    return (totals / (sizes.to(totals.real.dtype).sqrt() if by_root else sizes)).to(dtype)
