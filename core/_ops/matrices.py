"""The parts of `singe.linalg` that PyTorch also has as plain functions and as methods."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import singe
from singe._ops.shape import common_shape

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "cholesky_inverse", "cholesky_solve", "det", "inverse", "logdet", "matrix_exp", "matrix_power",
    "pinverse", "slogdet", "svd",
]  # fmt: skip


class Usv(NamedTuple):
    U: Tensor
    S: Tensor
    V: Tensor


def det(input: Tensor) -> Tensor:
    """`linalg.det`."""
    return singe.linalg.det(input)


def slogdet(input: Tensor) -> Any:
    """`linalg.slogdet`."""
    return singe.linalg.slogdet(input)


def logdet(input: Tensor) -> Tensor:
    """`linalg.logdet`."""
    return singe.linalg.logdet(input)


def inverse(input: Tensor) -> Tensor:
    """`linalg.inv`."""
    return singe.linalg.inv(input)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`."""
    return singe.linalg.pinv(input, rcond)


def matrix_power(input: Tensor, n: int) -> Tensor:
    """`linalg.matrix_power`."""
    return singe.linalg.matrix_power(input, n)


def matrix_exp(input: Tensor) -> Tensor:
    """`linalg.matrix_exp`."""
    return singe.linalg.matrix_exp(input)


def svd(input: Tensor, some: bool = True) -> Usv:
    """`linalg.svd` in its older form: reduced unless `some` is false, and with V for Vh."""
    u, s, vh = singe.linalg.svd(input, full_matrices=not some)
    return Usv(u, s, vh.mH)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """X with A @ X = `input`, given the Cholesky factor `input2` of A."""
    lower = input2.mH if upper else input2
    # The other triangle counts as zeros but, as in PyTorch, has a gradient.
    unread = singe.where(lower.isfinite(), lower, 0).triu(1)
    lower = lower.tril() + (unread - unread.detach())
    columns = input.expand(*common_shape(input.shape[:-2], lower.shape[:-2]), *input.shape[-2:])
    return singe.linalg.solve(lower.mH, singe.linalg.solve(lower, columns))


def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    identity = singe.eye(input.size(-1), dtype=input.dtype, device=input.device)
    return cholesky_solve(identity, input, upper)
