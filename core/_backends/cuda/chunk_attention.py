"""Attention of few queries, by the kernel of chunk_attention.h. It serves every length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.handwritten import Handwritten, packed
from singe._backends.cuda.kernels import Kernels
from singe._codegen.body import c_type
from singe._engine.op import Call
from singe._planner.schedule import Place
from singe._primitives.chunk_attention import ChunkAttention

_THREADS = 256


def chunk_attention(call: Call, places: Sequence[Place], kernels: Kernels) -> Algorithm:
    op = call.op
    assert isinstance(op, ChunkAttention)
    query, _, value, *bias = places[:-3]
    (batch, heads, length, width), (_, groups, keys, value_width) = (
        query.spec.shape,
        value.spec.shape,
    )
    module = Handwritten(
        headers=["chunk_attention.h"],
        types={"Element": c_type(query.spec.dtype), "Mix": c_type(call.output.dtype)},
        constants={
            "THREADS": _THREADS,
            "TEAM": 1 << (max(width, value_width) // 8 - 1).bit_length(),
            "WIDTH": width,
            "VALUE_WIDTH": value_width,
            "HAS_BIAS": len(bias),
        },
    )
    kernel = module.kernel("attend", kernels, starts_early=True)
    sizes = [op.chunks, heads, heads // groups, length, keys, -(-keys // op.chunks)]
    sizes.append(int(np.float64(op.scale).view(np.int64)))
    strides = [place.layout.strides for place in places[:-3]]

    def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
        operands = [word for start, steps in zip(addresses, strides) for word in (start, *steps)]
        absent_bias = () if bias else (0,) * 5
        problem = packed([*sizes, *operands, *absent_bias, *addresses[-3:]])
        kernel((batch * heads * length * op.chunks,), (_THREADS,), (problem,), stream=stream)

    return Algorithm(0, 0, enqueue)
