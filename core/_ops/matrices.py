"""The parts of `singe.linalg` that PyTorch also has as plain functions and as methods.

Each loads the linear algebra when it is called, to keep `import singe` quick.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

from singe._ops.grids import eye
from singe._ops.pointwise import where
from singe._ops.shape import common_shape

if TYPE_CHECKING:
    from singe._ops.linalg.solve import SignAndLog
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
    from singe._ops.linalg import solve

    return solve.det(input)


def slogdet(input: Tensor) -> SignAndLog:
    """`linalg.slogdet`."""
    from singe._ops.linalg import solve

    return solve.slogdet(input)


def logdet(input: Tensor) -> Tensor:
    """`linalg.logdet`."""
    from singe._ops.linalg import solve

    return solve.logdet(input)


def inverse(input: Tensor) -> Tensor:
    """`linalg.inv`."""
    from singe._ops.linalg import solve

    return solve.inv(input)


def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv`."""
    from singe._ops.linalg import factor

    return factor.pinv(input, rcond)


def matrix_power(input: Tensor, n: int) -> Tensor:
    """`linalg.matrix_power`."""
    from singe._ops.linalg import products

    return products.matrix_power(input, n)


def matrix_exp(input: Tensor) -> Tensor:
    """`linalg.matrix_exp`."""
    from singe._ops.linalg import products

    return products.matrix_exp(input)


def svd(input: Tensor, some: bool = True) -> Usv:
    """`linalg.svd` in its older form: reduced unless `some` is false, and with V for Vh."""
    from singe._ops.linalg import factor

    u, s, vh = factor.svd(input, full_matrices=not some)
    return Usv(u, s, vh.mH)


def cholesky_solve(input: Tensor, input2: Tensor, upper: bool = False) -> Tensor:
    """X with A @ X = `input`, given the Cholesky factor `input2` of A."""
    from singe._ops.linalg.solve import solve

    lower = input2.mH if upper else input2
    # The other triangle counts as zeros but, as in PyTorch, has a gradient.
    unread = where(lower.isfinite(), lower, 0).triu(1)
    lower = lower.tril() + (unread - unread.detach())
    columns = input.expand(*common_shape(input.shape[:-2], lower.shape[:-2]), *input.shape[-2:])
    return solve(lower.mH, solve(lower, columns))


def cholesky_inverse(input: Tensor, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    identity = eye(input.size(-1), dtype=input.dtype, device=input.device)
    return cholesky_solve(identity, input, upper)
