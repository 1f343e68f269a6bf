"""Attention of few queries, by the kernel of chunk_attention.h. It serves every length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.handwritten import Handwritten
from singe._backends.cuda.kernels import Kernels, as_word
from singe._codegen.body import c_type
from singe._engine.op import Call
from singe._planner.schedule import Place
from singe._primitives.chunk_attention import ChunkAttention

_THREADS = 256
_FEWEST_KEYS, _MOST_CHUNKS = 128, 16  # a chunk's keys, of which a block loads so many at once
_BUSY_BLOCKS = 512  # that fill a GPU


def chunk_attention(call: Call, places: Sequence[Place], kernels: Kernels) -> Algorithm:
    op = call.op
    assert isinstance(op, ChunkAttention)
    query, _, value, *bias = places[:-1]
    (batch, heads, length, width), (_, groups, keys, value_width) = (
        query.spec.shape,
        value.spec.shape,
    )
    module = Handwritten(
        headers=["chunk_attention.h"],
        types={"Element": c_type(query.spec.dtype)},
        constants={
            "THREADS": _THREADS,
            "TEAM": 1 << (max(width, value_width) // 8 - 1).bit_length(),
            "WIDTH": width,
            "VALUE_WIDTH": value_width,
            "HAS_BIAS": len(bias),
            "MOST_CHUNKS": _MOST_CHUNKS,
            "MOST_CHUNKED_ROWS": _BUSY_BLOCKS // 2,
        },
    )
    kernel = module.kernel("attend", kernels, starts_early=True)
    rows = batch * heads * length
    chunks = _chunks(keys, rows)
    sizes = [chunks, heads, heads // groups, length, keys, -(-keys // chunks), as_word(op.scale)]
    strides = [place.layout.strides for place in places[:-1]]

    def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
        operands = [word for start, steps in zip(addresses, strides) for word in (start, *steps)]
        absent_bias = () if bias else (0,) * 5
        words = [*sizes, *operands, *absent_bias, addresses[-1], workspace]
        kernel(rows * chunks, _THREADS, words, stream)

    part_bytes = 4 * (value_width + 2)  # a `Part`
    return Algorithm(0, rows * chunks * part_bytes if chunks > 1 else 0, enqueue)


def _chunks(keys: int, rows: int) -> int:
    """Merging chunks takes longer than a second load of keys does."""
    if keys <= 2 * _FEWEST_KEYS:
        return 1
    return max(1, min(-(-keys // _FEWEST_KEYS), _BUSY_BLOCKS // rows, _MOST_CHUNKS))
