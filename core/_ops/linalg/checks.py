"""What the functions of linear algebra ask of their operands."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


def check_stack(name: str, a: Tensor, *, square: bool = False) -> None:
    if a.ndim < 2:
        raise ShapeError("it takes a matrix, or a stack of them").naming(name, a)
    if square and a.shape[-2] != a.shape[-1]:
        raise ShapeError("the matrices must be square").naming(name, a)


def check_matrices(name: str, a: Tensor, *, square: bool = False) -> None:
    """Raises unless LAPACK and cuSOLVER can take `a`."""
    check_stack(name, a, square=square)
    if a.dtype not in (dtypes.float32, dtypes.float64, dtypes.complex64):
        reason = "it takes float32, float64 or complex64; cast with .float()"
        raise DtypeError(reason).naming(name, a)
