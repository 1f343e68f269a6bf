"""Distances between vectors that are paired up."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import singe
from singe._engine import dtypes
from singe._engine.composite import composite
from singe._engine.errors import DtypeError, OperandError
from singe._primitives.base import broadcast_shapes

if TYPE_CHECKING:
    from singe import Tensor

__all__ = ["distance"]


def _length(x: Tensor, dim: int) -> Tensor:
    return singe.linalg.vector_norm(x, dim=dim, keepdim=True)


def _or_one(divisor: Tensor) -> Tensor:
    return divisor.masked_fill(divisor == 0, 1)


def _cosine(a: Tensor, b: Tensor, dim: int) -> Tensor:
    return 1 - (a / _or_one(_length(a, dim)) * (b / _or_one(_length(b, dim)))).sum(dim)


def _jaccard(a: Tensor, b: Tensor, dim: int) -> Tensor:
    union = a.maximum(b).sum(dim)
    return (union - a.minimum(b).sum(dim)) / _or_one(union)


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
    is_float = dtypes.is_float(common)
    wide = dtypes.wide(common) if is_float else dtypes.float64  # which keeps large integers apart
    return _METRICS[metric](a.to(wide), b.to(wide), dim).to(common if is_float else dtypes.float32)
