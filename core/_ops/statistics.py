"""Norms, distances and statistics that are built on the plain reductions."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import singe
from singe._engine import dtypes
from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._engine.dtypes import Dtype
from singe._engine.errors import ShapeError
from singe._ops.arguments import Dims, as_axes, as_axis, numpy_keywords
from singe._ops.pointwise import where
from singe._ops.reductions import floats, root, var, without_axes
from singe._ops.shape import atleast_2d

if TYPE_CHECKING:
    from singe import Tensor

__all__ = [
    "aminmax", "cdist", "corrcoef", "count_nonzero", "cov", "dist", "nanmean", "nansum", "norm",
    "renorm", "std_mean", "trace", "var_mean",
]  # fmt: skip

# With more rows than this, Euclidean distances come from a matrix product, as in PyTorch.
_PRODUCT_ROWS = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}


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


def std_mean(input: Tensor, *args: Any, **options: Any) -> tuple[Tensor, Tensor]:
    """`std` and `mean` over the same axes. It takes the arguments of `var`."""
    return input.std(*args, **options), var_mean(input, *args, **options)[1]


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's diagonal."""
    if input.ndim != 2:
        raise ShapeError("it takes a matrix").naming("trace", input)
    return widened(input).diagonal().sum()


def cov(input: Tensor, *, correction: float = 1) -> Tensor:
    """The covariances of the rows, each of which is one variable."""
    if input.ndim > 2:
        raise ShapeError("it takes at most 2 axes").naming("cov", input)
    x = atleast_2d(input if dtypes.is_differentiable(input.dtype) else input.float())
    centred = x - x.mean(1, keepdim=True)
    return (centred @ centred.mH / max(x.shape[1] - correction, 0)).squeeze()


def corrcoef(input: Tensor) -> Tensor:
    """Pearson's correlations of the rows, each of which is one variable."""
    covariances = atleast_2d(cov(input))
    spreads = covariances.diagonal().sqrt()
    return (covariances / spreads / spreads.unsqueeze(1)).clamp(-1, 1).squeeze()


@numpy_keywords
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Dtype | None = None,
) -> Tensor:
    """The p-norm of the elements; "fro" is p = 2. Where a norm is 0, so is its gradient."""
    x = floats("norm", input, dtype)
    axes = as_axes(dim, x.ndim)
    if p == "nuc":
        return singe.linalg.matrix_norm(x, "nuc", axes, keepdim)
    if isinstance(p, str) and p != "fro":
        raise ValueError(f"p is a number, 'fro' or 'nuc', not {p!r}")
    x = x.abs() if x.is_complex() else widened(x) if x.is_cuda and dtype is None else x
    result = _norm(x, p=2.0 if p in ("fro", None) else float(p), axes=axes)
    return without_axes(result, () if keepdim else axes)


@composite
def _norm(input: Tensor, *, p: float, axes: tuple[int, ...]) -> Tensor:
    x = input.to(dtypes.wide(input.dtype))
    if p == 2:
        result = root(x.square().sum(axes, keepdim=True))
    elif p == 1:
        result = x.abs().sum(axes, keepdim=True)
    elif p == 0:
        result = where(x == 0, x.sign(), 1).sum(axes, keepdim=True)  # a count with a gradient, of 0
    elif math.isinf(p):
        result = x.abs().amax(axes, keepdim=True) if p > 0 else x.abs().amin(axes, keepdim=True)
    else:
        result = _power(_power(x.abs(), p).sum(axes, keepdim=True), 1 / p)
    return result.to(input.dtype)


def _power(x: Tensor, exponent: float) -> Tensor:
    """x ** exponent, with no gradient at 0, where it could be infinite."""
    return where(x == 0, 0 if exponent > 0 else math.inf, where(x == 0, 1, x) ** exponent)


def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Each slice along `dim` whose p-norm is above `maxnorm`, scaled down to it."""
    if input.ndim < 2:
        raise ShapeError("it needs at least 2 axes").naming("renorm", input)
    others = [axis for axis in range(input.ndim) if axis != as_axis(dim, input.ndim)]
    norms = norm(input, p, others, keepdim=True)
    return input * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)


def dist(input: Tensor, other: Tensor, p: float = 2) -> Tensor:
    """The p-norm of the difference."""
    return norm(input - other, p)


def cdist(
    x1: Tensor,
    x2: Tensor,
    p: float = 2.0,
    compute_mode: str = "use_mm_for_euclid_dist_if_necessary",
) -> Tensor:
    """The p-norm distance from each row of `x1` to each row of `x2`. Leading axes broadcast."""
    if min(x1.ndim, x2.ndim) < 2 or x1.shape[-1] != x2.shape[-1]:
        raise ShapeError("it takes matrices with rows of one length").naming("cdist", x1, x2)
    if p < 0 or compute_mode not in _PRODUCT_ROWS:
        raise ValueError(f"cdist takes p >= 0 and a compute_mode among {list(_PRODUCT_ROWS)}")
    a, b = (widened(floats("cdist", x)) for x in (x1, x2))
    if p == 2 and max(a.shape[-2], b.shape[-2]) > _PRODUCT_ROWS[compute_mode]:
        return _euclidean(a, b)
    return _distances(a, b, p=p)


@composite
def _distances(a: Tensor, b: Tensor, *, p: float) -> Tensor:
    return norm(a.unsqueeze(-2) - b.unsqueeze(-3), p, -1)


@composite
def _euclidean(x1: Tensor, x2: Tensor) -> Tensor:
    a, b = (x.to(dtypes.wide(x.dtype)) for x in (x1, x2))
    squares = a.square().sum(-1, keepdim=True) + b.square().sum(-1).unsqueeze(-2) - 2 * (a @ b.mT)
    return root(squares.clamp(min=0)).to(x1.dtype)
