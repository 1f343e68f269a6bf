"""Diagonals and bands of the last two axes."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._ops.arrangement import diagonals_of
from singe._ops.creation import as_tensor
from singe._ops.linalg.checks import check_stack
from singe._ops.pointwise import where
from singe._primitives.assembly import resized
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


def diagonal(A: Tensor, *, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """`singe.diagonal`, on the last two axes by default."""
    return A.diagonal(offset, dim1, dim2)


def diag_part(x: Tensor) -> Tensor:
    """The main diagonal of each matrix, as a copy."""
    check_stack("diag_part", x)
    return diagonal(x).clone()


def set_diag(x: Tensor, diagonal: Tensor) -> Tensor:
    """A copy of `x` in which each matrix has another main diagonal."""
    check_stack("set_diag", x)
    diagonal = as_tensor(diagonal, x.dtype, x.device)
    if diagonal.shape != (expected := (*x.shape[:-2], min(x.shape[-2:]))):
        reason = f"the diagonal must have the shape {expected}"
        raise ShapeError(reason).naming("set_diag", x, diagonal)
    rows = resized(diagonal, x.ndim - 2, x.shape[-2]).unsqueeze(-1)
    return where(diagonals_of("set_diag", x) == 0, rows, x)


def band_part(x: Tensor, lower: int, upper: int) -> Tensor:
    """Zeros outside `lower` diagonals below the main one and `upper` above. Negative means all."""
    diagonals = diagonals_of("band_part", x)
    lower = x.shape[-2] if lower < 0 else lower
    upper = x.shape[-1] if upper < 0 else upper
    inside = (diagonals >= -lower) & (diagonals <= upper)
    return x.masked_fill(~inside, 0)
