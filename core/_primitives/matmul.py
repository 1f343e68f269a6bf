"""The matrix product."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine import dtypes
from singe._engine.dispatch import apply
from singe._engine.errors import DtypeError, ShapeError
from singe._engine.op import Call, Op
from singe._engine.threads import matmul
from singe._engine.value import Spec
from singe._primitives.base import Array, broadcast_shapes
from singe._primitives.static import static

if TYPE_CHECKING:
    from singe import Tensor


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

    def decompose(self, a: Tensor, b: Tensor) -> Tensor:
        dtype = dtypes.wide(a.dtype)
        return (a.to(dtype).unsqueeze(-1) * b.to(dtype).unsqueeze(-3)).sum(-2).to(a.dtype)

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
