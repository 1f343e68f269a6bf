"""Attention of a few queries, as in decoding, where a GPU takes chunks of the keys side by side."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine.composite import Pure, composite
from singe._engine.dispatch import apply_all
from singe._engine.exporting import is_exporting
from singe._primitives.attention import repeated_heads, softmax_or_zeros
from singe._primitives.base import broadcast_shapes
from singe._primitives.elementwise import where
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec
from singe._types.symbols import roughly

if TYPE_CHECKING:
    from singe._tensor import Tensor

_WIDEST, _LONGEST = 256, 8
_MOST_QUERIES = 128  # of all heads together, unless each has only one


@static
class ChunkAttention(Pure):
    """From query (N, heads, L, E), key, value and perhaps a bias: the mix (N, L, heads, V).

    Key and value may have fewer heads.
    """

    scale: float

    is_composite = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        query, _, value, *_ = inputs
        batch, heads, length, _ = query.shape
        return (query.like((batch, length, heads, value.shape[-1])),)

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        query, key, value, *bias = operands
        key, value = (repeated_heads(each, query.shape[1]).float() for each in (key, value))
        scores = sum(bias, query.float() @ key.mT * self.scale)
        return [(softmax_or_zeros(scores) @ value).to(query.dtype).transpose(1, 2)]


def suits_chunks(query: Spec, value: Spec, mask: Spec | None) -> bool:
    """For operands of four axes. An exported file gets plain attention, which runtimes know."""
    return query.device.is_accelerator and not is_exporting() and _fit(query, value, mask)


@functools.lru_cache(maxsize=1024)
def _fit(query: Spec, value: Spec, mask: Spec | None) -> bool:
    if mask is not None and broadcast_shapes(mask.shape[:-2], query.shape[:2]) != query.shape[:2]:
        return False  # it adds sequences or heads
    widths_fit = all(
        each.shape[-1] <= _WIDEST and each.shape[-1] % 8 == 0 for each in (query, value)
    )
    is_float = dtypes.wide(query.dtype) == dtypes.float32
    length, queries = roughly(query.shape[2]), roughly(math.prod(query.shape[:3]))
    # Each query reads all keys for itself, where tensor cores would share them.
    are_few = length == 1 or (length <= _LONGEST and queries <= _MOST_QUERIES)
    has_work = are_few and query.numel > 0 and value.numel > 0
    return is_float and widths_fit and has_work


@composite
def attention_by_chunks(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *, scale: float
) -> Tensor:
    """As `scaled_dot_product_attention`. A query that may see no key gets zeros."""
    operands = [query, key, value]
    if mask is not None:
        is_bool = mask.dtype == dtypes.bool_
        zeros = mask.new_zeros((), dtype=dtypes.float32)
        bias = where(mask, zeros, -math.inf) if is_bool else mask.float()
        operands.append(bias.expand(*query.shape[:3], key.shape[2]))
    return apply_all(ChunkAttention(scale), operands)[0].transpose(1, 2)
