"""Attention of a few queries, as in decoding: over chunks of the keys side by side, which merge."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

from singe._engine.composite import Pure, composite
from singe._engine.dispatch import apply_all
from singe._engine.exporting import is_exporting
from singe._primitives.assembly import resized
from singe._primitives.attention import repeated_heads
from singe._primitives.base import broadcast_shapes
from singe._primitives.elementwise import where
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec
from singe._types.symbols import roughly

if TYPE_CHECKING:
    from singe._tensor import Tensor

_WIDEST, _LONGEST = 256, 8
_FEWEST_KEYS, _MOST_CHUNKS = 128, 16  # a chunk's keys, of which a block loads so many at once
_BUSY_BLOCKS = 512  # that fill a GPU


@static
class ChunkAttention(Pure):
    """From query (N, heads, L, E), key, value and perhaps a bias: for each chunk of the keys, the
    mix (N, L, heads, V, chunks), the highest score, and the total of exp(score - that).

    The mixes are in float32, unless there is only one. Key and value may have fewer heads.
    """

    scale: float
    chunks: int

    is_composite = False

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        query, _, value, *_ = inputs
        batch, heads, length, _ = query.shape
        rows = batch, length, heads
        dtype = query.dtype if self.chunks == 1 else dtypes.float32
        figure = query.like((*rows, 1, self.chunks), dtypes.float32)
        return query.like((*rows, value.shape[-1], self.chunks), dtype), figure, figure

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        query, key, value, *bias = operands
        key, value = (repeated_heads(each, query.shape[1]).float() for each in (key, value))
        scores = sum(bias, query.float() @ key.mT * self.scale)
        is_key = self._by_chunk(scores.new_ones(scores.shape, dtype=dtypes.bool_), 3)
        scores = where(is_key, self._by_chunk(scores, 3), -math.inf)
        peak = scores.detach().amax(-1, keepdim=True)
        powers = (scores - _finite(peak)).exp()
        total = powers.sum(-1, keepdim=True)
        mixed = powers @ self._by_chunk(value, 2) / where(total == 0, 1, total)
        mixed = mixed.to(query.dtype) if self.chunks == 1 else mixed
        return [each.permute(1, 3, 2, 4, 0) for each in (mixed, peak, total)]

    def _by_chunk(self, x: Tensor, axis: int) -> Tensor:
        size = -(-x.shape[axis] // self.chunks)
        return resized(x, axis, self.chunks * size).unflatten(axis, (-1, size)).movedim(axis, 0)


def _finite(peak: Tensor) -> Tensor:
    return where(peak == -math.inf, 0, peak)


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
    are_few = length == 1 or (length <= _LONGEST and queries <= _BUSY_BLOCKS // 4)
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
    op = ChunkAttention(scale, _chunks(roughly(key.shape[2]), roughly(math.prod(query.shape[:3]))))
    mixes, peaks, totals = apply_all(op, operands)
    if op.chunks == 1:
        return mixes.squeeze(4).transpose(1, 2)
    peaks = peaks.detach().expand(mixes.shape)  # so that the merge is one kernel
    weights = totals * (peaks - _finite(peaks.amax(4, keepdim=True))).exp()
    total = weights.sum(4)
    mixed = (mixes * weights).sum(4) / where(total == 0, 1, total)
    return mixed.to(query.dtype).transpose(1, 2)


def _chunks(keys: int, queries: int) -> int:
    """Merging costs a launch, which takes longer than a second load of keys does."""
    if keys <= 4 * _FEWEST_KEYS:
        return 1
    return max(1, min(-(-keys // _FEWEST_KEYS), _BUSY_BLOCKS // queries, _MOST_CHUNKS))
