"""Attention without a mask, which cuDNN fuses. Elsewhere it is its decomposition."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine.composite import Pure
from singe._engine.dispatch import apply_all
from singe._engine.op import OUTPUT
from singe._primitives.sources import counting
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


@static
class Attention(Pure):
    """From query, key and value (batch, heads, length, width): the mix and the rows' logsumexp."""

    scale: float
    is_causal: bool
    is_composite = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        query, _, value = inputs
        rows = query.shape[:-1]
        mixed = query.like((*rows, value.shape[-1]))
        return mixed, query.like((*rows, 1), dtypes.wide(query.dtype))

    def scores(self, query: Tensor, key: Tensor) -> Tensor:
        dtype = dtypes.wide(query.dtype)
        scores = query.to(dtype) @ key.to(dtype).mT * self.scale
        if not self.is_causal:
            return scores
        rows, columns = (counting(size, query.device) for size in scores.shape[-2:])
        return scores.masked_fill(columns > rows.unsqueeze(1), -float("inf"))

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        query, key, value = operands
        scores = self.scores(query, key)
        mixed = scores.softmax(-1) @ value.to(scores.dtype)
        return mixed.to(query.dtype), scores.logsumexp(-1, keepdim=True)

    def saves(self, position: int) -> Sequence[int]:
        return (OUTPUT,)

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        return apply_all(AttentionGradient(self), [*inputs, grads[0], *outputs])


@static
class AttentionGradient(Pure):
    """From query, key, value, the mix's gradient and both results: the three gradients."""

    forward: Attention
    is_composite = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        return inputs[:3]

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        weights = self.forward.scores(*operands[:2]).softmax(-1)
        query, key, value, grad = (each.to(weights.dtype) for each in operands[:4])
        by_weight = grad @ value.mT
        centered = by_weight - (weights * by_weight).sum(-1, keepdim=True)
        by_score = weights * centered * self.forward.scale
        found = (by_score @ key, by_score.mT @ query, weights.mT @ grad)
        return [each.to(operands[0].dtype) for each in found]
