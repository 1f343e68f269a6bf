"""Factorizations, and what follows from singular values."""

from __future__ import annotations

from types import ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from singe._ops.linalg.checks import check_matrices
from singe._primitives.factorizations import Cholesky, Eigh, Qr, SingularValues, Svd
from singe._primitives.solvers import PseudoInverse

if TYPE_CHECKING:
    from singe._tensor import Tensor


class QR(NamedTuple):
    Q: Tensor
    R: Tensor


class SVD(NamedTuple):
    U: Tensor
    S: Tensor
    Vh: Tensor


class Eigenpairs(NamedTuple):
    eigenvalues: Tensor
    eigenvectors: Tensor


class HermitianPseudoInverse(PseudoInverse):
    """It reads the lower triangle. As in PyTorch, its gradient is that of any pseudoinverse."""

    def run(self, xp: ModuleType, a: Any) -> Any:
        below = xp.tril(a, -1)
        diagonal = xp.triu(xp.tril(a.real))
        return super().run(xp, below + below.conj().swapaxes(-2, -1) + diagonal)


def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """The lower triangle L with A = L @ L.mH, for a positive definite A. With `upper`, L.mH."""
    check_matrices("cholesky", A, square=True)
    return Cholesky(bool(upper))(A)[0]


def qr(A: Tensor, mode: str = "reduced") -> QR:
    """Orthonormal columns Q and an upper triangle R. "complete" gives a square Q, and "r" none."""
    check_matrices("qr", A)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"mode is 'reduced', 'complete' or 'r', not {mode!r}")
    q, r = Qr(complete=mode == "complete")(A)
    return QR(A.new_zeros(0) if mode == "r" else q, r)


def svd(A: Tensor, full_matrices: bool = True, *, driver: str | None = None) -> SVD:
    """U, S and Vh with A = U @ diag(S) @ Vh, largest first. `driver` is a speed hint."""
    check_matrices("svd", A)
    return SVD(*Svd(full_matrices)(A))


def svdvals(A: Tensor, *, driver: str | None = None) -> Tensor:
    """The singular values, largest first."""
    check_matrices("svdvals", A)
    return SingularValues()(A)[0]


def eigh(A: Tensor, UPLO: str = "L") -> Eigenpairs:
    """The eigenvalues, rising, and vectors of the Hermitian matrix in the triangle "L" or "U"."""
    check_matrices("eigh", A, square=True)
    if UPLO.upper() not in ("L", "U"):
        raise ValueError(f"UPLO is 'L' or 'U', not {UPLO!r}")
    return Eigenpairs(*Eigh(UPLO.upper())(A))


def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """The eigenvalues of `eigh`."""
    return eigh(A, UPLO).eigenvalues


def _tolerances(a: Tensor, atol: float | None, rtol: float | None) -> tuple[float, float]:
    if rtol is None:
        rtol = 0 if atol else float(np.finfo(a.dtype).eps) * max(a.shape[-2:])
    return float(atol or 0), float(rtol)


def pinv(
    A: Tensor,
    rcond: float | None = None,
    hermitian: bool = False,
    *,
    atol: float | None = None,
    rtol: float | None = None,
) -> Tensor:
    """The pseudoinverse. Singular values up to `atol`, or `rtol` times the largest, count as 0."""
    check_matrices("pinv", A, square=hermitian)
    op = HermitianPseudoInverse if hermitian else PseudoInverse
    return op(*_tolerances(A, atol, rcond if rtol is None else rtol))(A)[0]


def matrix_rank(
    A: Tensor,
    tol: float | None = None,
    hermitian: bool = False,
    *,
    atol: float | None = None,
    rtol: float | None = None,
) -> Tensor:
    """How many singular values exceed `atol`, and `rtol` times the largest."""
    check_matrices("matrix_rank", A, square=hermitian)
    atol, rtol = _tolerances(A, tol if atol is None else atol, rtol)
    values = eigvalsh(A.detach()).abs() if hermitian else svdvals(A.detach())
    largest = values.amax(-1, keepdim=True) if values.shape[-1] else values
    return (values > (rtol * largest).clamp(min=atol)).sum(-1)
