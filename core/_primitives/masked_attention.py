"""Attention with a mask, a bias or dropout, for which a GPU has singe's own fused kernels."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from singe._engine.composite import Pure
from singe._engine.dispatch import apply, apply_all
from singe._engine.op import OUTPUT
from singe._primitives.assembly import Cat
from singe._primitives.attention import hiding_later_keys, repeated_heads, summed_heads
from singe._primitives.base import broadcast_shapes
from singe._primitives.dropout import kept_bits, unpacked
from singe._primitives.elementwise import where
from singe._primitives.patches import PATCH, patches_of
from singe._primitives.sources import Full
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.shape import Shape
from singe._types.spec import Spec
from singe._types.symbols import roughly

if TYPE_CHECKING:
    from singe._tensor import Tensor

_WIDEST = 128


class Operands(NamedTuple):
    """Tensors, or their specs. With L queries and S keys, the scores are (N, heads, L, S).

    Those from `bias` on broadcast to the scores, and repeat along N if they have fewer.
    """

    query: Any  # (N, heads, L, E)
    key: Any  # (N, groups, S, E); each group serves as many heads
    value: Any  # (N, groups, S, V)
    factors: Any  # (2,): that of the products, and that of the weights which dropout keeps
    bias: Any = None
    is_scored: Any = None  # where this is false, a score is its bias alone
    patches: Any = None  # from `patches_of`
    kept: Any = None  # by dropout, in bits


@static
class MaskedAttention(Pure):
    """From the `Operands` that are `present`: the mix, and each row's peak and 1 / total.

    A logsumexp in their place would lose the total beside a bias of -1e38.
    """

    is_causal: bool
    present: tuple[str, ...]

    is_composite = False

    def named(self, operands: Sequence[Any]) -> Operands:
        return Operands(**dict(zip(self.present, operands)))

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        query, _, value, *_ = inputs
        rows = query.shape[:-1]
        return query.like((*rows, value.shape[-1])), query.like((*rows, 2), dtypes.float32)

    def weights(self, given: Operands) -> tuple[Tensor, Tensor]:
        """Before dropout, and the statistics of their rows."""
        batch, heads = given.query.shape[:2]
        query, key = given.query.float(), repeated_heads(given.key, heads).float()
        scores = query @ key.mT * given.factors[0]
        if given.is_scored is not None:
            scores = where(_repeated(given.is_scored, batch), scores, 0)
        if given.bias is not None:
            scores = scores + _repeated(given.bias, batch).float()
        if self.is_causal:
            scores = hiding_later_keys(scores)
        peak = scores.detach().amax(-1, keepdim=True)
        sees_nothing = peak == -math.inf
        peak = where(sees_nothing, 0, peak)
        powers = (scores - peak).exp()
        share = where(sees_nothing, 0, 1 / where(sees_nothing, 1, powers.sum(-1, keepdim=True)))
        return powers * share, apply(Cat(3), peak, share)

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        given = self.named(operands)
        weights, statistics = self.weights(given)
        mixed = _dropped(weights, given) @ repeated_heads(given.value, weights.shape[1]).float()
        return mixed.to(given.query.dtype), statistics

    def saves(self, position: int) -> Sequence[int]:
        return (OUTPUT,)

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        given, op = self.named(inputs), MaskedAttentionGradient(self, bool(self.named(needed).bias))
        by_query, by_key, by_value, *by_score = apply_all(op, [*inputs, grads[0], *outputs])
        by_key, by_value = (summed_heads(each, given.key.shape[1]) for each in (by_key, by_value))
        found = [by_query, by_key, by_value, None]
        if op.for_bias:
            wide, shape = by_score[0].to(dtypes.wide(given.bias.dtype)), given.bias.shape
            found.append(wide.unflatten(0, (-1, shape[0])).sum_to_size(shape))
        return [*found, *[None] * (len(inputs) - len(found))]


@static
class MaskedAttentionGradient(Pure):
    """From the operands, the mix's gradient and both results: the gradients of the query, of each
    head's key and value and, `for_bias`, of the scores.
    """

    forward: MaskedAttention
    for_bias: bool

    is_composite = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        query, key, value, *_ = inputs
        by_head = [each.like((*query.shape[:2], *each.shape[2:])) for each in (key, value)]
        by_score = query.like((*query.shape[:3], key.shape[2]))
        return (query, *by_head, by_score) if self.for_bias else (query, *by_head)

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        given, grad = self.forward.named(operands), operands[-3].float()
        weights, _ = self.forward.weights(given)
        batch, heads = weights.shape[:2]
        query, key, value = (repeated_heads(each, heads).float() for each in given[:3])
        by_weight = _dropped(grad @ value.mT, given)
        by_score = weights * (by_weight - (weights * by_weight).sum(-1, keepdim=True))
        by_product = by_score * given.factors[0]
        if given.is_scored is not None:
            by_product = where(_repeated(given.is_scored, batch), by_product, 0)
        found = [by_product @ key, by_product.mT @ query, _dropped(weights, given).mT @ grad]
        if self.for_bias:
            found.append(by_score)
        return [each.to(given.query.dtype) for each in found]


def _repeated(mask: Tensor, batch: int) -> Tensor:
    return mask if mask.shape[0] == 1 else mask.repeat(batch // mask.shape[0], 1, 1, 1)


def _dropped(x: Tensor, given: Operands) -> Tensor:
    if given.kept is None:
        return x
    return where(unpacked(given.kept, x.shape[-1]), x * given.factors[1], 0)


def suits_fused_kernels(query: Spec, value: Spec) -> bool:
    """One query at a time, as in decoding, would leave tensor cores idle."""
    widths_fit = all(
        0 < each.shape[-1] <= _WIDEST and each.shape[-1] % 8 == 0 for each in (query, value)
    )
    has_work = query.shape[-2] > 1 and query.numel > 0 and value.numel > 0
    return query.device.is_accelerator and query.dtype in dtypes.HALVES and widths_fit and has_work


def masked_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    scale: Any,
    bias: Tensor | None = None,
    is_scored: Tensor | None = None,
    dropout: Sequence[Any] = (),
    is_causal: bool = False,
) -> Tensor:
    """`MaskedAttention`, for any leading axes. `dropout` is its p, boost, seed and draw."""
    masks = [each for each in (bias, is_scored) if each is not None]
    leading, groups = _leading_axes(query, key, value, masks)
    *batch, heads = leading or (1,)
    query, key, value = (
        each.expand(*batch, count, -1, -1).reshape(math.prod(batch), count, *each.shape[-2:])
        for each, count in ((query, heads), (key, groups), (value, groups))
    )
    scores = query._spec.like((*query.shape[:3], key.shape[2]))
    p, boost, seed, draw = dropout or (None, 1.0, None, None)
    pair = [apply(Full(scores.like((1,), dtypes.float32)), 1) * each for each in (scale, boost)]
    given = Operands(query, key, value, apply(Cat(0), *(each.float() for each in pair)))
    if bias is not None:
        bias = _by_batch(bias, batch)
        is_scored = None if is_scored is None else _by_batch(is_scored, batch)
        given = given._replace(bias=bias, is_scored=is_scored)
        if min(map(roughly, scores.shape[2:])) > 2 * PATCH:
            given = given._replace(patches=patches_of(bias.detach(), is_scored, is_causal))
    if dropout:
        given = given._replace(kept=kept_bits(scores, p, seed, draw))
    present = {name: each for name, each in given._asdict().items() if each is not None}
    mixed = apply_all(MaskedAttention(is_causal, tuple(present)), [*present.values()])[0]
    return mixed.view(*leading, *mixed.shape[2:])


def _leading_axes(
    query: Tensor, key: Tensor, value: Tensor, masks: Sequence[Tensor]
) -> tuple[Shape, int]:
    """Those of the scores, which end with the heads; and how many heads key and value have."""
    own = [each.shape[:-2] for each in (query, *masks)]
    if min(query.ndim, key.ndim, value.ndim) > 2 and query.shape[-3] > 1:
        batches = [(*each.shape[:-3], 1) for each in (key, value)]
        return broadcast_shapes(*batches, *own), max(key.shape[-3], value.shape[-3])
    leading = broadcast_shapes(key.shape[:-2], value.shape[:-2], *own)
    return leading, leading[-1] if leading else 1


def _by_batch(mask: Tensor, batch: Sequence[int]) -> Tensor:
    """In four axes. Of the `batch` axes, it keeps those from the first along which it varies."""
    shape = (1,) * (len(batch) + 3 - mask.ndim) + mask.shape
    first = next((axis for axis, size in enumerate(shape[:-3]) if size != 1), len(batch))
    return mask.reshape(shape[first:]).expand(*batch[first:], *shape[-3:]).reshape(-1, *shape[-3:])
