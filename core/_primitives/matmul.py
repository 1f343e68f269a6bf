"""The matrix product."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.op import Call, Op
from singe._primitives.base import Array, broadcast_shapes
from singe._primitives.static import static
from singe._threads import matmul
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

_SMALL = 1 << 14  # elements; such a product is not worth sharing among threads


@static
class Matmul(Op):
    """(..., m, k) by (..., k, n). The operands have one rank, and their leading axes broadcast."""

    def infer(self, a: Spec, b: Spec) -> Spec:
        assert len(a.shape) == len(b.shape) >= 2
        if a.dtype != b.dtype or dtypes.kind(a.dtype) is dtypes.Kind.BOOL:
            raise DtypeError("they must have one numeric dtype; cast with .to(dtype)")
        if a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"the inner sizes differ, {a.shape[-1]} and {b.shape[-2]}")
        return a.like((*broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1]))

    def compute(self, call: Call, a: Array, b: Array, out: Array | None = None) -> Array:
        a, b = (each.astype(dtypes.wide(a.dtype), copy=False) for each in (a, b))
        return matmul(a, b, out)

    def specialized(self, call: Call) -> Callable[..., Array]:
        is_small = sum(spec.numel for spec in (*call.inputs, call.output)) < _SMALL
        is_plain = is_small and call.output.dtype not in dtypes.HALVES
        return np.matmul if is_plain else super().specialized(call)

    def decompose(self, a: Tensor, b: Tensor) -> Tensor:
        if a.dtype in dtypes.HALVES:  # a library may have float32, as cuBLAS does on any card
            return apply(self, a.float(), b.float()).to(a.dtype)
        return (a.unsqueeze(-1) * b.unsqueeze(-3)).sum(-2).to(a.dtype)

    def saves(self, position: int) -> Sequence[int]:
        return (1 - position,)

    def gradient(self, position: int, grad: Tensor, out: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return apply(self, a.mH, grad) if position else apply(self, grad, b.mH)


@static
class Affine(Op):
    """A product of matrices plus a row, which cuBLASLt adds at no cost."""

    def infer(self, a: Spec, b: Spec, bias: Spec) -> Spec:
        return MATMUL.infer(a, b)

    def decompose(self, a: Tensor, b: Tensor, bias: Tensor) -> Tensor:
        return apply(MATMUL, a, b) + bias

    def saves(self, position: int) -> Sequence[int]:
        return MATMUL.saves(position) if position < 2 else ()

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        return MATMUL.gradient(position, grad, out, *inputs[:2]) if position < 2 else grad


MATMUL, AFFINE = Matmul(), Affine()
