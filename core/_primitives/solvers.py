"""Linear systems and inverses of stacks of matrices, by LAPACK or cuSOLVER."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine.op import OUTPUT
from singe._engine.opaque import Opaque
from singe._primitives.sources import counting
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.errors import OperandError
from singe._types.spec import Spec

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


def real_like(a: Spec, shape: Sequence[int]) -> Spec:
    """The spec of real numbers that are as precise as the elements of `a`."""
    return a.like(shape, dtypes.float32 if a.dtype.is_complex else a.dtype)


def identity_like(a: Tensor) -> Tensor:
    places = counting(a.shape[-1], a.device)
    return (places.unsqueeze(1) == places).to(a.dtype)


def per_matrix(x: Tensor) -> Tensor:
    """One number for each matrix, shaped to broadcast with them."""
    return x[..., None, None]


@static
class Solve(Opaque):
    """x in a @ x = b. The leading axes of `a` and `b` are the same."""

    saves_all = True

    def infer(self, a: Spec, b: Spec) -> Spec:
        return b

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
    return Solve()(identity.where(per_matrix(is_singular), a), identity)[0]


@static
class PseudoInverse(Opaque):
    """Singular values up to `atol`, or `rtol` times the largest, count as zero."""

    atol: float
    rtol: float
    saves_all = True

    def infer(self, a: Spec) -> Spec:
        *stack, rows, columns = a.shape
        return a.like((*stack, columns, rows))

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
