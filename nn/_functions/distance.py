"""Lengths of vectors, and distances between them."""

import numpy as np

import singe
from singe import Tensor
from singe._ops.arguments import Dims
from singe.nn._functions.checks import check_rank
from singe.nn._functions.formula import float32_in_autocast, fused

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "pdist"]


@float32_in_autocast("cuda")
@fused
def normalize(input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12) -> Tensor:
    """Vectors along `dim`, divided by their p-norm, or by `eps` if that is larger."""
    return input / input.norm(p, dim, keepdim=True).clamp(min=eps)


@float32_in_autocast("cuda")
@fused
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """sum(x1 * x2) / (norm(x1) * norm(x2)) along an axis, which the result lacks.

    Args:
        dim: The axis of the vectors, once `x1` and `x2` are broadcast together.
        eps: The least that a norm counts as.
    """
    shape = (x1 * x2).shape
    first, second = (normalize(x.expand(shape), 2, dim, eps) for x in (x1, x2))
    return (first * second).sum(dim)


@fused
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """norm(x1 - x2 + eps, p) along the last axis: from (..., width) twice to (...).

    Args:
        p: The order of the norm.
        eps: Keeps equal vectors from a distance of 0, where the norm has a kink.
        keepdim: Whether the result is (..., 1).
    """
    return (x1 - x2 + eps).norm(p, -1, keepdim=keepdim)


@float32_in_autocast("cuda")
def pdist(input: Tensor, p: float = 2) -> Tensor:
    """The distance between each pair of rows, in the order (0, 1), (0, 2), ..., (1, 2), ..."""
    check_rank("pdist", input, 2)
    pairs = (singe.tensor(rows, device=input.device) for rows in np.triu_indices(len(input), 1))
    first, second = (input.index_select(0, rows) for rows in pairs)
    return pairwise_distance(first, second, p, eps=0)
