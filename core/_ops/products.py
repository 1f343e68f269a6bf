"""Matrix products."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._engine.errors import DtypeError, OperandError, ShapeError
from singe._engine.handle import Handle
from singe._ops.creation import as_tensor
from singe._primitives.matmul import MATMUL

if TYPE_CHECKING:
    from singe import Tensor

__all__ = ["matmul"]


def matmul(input: Tensor, other: Tensor) -> Tensor:
    """The product over the last two axes; others broadcast, and a 1-d operand is a vector."""
    if not isinstance(input, Handle):
        input = as_tensor(input, device=other.device)
    if not isinstance(other, Handle):
        other = as_tensor(other, device=input.device)
    a, b = narrowed(input, other)
    return apply(MATMUL, a, b) if a.ndim == b.ndim >= 2 else _matmul(a, b)


@composite
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    _check(a, b)
    if b.ndim == 1:
        return _matmul.body(a, b.unsqueeze(1)).squeeze(-1)
    if b.ndim == 2:  # one large product rather than a batch
        rows = a.reshape(math.prod(a.shape[:-1]), a.shape[-1])
        return apply(MATMUL, rows, b).view(*a.shape[:-1], b.shape[1])
    rank = max(a.ndim, b.ndim)
    product = apply(MATMUL, *(x.view((1,) * (rank - x.ndim) + x.shape) for x in (a, b)))
    return product.squeeze(-2) if a.ndim == 1 else product


def _check(a: Tensor, b: Tensor) -> None:
    """Refuse here, so that the error shows the user's shapes and not the reshaped ones."""
    error: OperandError | None = None
    if a.ndim == 0 or b.ndim == 0:
        error = ShapeError("both need at least one axis; multiply by a scalar with *")
    elif a.shape[-1] != (inner := b.shape[-min(b.ndim, 2)]):
        error = ShapeError(f"the inner sizes differ, {a.shape[-1]} and {inner}")
    elif a.dtype != b.dtype:
        error = DtypeError("they must have one dtype; cast with .to(dtype)")
    if error:
        raise error.naming("matmul", a, b)
