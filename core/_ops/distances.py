"""Distances between vectors: paired up, or each to each."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING

from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._ops.norms import norm
from singe._ops.precision import floats
from singe._ops.reductions import root
from singe._primitives.base import broadcast_shapes, zeros_as_ones
from singe._types import dtypes
from singe._types.errors import DtypeError, OperandError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["cdist", "dist", "distance"]


def _length(x: Tensor, dim: int) -> Tensor:
    return norm(x, 2, dim, keepdim=True)


def _cosine(a: Tensor, b: Tensor, dim: int) -> Tensor:
    unit_a, unit_b = (x / zeros_as_ones(_length(x, dim)) for x in (a, b))
    return 1 - (unit_a * unit_b).sum(dim)


def _jaccard(a: Tensor, b: Tensor, dim: int) -> Tensor:
    union = a.maximum(b).sum(dim)
    return (union - a.minimum(b).sum(dim)) / zeros_as_ones(union)


_METRICS: dict[str, Callable[[Tensor, Tensor, int], Tensor]] = {
    "euclidean": lambda a, b, dim: _length(a - b, dim).squeeze(dim),
    "manhattan": lambda a, b, dim: (a - b).abs().sum(dim),
    "cosine": _cosine,
    "hamming": lambda a, b, dim: (a != b).sum(dim).double() / a.size(dim),
    "jaccard": _jaccard,
}


def distance(a: Tensor, b: Tensor, metric: str, dim: int = -1) -> Tensor:
    """The distance along `dim` between tensors that broadcast together.

    `metric` is "euclidean", "manhattan", "cosine" (1 - similarity; 1 from a zero vector), "hamming"
    (the fraction that differs) or "jaccard" (1 - sum(min) / sum(max); 0 between zero vectors).
    """
    if metric not in _METRICS:
        raise ValueError(f"metric is one of {', '.join(_METRICS)}, not {metric!r}")
    try:
        if a.is_complex() or b.is_complex():
            raise DtypeError("it takes real numbers; use view_as_real")
        shape = broadcast_shapes(a.shape, b.shape)
    except OperandError as error:
        raise error.naming("distance", a, b) from None
    return _distance(a.expand(shape), b.expand(shape), metric=metric, dim=dim)


@composite
def _distance(a: Tensor, b: Tensor, *, metric: str, dim: int) -> Tensor:
    common = dtypes.promote_types(a.dtype, b.dtype)
    is_float = common.is_floating_point
    wide = dtypes.wide(common) if is_float else dtypes.float64  # which keeps large integers apart
    return _METRICS[metric](a.to(wide), b.to(wide), dim).to(
        common if is_float else dtypes.default_float
    )


# With more rows than this, Euclidean distances come from a matrix product, as in PyTorch.
_PRODUCT_ROWS = {
    "use_mm_for_euclid_dist_if_necessary": 25,
    "use_mm_for_euclid_dist": 0,
    "donot_use_mm_for_euclid_dist": math.inf,
}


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
