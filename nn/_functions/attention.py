"""Scaled dot-product attention."""

import math

import singe
from singe import Tensor
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.dispatch import apply_all
from singe._primitives.attention import Attention
from singe._primitives.base import broadcast_shapes
from singe._types.errors import DtypeError, ShapeError
from singe.nn._functions.dropout import dropout

__all__ = ["scaled_dot_product_attention"]


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.mT * scale + mask) @ value.

    In 16 bits on a GPU, with no mask and no dropout, this is cuDNN's fused kernel, which never
    stores the weights.

    Args:
        query: (..., heads, L, E).
        key: (..., heads, S, E).
        value: (..., heads, S, V).
        attn_mask: It broadcasts to (..., heads, L, S). A bool mask is true where attention is
            allowed, and a float one is added.
        dropout_p: The dropout of the weights. It always acts, so pass 0 in evaluation.
        is_causal: Whether query i sees only the keys up to i.
        scale: By default, 1 / sqrt(E).
        enable_gqa: Whether `key` and `value` may have fewer heads, which the queries share.

    Returns:
        (..., heads, L, V).
    """
    query, key, value = narrowed(query, key, value)
    if enable_gqa:
        key, value = (_repeated_heads(each, query.shape[-3]) for each in (key, value))
    _check(query, key, value)
    op = Attention(1 / math.sqrt(query.shape[-1]) if scale is None else scale, is_causal)
    if attn_mask is not None or dropout_p:
        weights = dropout(masked_weights(query, key, attn_mask, op=op), dropout_p)
        return weights @ value
    if query.ndim == 4 and query.shape[:2] == key.shape[:-2] == value.shape[:-2]:
        return apply_all(op, [query, key, value])[0]
    leading = broadcast_shapes(*(each.shape[:-2] for each in (query, key, value)))
    heads = [
        each.expand(*leading, -1, -1).reshape(math.prod(leading), 1, *each.shape[-2:])
        for each in (query, key, value)
    ]
    return apply_all(op, heads)[0].view(*leading, query.shape[-2], value.shape[-1])


def _repeated_heads(x: Tensor, heads: int) -> Tensor:
    *leading, groups, length, width = x.shape
    if heads % groups:
        raise ShapeError(f"{heads} query heads don't divide among {groups} key and value heads")
    return x.unsqueeze(-3).expand(*leading, groups, heads // groups, length, width).flatten(-4, -3)


def _check(query: Tensor, key: Tensor, value: Tensor) -> None:
    operands = (query, key, value)
    if not query.dtype == key.dtype == value.dtype or not query.is_floating_point():
        raise DtypeError("they must have one float dtype").naming("attention", *operands)
    is_sequences = min(each.ndim for each in operands) >= 2
    if not is_sequences or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        reason = "query and key must have one width, and key and value one length"
        raise ShapeError(reason).naming("attention", *operands)


@composite
def masked_weights(query: Tensor, key: Tensor, mask: Tensor | None, *, op: Attention) -> Tensor:
    """The share of each key in each query's result."""
    scores = op.scores(query, key)
    if mask is not None:
        scores = _masked(scores, mask)
    return softmax_or_zeros(scores).to(query.dtype)


def _masked(scores: Tensor, mask: Tensor) -> Tensor:
    if mask.dtype == singe.bool:
        return singe.where(mask, scores, -math.inf)
    if not mask.is_floating_point():
        reason = "attn_mask must be bool (true allows a key) or float; for 1 and 0, use .bool()"
        raise DtypeError(reason).naming("attention", mask)
    return scores + mask


def softmax_or_zeros(scores: Tensor, dim: int = -1) -> Tensor:
    """A row that is masked throughout gives zeros, and passes no NaN to the gradient."""
    sees_nothing = (scores == -math.inf).all(dim, keepdim=True)
    return scores.masked_fill(sees_nothing, 0).softmax(dim).masked_fill(sees_nothing, 0)
