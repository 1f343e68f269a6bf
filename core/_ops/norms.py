"""The p-norm of elements, and scaling down to one."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from singe._engine.composite import composite
from singe._ops.arguments import Dims, as_axes, as_axis, numpy_keywords
from singe._ops.pointwise import where
from singe._ops.precision import floats, widened_on_gpu
from singe._ops.reductions import root, without_axes
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["norm", "renorm"]


@numpy_keywords
def norm(
    input: Tensor,
    p: float | str | None = "fro",
    dim: Dims = None,
    keepdim: bool = False,
    *,
    dtype: Dtype | None = None,
) -> Tensor:
    """The p-norm of the elements; "fro" is p = 2. Where a norm is 0, so is its gradient."""
    x = floats("norm", input, dtype)
    axes = as_axes(dim, x.ndim)
    if p == "nuc":
        from singe._ops.linalg.norms import matrix_norm  # loaded on first use

        return matrix_norm(x, "nuc", axes, keepdim)
    if isinstance(p, str) and p != "fro":
        raise ValueError(f"p is a number, 'fro' or 'nuc', not {p!r}")
    if x.is_complex():
        x = x.abs()
    elif dtype is None:
        x = widened_on_gpu(x)
    result = _norm(x, p=2.0 if p in ("fro", None) else float(p), axes=axes)
    return without_axes(result, () if keepdim else axes)


@composite
def _norm(input: Tensor, *, p: float, axes: tuple[int, ...]) -> Tensor:
    x = input.to(dtypes.wide(input.dtype))
    if p == 2:
        result = root(x.square().sum(axes, keepdim=True))
    elif p == 1:
        result = x.abs().sum(axes, keepdim=True)
    elif p == 0:
        result = where(x == 0, x.sign(), 1).sum(axes, keepdim=True)  # a count with a gradient, of 0
    elif math.isinf(p):
        result = x.abs().amax(axes, keepdim=True) if p > 0 else x.abs().amin(axes, keepdim=True)
    else:
        result = _power(_power(x.abs(), p).sum(axes, keepdim=True), 1 / p)
    return result.to(input.dtype)


def _power(x: Tensor, exponent: float) -> Tensor:
    """x ** exponent, with no gradient at 0, where it could be infinite."""
    return where(x == 0, 0 if exponent > 0 else math.inf, where(x == 0, 1, x) ** exponent)


def renorm(input: Tensor, p: float, dim: int, maxnorm: float) -> Tensor:
    """Each slice along `dim` whose p-norm is above `maxnorm`, scaled down to it."""
    if input.ndim < 2:
        raise ShapeError("it needs at least 2 axes").naming("renorm", input)
    others = [axis for axis in range(input.ndim) if axis != as_axis(dim, input.ndim)]
    norms = norm(input, p, others, keepdim=True)
    return input * where(norms > maxnorm, maxnorm / (norms + 1e-7), 1)
