"""Linear systems, inverses and determinants of stacks of matrices, by LAPACK or cuSOLVER."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

import singe
from singe._engine.op import OUTPUT
from singe._engine.opaque import Opaque
from singe._primitives.static import static
from singe._types.errors import OperandError

if TYPE_CHECKING:
    from singe._tensor import Tensor


class LinAlgError(OperandError):
    """A matrix lacks a property that the operation needs, such as an inverse."""


@contextlib.contextmanager
def failing_with(reason: str, xp: ModuleType) -> Iterator[None]:
    """Raises the library's failures as ours. CuPy reports them only if it is asked to."""
    checked: Any = contextlib.nullcontext()
    if xp is not np:
        import cupyx

        checked = cupyx.errstate(linalg="raise")
    try:
        with checked:
            yield
    except np.linalg.LinAlgError:
        raise LinAlgError(reason) from None


def converging(xp: ModuleType, a: Any) -> contextlib.AbstractContextManager[None]:
    """`failing_with`, for the algorithms that iterate."""
    if not xp.isfinite(a).all():  # cuSOLVER would not notice
        raise LinAlgError("a matrix holds NaN or infinity")
    return failing_with("the algorithm did not converge; try float64", xp)


def identity_like(a: Tensor) -> Tensor:
    return singe.eye(a.shape[-1], dtype=a.dtype, device=a.device)


def per_matrix(x: Tensor) -> Tensor:
    """One number for each matrix, shaped to broadcast with them."""
    return x[..., None, None]


@static
class Solve(Opaque):
    """x in a @ x = b. The leading axes of `a` and `b` are the same."""

    saves_all = True

    def run(self, xp: ModuleType, a: Any, b: Any) -> Any:
        with failing_with("a matrix is singular; use lstsq or pinv", xp):
            return xp.linalg.solve(a, b) if b.size else b.copy()

    def saves(self, position: int) -> Sequence[int]:
        return (OUTPUT,)

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        (by_b,) = self(inputs[0].mH, grads[0])
        return [-by_b @ outputs[0].mH if needed[0] else None, by_b]


def inverse_of_regular(a: Tensor, is_singular: Tensor) -> Tensor:
    """The inverses, with the identity standing in for singular matrices."""
    identity = identity_like(a).expand(a.shape)
    return Solve()(singe.where(per_matrix(is_singular), identity, a), identity)[0]


@static
class Slogdet(Opaque):
    saves_all = True

    def run(self, xp: ModuleType, a: Any) -> Any:
        return tuple(xp.linalg.slogdet(a))

    def saves(self, position: int) -> Sequence[int]:
        return (OUTPUT,)

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        (a,), (sign, _), (by_sign, by_log) = inputs, outputs, grads
        if a.is_complex():
            by_log = singe.complex(by_log, (sign.conj() * by_sign).imag)
        # A singular matrix has no such gradient, unless its result went unused.
        by_log = by_log.masked_fill((sign == 0) & (by_log != 0), float("nan"))
        return [per_matrix(by_log) * inverse_of_regular(a, sign == 0).mH]


@static
class Det(Opaque):
    saves_all = True

    def run(self, xp: ModuleType, a: Any) -> Any:
        return xp.linalg.det(a)

    def saves(self, position: int) -> Sequence[int]:
        return (OUTPUT,)

    def gradient(self, position: int, grad: Tensor, out: Tensor, a: Tensor) -> Tensor:
        is_singular = out == 0
        adjugate = per_matrix(out) * inverse_of_regular(a, is_singular)
        if is_singular.any():
            adjugate = singe.where(per_matrix(is_singular), self._adjugate(a.detach()), adjugate)
        return per_matrix(grad) * adjugate.mH

    def _adjugate(self, a: Tensor) -> Tensor:
        """det(a) * inv(a), in a form that holds for singular matrices too."""
        u, s, vh = singe.linalg.svd(a)
        others = singe.where(identity_like(s) == 1, 1, s.unsqueeze(-2)).prod(-1)
        return per_matrix(self(u @ vh)[0]) * (vh.mH * others.unsqueeze(-2)) @ u.mH


@static
class PseudoInverse(Opaque):
    """Singular values up to `atol`, or `rtol` times the largest, count as zero."""

    atol: float
    rtol: float
    saves_all = True

    def run(self, xp: ModuleType, a: Any) -> Any:
        with converging(xp, a):
            u, s, vh = xp.linalg.svd(a, full_matrices=False)
        is_kept = s > xp.maximum(self.atol, self.rtol * s[..., :1])
        inverted = xp.where(is_kept, 1 / s, 0).astype(s.dtype)
        return ((u * inverted[..., None, :]) @ vh).conj().swapaxes(-2, -1)

    def saves(self, position: int) -> Sequence[int]:
        return (OUTPUT,)

    def gradient(self, position: int, grad: Tensor, out: Tensor, a: Tensor) -> Tensor:
        left, right = grad.mH @ (out @ out.mH), out.mH @ (out @ grad.mH)
        off_range = left - a @ (out @ left) + right - (right @ out) @ a
        return off_range - out.mH @ (grad @ out.mH)
