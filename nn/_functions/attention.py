"""Scaled dot-product attention."""

import functools
import math

import singe
from singe import Tensor
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.dispatch import apply_all
from singe._primitives.attention import Attention, repeated_heads, softmax_or_zeros
from singe._primitives.base import broadcast_shapes
from singe._primitives.chunk_attention import attention_by_chunks, suits_chunks
from singe._primitives.masked_attention import masked_attention, suits_fused_kernels
from singe._types.errors import DtypeError, ShapeError
from singe._types.shape import Shape
from singe._types.spec import Spec
from singe._types.symbols import roughly
from singe.nn._functions.dropout import check_probability, dropout, dropout_numbers

__all__ = ["scaled_dot_product_attention"]

_SHORT = 64  # queries, and keys; from there to 128, cuDNN's kernels take about a fifth less time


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

    In 16 bits on a GPU, with heads up to 128 wide, it is one fused kernel that stores no weights,
    and skips the parts that the mask hides.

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
    specs = query._value.spec, key._value.spec, value._value.spec
    mask = None if attn_mask is None else attn_mask._spec
    is_regular = _checked_as_regular(*specs, mask, bool(enable_gqa))
    check_probability(dropout_p)
    scale = 1 / math.sqrt(query.shape[-1]) if scale is None else scale
    if is_regular and not (is_causal or dropout_p) and suits_chunks(specs[0], specs[2], mask):
        return attention_by_chunks(query, key, value, attn_mask, scale=float(scale))
    op = Attention(scale, is_causal)
    is_plain = attn_mask is None and not dropout_p and not _is_short(*specs)
    if is_plain and is_regular:
        return apply_all(op, [query, key, value])[0]
    is_fused = not is_plain and suits_fused_kernels(query._spec, value._spec)
    is_fused = is_fused and all(each.numel() for each in (key, attn_mask) if each is not None)
    if enable_gqa and not (is_regular and is_fused):
        key, value = (repeated_heads(each, query.shape[-3]) for each in (key, value))
    if is_fused:
        numbers = dropout_numbers(dropout_p) if dropout_p else ()
        return _fused(query, key, value, attn_mask, float(scale), *numbers, is_causal=is_causal)
    if not is_plain:
        return dropout(masked_weights(query, key, attn_mask, op=op), dropout_p) @ value
    leading = broadcast_shapes(*(each.shape[:-2] for each in (query, key, value)))
    heads = [
        each.expand(*leading, -1, -1).reshape(math.prod(leading), 1, *each.shape[-2:])
        for each in (query, key, value)
    ]
    return apply_all(op, heads)[0].view(*leading, query.shape[-2], value.shape[-1])


def _is_short(query: Spec, key: Spec, value: Spec) -> bool:
    """Whether singe's kernels are as fast as cuDNN's, which take a second to build."""
    longest = max(roughly(query.shape[-2]), roughly(key.shape[-2]))
    return longest <= _SHORT and suits_fused_kernels(query, value)


@functools.lru_cache(maxsize=1024)
def _checked_as_regular(
    query: Spec, key: Spec, value: Spec, mask: Spec | None, is_grouped: bool
) -> bool:
    """Whether each is (batch, heads, length, width), and none needs broadcasting."""
    _check_dtypes(query, key, value, mask)
    _check_shapes(query, key, value, mask, is_grouped)
    return (
        len(query.shape) == len(key.shape) == 4
        and query.shape[0] == key.shape[0]
        and key.shape[:-1] == value.shape[:-1]
        and (is_grouped or query.shape[1] == key.shape[1])
    )


def _check_dtypes(query: Spec, key: Spec, value: Spec, mask: Spec | None) -> None:
    if not query.dtype == key.dtype == value.dtype or not query.dtype.is_floating_point:
        raise DtypeError("they must have one float dtype").naming("attention", query, key, value)
    if mask is not None and mask.dtype != singe.bool and not mask.dtype.is_floating_point:
        reason = "attn_mask must be bool (true allows a key) or float; for 1 and 0, use .bool()"
        raise DtypeError(reason).naming("attention", mask)


def _check_shapes(query: Spec, key: Spec, value: Spec, mask: Spec | None, is_grouped: bool) -> None:
    def refusal(reason: str) -> Exception:
        return ShapeError(reason).naming("attention", query, key, value, mask)

    rank = min(len(query.shape), len(key.shape), len(value.shape))
    if rank < 2 or query.shape[-1] != key.shape[-1] or key.shape[-2] != value.shape[-2]:
        raise refusal("query and key must have one width, and key and value one length")
    if is_grouped and rank < 3:
        raise refusal("with enable_gqa, each must be (..., heads, length, width)")
    for each in (key, value) if is_grouped else ():
        if (heads := query.shape[-3]) % (groups := each.shape[-3]):
            raise ShapeError(f"{heads} query heads don't divide among {groups} key and value heads")
    leading: Shape = query.shape[:-2]
    for each in (key, value):
        own = (*each.shape[:-3], query.shape[-3]) if is_grouped else each.shape[:-2]
        if own != leading:
            if not _broadcast_together(own, leading):
                raise refusal(
                    "their leading axes must broadcast; for fewer key heads, pass enable_gqa=True"
                )
            leading = broadcast_shapes(own, leading)
    if mask is not None:
        scores = (*leading, query.shape[-2], key.shape[-2])
        fits = all(size in (1, whole) for size, whole in zip(mask.shape[::-1], scores[-2:][::-1]))
        if not (fits and _broadcast_together(mask.shape[:-2], leading)):
            raise refusal(f"attn_mask must broadcast to the scores, which are {scores}")


def _broadcast_together(first: Shape, second: Shape) -> bool:
    return all(a == b or 1 in (a, b) for a, b in zip(first[::-1], second[::-1]))


@composite
def _fused(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    scale: float,
    *dropout: float,
    is_causal: bool,
) -> Tensor:
    if mask is not None and mask.dtype == singe.bool:
        mask = singe.where(mask, query.new_zeros(()), -math.inf)
    return masked_attention(query, key, value, scale, mask, None, dropout, is_causal)


@composite
def masked_weights(query: Tensor, key: Tensor, mask: Tensor | None, *, op: Attention) -> Tensor:
    """The share of each key in each query's result."""
    scores = op.scores(query, key)
    if mask is not None:
        scores = singe.where(mask, scores, -math.inf) if mask.dtype == singe.bool else scores + mask
    return softmax_or_zeros(scores).to(query.dtype)
