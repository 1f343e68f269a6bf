"""Attention of few queries, by the kernel of chunk_attention.h. It serves every length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.handwritten import Handwritten
from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.words import as_word
from singe._codegen.body import c_type
from singe._engine.op import Call
from singe._planner.schedule import Place
from singe._primitives.chunk_attention import ChunkAttention

_THREADS = 256
_FEWEST_KEYS, _MOST_CHUNKS = 128, 16  # a chunk's keys, of which a block loads so many at once
_BUSY_BLOCKS = 512  # that fill a GPU
_CLUSTER = 8  # the most blocks that every card with clusters allows in one


def chunk_attention(call: Call, places: Sequence[Place], kernels: Kernels) -> Algorithm:
    op = call.op
    assert isinstance(op, ChunkAttention)
    query, _, value, *bias = places[:-1]
    (batch, heads, length, width), (_, groups, keys, value_width) = (
        query.spec.shape,
        value.spec.shape,
    )
    rows = batch * heads * length
    is_cluster = kernels.driver.has_clusters and _suits_a_cluster(keys, rows)
    chunks = _CLUSTER if is_cluster else _chunks(keys, rows)
    module = Handwritten(
        headers=["chunk_attention.h"],
        types={"Element": c_type(query.spec.dtype)},
        constants={
            "THREADS": _THREADS,
            "TEAM": 1 << (max(width, value_width) // 8 - 1).bit_length(),
            "WIDTH": width,
            "VALUE_WIDTH": value_width,
            "HAS_BIAS": len(bias),
            "MOST_CHUNKS": _CLUSTER if is_cluster else _MOST_CHUNKS,
            "MOST_CHUNKED_ROWS": _BUSY_BLOCKS // 2,
        },
        cluster=_CLUSTER * is_cluster,
    )
    kernel = module.kernel("attend", kernels, resident=4, starts_early=True)
    sizes = [chunks, heads, heads // groups, length, keys, -(-keys // chunks), as_word(op.scale)]
    strides = [place.layout.strides for place in places[:-1]]

    def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
        operands = [word for start, steps in zip(addresses, strides) for word in (start, *steps)]
        absent_bias = () if bias else (0,) * 5
        words = [*sizes, *operands, *absent_bias, addresses[-1], workspace]
        kernel(rows * chunks, _THREADS, words, stream)

    part_bytes = 4 * (value_width + 2)  # a `Part`
    return Algorithm(0, rows * chunks * part_bytes if chunks > 1 and not is_cluster else 0, enqueue)


def _suits_a_cluster(keys: int, rows: int) -> bool:
    """A cluster merges quickly, but more keys than these need more blocks."""
    are_some = 2 * _FEWEST_KEYS < keys <= _MOST_CHUNKS * _FEWEST_KEYS
    return are_some and rows * _CLUSTER <= _BUSY_BLOCKS


def _chunks(keys: int, rows: int) -> int:
    """Merging chunks in global memory takes as long as four more loads of keys do."""
    if keys <= 5 * _FEWEST_KEYS:
        return 1
    return max(1, min(-(-keys // _FEWEST_KEYS), _BUSY_BLOCKS // rows, _MOST_CHUNKS))
