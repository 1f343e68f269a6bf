"""Attention with a mask, a bias or dropout, by the kernels of masked_attention.h.

Sizes and strides are their arguments, so one compilation serves every length.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.handwritten import Handwritten
from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.words import Launcher
from singe._codegen.body import c_type
from singe._engine.op import Call
from singe._planner.schedule import Place
from singe._primitives.masked_attention import MaskedAttentionGradient, Operands
from singe._primitives.patches import PATCH

_BACKWARD = ("grad", "mix", "statistics", "by_query", "by_key", "by_value", "by_score")
_TENSORS = (*Operands._fields, *_BACKWARD)  # in the order of the header's `Problem`
_THREADS = 128
_ROW_BYTES = 16  # of the header's `Row`
_MOST_SMALL_OFFSET = 2**31 - 1
_HEADERS = ("tensor_cores.h", "fragments.h", "masked_attention.h")


def masked_attention(call: Call, places: Sequence[Place], kernels: Kernels) -> Algorithm:
    op: Any = call.op
    is_backward = isinstance(op, MaskedAttentionGradient)
    forward = op.forward if is_backward else op
    names = [*forward.present, *(_BACKWARD if is_backward else ("mix", "statistics"))]
    named = dict(zip(names, places))
    batch, heads, queries, _ = named["query"].spec.shape
    _, groups, keys, _ = named["key"].spec.shape
    lengths = {"by_query": queries, "by_key_and_value": keys} if is_backward else {"mix": queries}
    launches = [
        (_kernel(function, named, forward.is_causal, kernels), batch * heads * -(-length // PATCH))
        for function, length in lengths.items()
    ]

    def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
        starts = dict(zip(names, addresses))
        words = [heads, heads // groups, queries, keys, workspace]
        for name in _TENSORS:
            words += [starts.get(name, 0), *_strides(named.get(name))]
        for kernel, blocks in launches:
            kernel(blocks, _THREADS, words, stream)

    return Algorithm(0, batch * heads * queries * _ROW_BYTES if is_backward else 0, enqueue)


def _strides(place: Place | None) -> list[int]:
    """The size of its batch, and its four strides, which are 0 where it broadcasts."""
    shape, strides = (place.spec.shape, place.layout.strides) if place else ((), ())
    steps = [stride * (size != 1) for size, stride in zip(shape, strides)]
    return [shape[0] if len(shape) == 4 else 1, *[0] * (4 - len(steps)), *steps]


def _is_vast(place: Place) -> bool:
    """Whether an offset within one head needs 64 bits, which are slower."""
    sizes, strides = place.spec.shape[-2:], place.layout.strides[-2:]
    return sum(size * abs(stride) for size, stride in zip(sizes, strides)) > _MOST_SMALL_OFFSET


def _kernel(function: str, named: dict[str, Place], is_causal: bool, kernels: Kernels) -> Launcher:
    constants = {
        "THREADS": _THREADS,
        "PATCH": PATCH,
        "WIDTH": named["query"].spec.shape[3],
        "VALUE_WIDTH": named["value"].spec.shape[3],
        "IS_CAUSAL": is_causal,
        "FOR_BIAS": "by_score" in named and function == "by_query",
        **{f"HAS_{name.upper()}": name in named for name in Operands._field_defaults},
    }
    types = {
        "Half": c_type(named["query"].spec.dtype),
        "Bias": c_type(named.get("bias", named["query"]).spec.dtype),
        "Offset": "int64" if any(map(_is_vast, named.values())) else "int",
    }
    is_narrow = constants["WIDTH"] + constants["VALUE_WIDTH"] <= 128
    resident = 3 if function == "mix" or is_narrow else 2  # more would spill registers
    return Handwritten(_HEADERS, types, constants).kernel(function, kernels, resident)
