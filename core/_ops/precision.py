"""The dtype that an op computes in, given its operand's."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._engine.autocast import widened
from singe._engine.modes import modes
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.errors import DtypeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


def floats(name: str, x: Tensor, dtype: Dtype | None = None) -> Tensor:
    """`x` in `dtype`, for an op that refuses integers."""
    x = x if dtype is None else x.to(dtype)
    if not dtypes.is_differentiable(x.dtype):
        raise DtypeError("it takes floats; cast with .float()").naming(name, x)
    return x


def as_floats(x: Tensor) -> Tensor:
    """`x`, for an op that computes integers in the default dtype."""
    return x if dtypes.is_differentiable(x.dtype) else x.to(dtypes.default_float)


def widened_on_gpu(x: Tensor) -> Tensor:
    """`widened`, for an op that PyTorch's autocast leaves in 16 bits on the CPU."""
    return widened(x) if modes.autocast and x.is_cuda else x


def accumulating(x: Tensor, dtype: Dtype | None) -> Tensor:
    """`x` in the dtype that its sum has."""
    if dtype is not None:
        return x.to(dtype)
    return widened_on_gpu(x) if dtypes.is_differentiable(x.dtype) else x.long()
