"""Attention without a mask, which cuDNN fuses. Elsewhere it is its decomposition."""

from __future__ import annotations

import math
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
    """From query, key and value (batch, heads, length, width): the mix and the rows' logsumexp.

    Key and value may have fewer heads, each of which serves several of the query's.
    """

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
        return hiding_later_keys(scores) if self.is_causal else scores

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        query, key, value = (repeated_heads(each, operands[0].shape[1]) for each in operands)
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
        heads = [repeated_heads(each, operands[0].shape[1]) for each in operands[:4]]
        weights = self.forward.scores(*heads[:2]).softmax(-1)
        query, key, value, grad = (each.to(weights.dtype) for each in heads)
        by_weight = grad @ value.mT
        centered = by_weight - (weights * by_weight).sum(-1, keepdim=True)
        by_score = weights * centered * self.forward.scale
        found = (by_score @ key, by_score.mT @ query, weights.mT @ grad)
        return [summed_heads(x, like.shape[1]).to(like.dtype) for x, like in zip(found, operands)]


def hiding_later_keys(scores: Tensor) -> Tensor:
    rows, columns = (counting(size, scores.device) for size in scores.shape[-2:])
    return scores.masked_fill(columns > rows.unsqueeze(1), -math.inf)


def softmax_or_zeros(scores: Tensor, dim: int = -1) -> Tensor:
    """A row that is masked throughout gives zeros, and passes no NaN to the gradient."""
    sees_nothing = (scores == -math.inf).all(dim, keepdim=True)
    return scores.masked_fill(sees_nothing, 0).softmax(dim).masked_fill(sees_nothing, 0)


def repeated_heads(x: Tensor, heads: int) -> Tensor:
    """(..., groups, length, width), with each group repeated so that there are `heads`."""
    *leading, groups, length, width = x.shape
    if groups == heads:
        return x
    return x.unsqueeze(-3).expand(*leading, groups, heads // groups, length, width).flatten(-4, -3)


def summed_heads(grad: Tensor, groups: int) -> Tensor:
    """The gradient of `repeated_heads`."""
    return grad if grad.shape[1] == groups else grad.unflatten(1, (groups, -1)).sum(2)
