"""Norms of vectors and matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._ops.arguments import Dims, as_axes, as_axis, as_shape
from singe._ops.linalg.checks import check_matrices, check_stack
from singe._ops.linalg.factor import svdvals
from singe._ops.linalg.solve import slogdet
from singe._ops.precision import floats
from singe._ops.reductions import without_axes
from singe._primitives.solvers import inverse_of_regular
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


Order = float | str


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Dtype | None = None,
) -> Tensor:
    """sum(|x| ** ord) ** (1 / ord) over some axes, by default all. Order 0 counts what is not 0."""
    if isinstance(ord, str):
        raise ValueError(f"a vector's ord is a number, not {ord!r}")
    return x.norm(ord, dim, keepdim, dtype=dtype)


def matrix_norm(
    A: Tensor,
    ord: Order = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: Dtype | None = None,
) -> Tensor:
    """The norm "fro", "nuc" (the sum of singular values), 1, 2 or inf.

    The last three are the largest column sum, singular value and row sum; negated, the smallest.
    """
    check_stack("matrix_norm", A)
    x, axes = floats("matrix_norm", A, dtype), as_axes(dim, A.ndim)
    if len(dim) != 2:
        raise ValueError(f"a matrix norm takes two axes, not dim={dim}")
    if ord == "fro":
        return vector_norm(x, 2, axes, keepdim)
    if ord not in ("nuc", 1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(f"a matrix's ord is 'fro', 'nuc', ±1, ±2 or ±inf, not {ord!r}")
    matrices = x.movedim(tuple(as_axis(each, x.ndim) for each in dim), (-2, -1))
    if isinstance(ord, str):
        norms = svdvals(matrices).sum(-1)
    else:
        summed = -2 if abs(ord) == 1 else -1
        sizes = svdvals(matrices) if abs(ord) == 2 else matrices.abs().sum(summed)
        norms = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    kept = norms.view([1 if axis in axes else size for axis, size in enumerate(x.shape)])
    return without_axes(kept, () if keepdim else axes)


def norm(
    A: Tensor,
    ord: Order | None = None,
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Dtype | None = None,
) -> Tensor:
    """`matrix_norm` over two axes, and `vector_norm` over one. With no `ord`, the 2-norm of all."""
    dims = tuple(range(A.ndim)) if dim is None else as_shape([dim])
    if ord is None or len(dims) == 1:
        return vector_norm(A, 2 if ord is None else ord, dims, keepdim, dtype=dtype)  # type: ignore[arg-type]
    if len(dims) != 2:
        raise ShapeError("with an ord it takes one or two axes; pass dim").naming("norm", A)
    return matrix_norm(A, ord, dims, keepdim, dtype=dtype)


def cond(A: Tensor, p: Order | None = None) -> Tensor:
    """The condition number in a matrix norm, by default 2. It is infinite for a singular matrix."""
    check_matrices("cond", A, square=p not in (None, 2, -2))
    if p is None or p in (2, -2):
        values = svdvals(A)
        return values[..., -1] / values[..., 0] if p == -2 else values[..., 0] / values[..., -1]
    is_singular = slogdet(A.detach()).sign == 0
    norms = matrix_norm(A, p) * matrix_norm(inverse_of_regular(A, is_singular), p)
    return norms.masked_fill(is_singular, math.inf)
