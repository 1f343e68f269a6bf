"""The product of floats with a quantized weight, which the CPU computes in integers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine.composite import Pure
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

BLOCK_UNIT = 32  # a block's size is a multiple of it


class QuantizedLinear(Pure):
    """x @ weight.T, from x (rows, depth) and the weight's integers, scale and any zero point.

    Floats are float32. A scale serves the whole weight, a row, or a block of a row. A backend may
    round x too, which gradients pass straight through. `singe.quantization` knows the formats, and
    fills in the rest.
    """

    is_composite = False

    @property
    def is_int4(self) -> bool:
        raise NotImplementedError

    @property
    def block_size(self) -> int | None:
        raise NotImplementedError

    def weight(self, depth: int, *parts: Tensor) -> Tensor:
        """The floats that the operands after x stand for."""
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        x, integers, *_ = inputs
        return (x.like((x.shape[0], integers.shape[0])),)

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        x, *parts = operands
        return (x @ self.weight(x.shape[1], *parts).t(),)

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        x, *parts = inputs
        if any(needed[1:]):
            return super().gradients(needed, grads, outputs, inputs)
        return [grads[0] @ self.weight(x.shape[1], *parts), *(None for _ in parts)]
