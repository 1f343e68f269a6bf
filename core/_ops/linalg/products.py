"""Products of vectors, and powers of matrices."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine.modes import switched
from singe._ops.creation import arange
from singe._ops.linalg.checks import check_matrices, check_stack
from singe._ops.linalg.solve import inv
from singe._ops.pointwise import where
from singe._primitives.solvers import identity_like, per_matrix
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


_TAYLOR_DEGREE = 18  # for a norm of 1, the next term is below float64's precision


def vecdot(x: Tensor, y: Tensor, *, dim: int = -1) -> Tensor:
    """The sum of conj(x) * y along an axis."""
    return (x.conj() * y).sum(dim)


def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """The cross product along an axis of size 3."""
    return input.cross(other, dim)


def vander(x: Tensor, N: int | None = None) -> Tensor:
    """The powers 0 to N - 1 of each element, along a new last axis."""
    x = x if x.is_floating_point() or x.is_complex() else x.long()
    return x.unsqueeze(-1) ** arange(x.size(-1) if N is None else N, device=x.device)


def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """The product of matrices, in the cheapest order. The first and last may be vectors."""
    if len(tensors) < 2 or any(each.ndim != 2 for each in tensors[1:-1]):
        raise ShapeError("it takes two or more matrices").naming("multi_dot", *tensors)
    first, last = tensors[0], tensors[-1]
    sizes = [math.prod(first.shape[:-1]), *map(len, tensors[1:]), math.prod(last.shape[1:])]

    @functools.cache
    def cheapest(start: int, end: int) -> tuple[int, int]:
        """The cost of multiplying tensors[start:end], and where to split them."""
        outer = sizes[start] * sizes[end]
        options = (
            (cheapest(start, at)[0] + cheapest(at, end)[0] + outer * sizes[at], at)
            for at in range(start + 1, end)
        )
        return min(options, default=(0, start))

    def product(start: int, end: int) -> Tensor:
        _, at = cheapest(start, end)
        return tensors[start] if at == start else product(start, at) @ product(at, end)

    return product(0, len(tensors))


def matrix_power(A: Tensor, n: int) -> Tensor:
    """A multiplied by itself n times. A negative n inverts it first."""
    check_stack("matrix_power", A, square=True)
    if n < 0:
        return matrix_power(inv(A), -n)
    if n < 2:
        return (A if n else identity_like(A).expand(A.shape)).clone()
    half = matrix_power(A, n // 2)
    return half @ half @ A if n % 2 else half @ half


@switched(autocast=None)
def matrix_exp(A: Tensor) -> Tensor:
    """The matrix exponential: a Taylor series of the halved matrix, squared back."""
    check_matrices("matrix_exp", A, square=True)
    if not A.numel():
        return A.clone()
    wide = A if A.is_complex() else A.double()
    size = per_matrix(wide.detach().abs().sum(-2).amax(-1))
    halvings = where(size.isfinite() & (size > 1), size.log2().ceil(), 0)
    small, identity = wide * 0.5**halvings, identity_like(wide)
    result = identity
    for degree in range(_TAYLOR_DEGREE, 0, -1):
        result = identity + small @ result / degree
    for done in range(0 if A.is_meta else int(halvings.max())):
        result = where(halvings > done, result @ result, result)
    return result.to(A.dtype)
