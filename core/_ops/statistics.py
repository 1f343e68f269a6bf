"""Statistics that are built on the plain reductions."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from singe._engine.autocast import widened
from singe._ops.arguments import Dims, numpy_keywords
from singe._ops.precision import as_floats, floats
from singe._ops.reductions import var
from singe._ops.shape import atleast_2d
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "aminmax", "corrcoef", "count_nonzero", "cov", "nanmean", "nansum", "std_mean", "trace",
    "var_mean",
]  # fmt: skip


class MinAndMax(NamedTuple):
    min: Tensor
    max: Tensor


@numpy_keywords
def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False) -> MinAndMax:
    """The smallest and the largest value."""
    return MinAndMax(input.amin(dim, keepdim), input.amax(dim, keepdim))


@numpy_keywords
def count_nonzero(input: Tensor, dim: Dims = None) -> Tensor:
    """How many elements are not zero."""
    return input.bool().sum(dim)


@numpy_keywords
def nansum(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype | None = None
) -> Tensor:
    """The sum of the values that are not NaN."""
    return input.masked_fill(input.isnan(), 0).sum(dim, keepdim, dtype)


@numpy_keywords
def nanmean(
    input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: Dtype | None = None
) -> Tensor:
    """The mean of the values that are not NaN."""
    x = floats("nanmean", input, dtype)
    total = nansum(x, dim, keepdim, dtype=dtypes.wide(x.dtype))
    return (total / (~x.isnan()).sum(dim, keepdim)).to(x.dtype)


@numpy_keywords
def var_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`var` and `mean` over the same axes."""
    variance = var(input, dim, unbiased, keepdim, correction=correction)
    return variance, input.mean(None if isinstance(dim, bool) else dim, keepdim)


@numpy_keywords
def std_mean(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over the same axes."""
    deviation = input.std(dim, unbiased, keepdim, correction=correction)
    return deviation, input.mean(None if isinstance(dim, bool) else dim, keepdim)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ShapeError("it takes a matrix").naming("trace", input)
    return widened(input).diagonal().sum()


def cov(input: Tensor, *, correction: float = 1) -> Tensor:
    """The covariances of the rows, each of which is one variable."""
    if input.ndim > 2:
        raise ShapeError("it takes at most 2 axes").naming("cov", input)
    x = atleast_2d(as_floats(input))
    centred = x - x.mean(1, keepdim=True)
    return (centred @ centred.mH / max(x.shape[1] - correction, 0)).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlations of the rows, each of which is one variable."""
    covariances = atleast_2d(cov(input))
    spreads = covariances.diagonal().sqrt()
    return (covariances / spreads / spreads.unsqueeze(1)).clamp(-1, 1).squeeze()
