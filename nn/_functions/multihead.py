"""Attention with several heads, and the projections around it."""

import math
from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe._primitives.attention import Attention
from singe._types.device import DeviceLike
from singe._types.errors import DtypeError, ShapeError
from singe._types.shape import Shape
from singe.nn._functions.attention import masked_weights, scaled_dot_product_attention
from singe.nn._functions.dropout import dropout
from singe.nn._functions.linear import linear
from singe.nn._functions.padding import pad

__all__ = ["multi_head_attention_forward"]

_NAME = "multi-head attention"


def multi_head_attention_forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    embed_dim_to_check: int,
    num_heads: int,
    in_proj_weight: Tensor | None,
    in_proj_bias: Tensor | None,
    bias_k: Tensor | None,
    bias_v: Tensor | None,
    add_zero_attn: bool,
    dropout_p: float,
    out_proj_weight: Tensor,
    out_proj_bias: Tensor | None,
    training: bool = True,
    key_padding_mask: Tensor | None = None,
    need_weights: bool = True,
    attn_mask: Tensor | None = None,
    use_separate_proj_weight: bool = False,
    q_proj_weight: Tensor | None = None,
    k_proj_weight: Tensor | None = None,
    v_proj_weight: Tensor | None = None,
    static_k: Tensor | None = None,
    static_v: Tensor | None = None,
    average_attn_weights: bool = True,
    is_causal: bool = False,
    *,
    batch_first: bool = False,
) -> tuple[Tensor, Tensor | None]:
    """What `MultiheadAttention` computes: the result, and if `need_weights` the weights."""
    time_axis = int(batch_first and query.ndim == 3)
    _check(query, key, value, embed_dim_to_check, num_heads, time_axis)
    separate = (q_proj_weight, k_proj_weight, v_proj_weight) if use_separate_proj_weight else None
    projected = _projected((query, key, value), in_proj_weight, separate, in_proj_bias)
    q, k, v = (_heads(each, num_heads, time_axis) for each in projected)
    k = k if static_k is None else static_k.unflatten(0, k.shape[:2])
    v = v if static_v is None else static_v.unflatten(0, v.shape[:2])
    keys = k.shape[2]
    k, v = _extended(k, bias_k, add_zero_attn), _extended(v, bias_v, add_zero_attn)
    added = k.shape[2] - keys
    # The attention kernel can hide later keys by itself, which is faster than any mask.
    is_only_causal = is_causal and key_padding_mask is None and not need_weights and not added
    if is_causal and attn_mask is None and not is_only_causal:
        attn_mask = causal_mask(q.shape[2], keys, q.device)
    mask = None if is_only_causal else _merged_mask(q, keys, attn_mask, key_padding_mask)
    if mask is not None and added:
        mask = pad(mask, (0, added))
    p = dropout_p if training else 0.0
    if need_weights:
        shares = dropout(masked_weights(q, k, mask, op=Attention(q.shape[3] ** -0.5, False)), p)
        heads = shares @ v
        weights = shares.mean(1) if average_attn_weights else shares
        weights = weights if query.ndim == 3 else weights.squeeze(0)
    else:
        heads = scaled_dot_product_attention(q, k, v, mask, p, is_only_causal)
    merged = heads.permute((0, 2, 1, 3) if time_axis else (2, 0, 1, 3)).reshape(query.shape)
    return linear(merged, out_proj_weight, out_proj_bias), weights if need_weights else None


def causal_mask(queries: int, keys: int, device: DeviceLike | None) -> Tensor:
    """True where a key comes after the query."""
    return singe.arange(keys, device=device) > singe.arange(queries, device=device).unsqueeze(1)


def _check(query: Tensor, key: Tensor, value: Tensor, width: int, heads: int, time: int) -> None:
    reason = None
    if query.ndim not in (2, 3) or not query.ndim == key.ndim == value.ndim:
        reason = "all need 3 axes, or with no batch 2"
    elif query.shape[-1] != width or width % heads:
        reason = f"the query needs the width {width}, which must divide among {heads} heads"
    elif key.shape[:-1] != value.shape[:-1]:
        reason = "key and value must have one length and one batch size"
    elif query.ndim == 3 and query.shape[1 - time] != key.shape[1 - time]:
        reason = f"the batch sizes, along axis {1 - time}, differ; check batch_first"
    if reason:
        raise ShapeError(reason).naming(_NAME, query, key, value)


def _thirds(x: Any, axis: int = 0) -> list[Any]:
    return [None] * 3 if x is None else list(x.chunk(3, axis))


def _projected(
    inputs: tuple[Tensor, ...], packed: Any, separate: Sequence[Any] | None, bias: Tensor | None
) -> list[Tensor]:
    """Queries, keys and values. Self-attention gets all three from one product."""
    if separate is None and inputs[0] is inputs[1] is inputs[2]:
        return _thirds(linear(inputs[0], packed, bias), -1)
    return [linear(*each) for each in zip(inputs, separate or _thirds(packed), _thirds(bias))]


def _heads(x: Tensor, heads: int, time_axis: int) -> Tensor:
    """(N, heads, length, width)."""
    split = (x if x.ndim == 3 else x.unsqueeze(1)).unflatten(2, (heads, x.shape[-1] // heads))
    return split.permute((0, 2, 1, 3) if time_axis else (1, 2, 0, 3))


def _extended(x: Tensor, learned: Tensor | None, add_zero: bool) -> Tensor:
    """Keys or values, followed by a learned one and by one of zeros, if they are asked for."""
    if learned is not None:
        x = singe.cat([x, _heads(learned.to(x.dtype), x.shape[1], 0).expand(len(x), -1, -1, -1)], 2)
    return pad(x, (0, 0, 0, 1)) if add_zero else x


def _merged_mask(
    q: Tensor, keys: int, attn_mask: Tensor | None, padding: Tensor | None
) -> Tensor | None:
    """What to add to the scores (N, heads, queries, keys)."""
    batch, heads, queries, _ = q.shape
    total = None
    if attn_mask is not None:
        shapes = [(queries, keys), (batch * heads, queries, keys)]
        total = _additive("attn_mask", attn_mask, shapes, q)
        total = total if total.ndim == 2 else total.unflatten(0, (batch, heads))
    if padding is not None:
        shapes = [(batch, keys), (keys,)] if batch == 1 else [(batch, keys)]
        padding = _additive("key_padding_mask", padding, shapes, q).view(batch, 1, 1, keys)
        total = padding if total is None else total + padding
    return total


def _additive(name: str, mask: Tensor, shapes: Sequence[Shape], q: Tensor) -> Tensor:
    if mask.shape not in shapes:
        reason = f"{name} needs the shape {' or '.join(map(str, shapes))}"
        raise ShapeError(reason).naming(_NAME, mask)
    if mask.is_floating_point():
        return mask
    if mask.dtype != singe.bool:
        raise DtypeError(f"{name} must be bool (true hides a key) or float").naming(_NAME, mask)
    return q.new_zeros(()).masked_fill(mask, -math.inf)
