"""GELU, which the planner has to know by sight, since cuBLASLt can apply it to a product."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from singe._engine.composite import composite
from singe._engine.dispatch import apply
from singe._primitives.matmul import AFFINE, Affine
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.errors import DtypeError
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

_TANH_SCALE, _TANH_CUBIC = math.sqrt(2 / math.pi), 0.044715


@composite
def gelu(input: Tensor, *, is_exact: bool) -> Tensor:
    if not input.is_floating_point():
        raise DtypeError("it takes floats; cast with .float()").naming("gelu", input)
    x = input.to(dtypes.wide(input.dtype))
    if is_exact:
        return (x * (0.5 + 0.5 * (x * math.sqrt(0.5)).erf())).to(input.dtype)
    inner = x * (2 * _TANH_SCALE + 2 * _TANH_SCALE * _TANH_CUBIC * x * x)
    return (x * inner.sigmoid()).to(input.dtype)  # (1 + tanh(u)) / 2 is sigmoid(2 * u)


@static
class AffineGelu(Affine):
    """An `Affine`, and the tanh form of its GELU. Only the planner makes one."""

    def infer(self, a: Spec, b: Spec, bias: Spec) -> tuple[Spec, Spec]:  # type: ignore[override]
        result = super().infer(a, b, bias)
        return result, result

    def decompose(self, *operands: Tensor) -> list[Tensor]:  # type: ignore[override]
        result = apply(AFFINE, *operands)
        return [result, gelu(result, is_exact=False)]
