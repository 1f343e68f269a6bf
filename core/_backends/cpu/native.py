"""The library calls that have kernels of our own: attention, and products of few rows or in int8.

Each is bound to the layouts of its operands and results once, and then takes only their addresses.
"""

from __future__ import annotations

import functools
import struct
from collections.abc import Callable, Sequence

import numpy as np

from singe._backends.cpu import team
from singe._backends.cpu.compiler import find_compiler
from singe._engine.op import Call
from singe._primitives.attention import Attention, AttentionGradient
from singe._primitives.base import Array
from singe._primitives.matmul import Matmul
from singe._primitives.quantized import QuantizedLinear
from singe._types import dtypes
from singe._types.layout import Layout, layout_of

Kernel = Callable[..., object]  # takes a team, and the addresses of the operands and the results

_FEW_ROWS = 48  # with more, BLAS's copy of the weight pays
_LARGE_WEIGHT = 1 << 16  # elements
_MANY_SCORES = 1 << 13


def replaces_decomposition(call: Call) -> bool:
    """Whether it is an op without a NumPy function, for which `bound` has a kernel."""
    if isinstance(call.op, Attention | AttentionGradient):
        query, key, value = call.inputs[:3]
        is_large = query.shape[0] * query.shape[1] * query.shape[2] * key.shape[2] >= _MANY_SCORES
        suits = query.dtype == dtypes.float32 and is_large and query.shape[3] * value.shape[3] > 0
    else:
        suits = isinstance(call.op, QuantizedLinear) and call.output.numel > 0
    return suits and find_compiler() is not None


def has_few_rows(call: Call) -> bool:
    """Whether it is a product of a few rows with a large matrix."""
    if not isinstance(call.op, Matmul) or call.output.dtype != dtypes.float32:
        return False
    x, weight = call.inputs
    is_short = len(x.shape) == 2 and 0 < x.shape[0] <= _FEW_ROWS
    return is_short and weight.numel >= _LARGE_WEIGHT and find_compiler() is not None


def headers(call: Call) -> tuple[str, ...]:
    """Those of the library that has a supported call's kernel, if any does."""
    if isinstance(call.op, QuantizedLinear):
        return "vectors.h", "dot.h", "int8.h"
    if isinstance(call.op, Attention):
        return "vectors.h", "attention.h"
    if isinstance(call.op, AttentionGradient):
        return "vectors.h", "attention.h", "attention_gradient.h"
    return ("vectors.h", "few_rows.h") if has_few_rows(call) else ()


def bound(call: Call, layouts: Sequence[Layout]) -> Kernel | None:
    """The kernel for operands and results that lie so, if there is one. Offsets are ignored."""
    strides = [layout.strides for layout in layouts]
    if isinstance(call.op, QuantizedLinear):
        return _int8(call, call.op)
    if isinstance(call.op, Attention):
        return _attention(call, call.op, strides)
    if isinstance(call.op, AttentionGradient):
        return _attention(call, call.op.forward, strides)
    return _few_rows(call, strides) if has_few_rows(call) else None


def _int8(call: Call, op: QuantizedLinear) -> Kernel:
    x, _, scale, *zero_point = call.inputs
    (rows, depth), columns = x.shape, call.output.shape[1]
    scales_a_row = scale.shape[1] if scale.shape else 0
    sizes = (rows, columns, depth, op.is_int4, op.block_size or depth, scales_a_row)
    name = "multiply_affine" if zero_point else "multiply_symmetric"
    return _kernel(call, name, struct.pack("6q", *sizes))


def _attention(call: Call, op: Attention, strides: Sequence[Sequence[int]]) -> Kernel:
    query, key, value = (spec.shape for spec in call.inputs[:3])
    sizes = [bool(op.is_causal), *query[:2], key[1], query[2], key[2], query[3], value[3]]
    sizes += [stride for each in strides for stride in each[:3]]
    words = struct.pack(f"d{len(sizes)}q", op.scale, *sizes)
    return _kernel(call, "attend" if call.op is op else "attend_backward", words)


def _few_rows(call: Call, strides: Sequence[Sequence[int]]) -> Kernel | None:
    (x_pitch, x_step), (weight_step, weight_pitch), (out_pitch, out_step) = strides
    if not x_step == weight_step == out_step == 1:
        return None
    sizes = (*call.output.shape, call.inputs[0].shape[1], x_pitch, weight_pitch, out_pitch)
    return _kernel(call, "multiply_few_rows", struct.pack("6q", *sizes))


def _kernel(call: Call, name: str, sizes: bytes) -> Kernel:
    function = team.function(name, 2 + len(call.inputs) + len(call.outputs), headers(call))
    return lambda threads, *addresses: function(threads, sizes, *addresses)


def on_arrays(call: Call) -> Callable[..., Array | list[Array]]:
    """Like the op's `compute`, for a call that `replaces_decomposition` or `has_few_rows`."""
    kernel_for = functools.cache(functools.partial(bound, call))

    def compute(*operands: Array) -> Array | list[Array]:
        results = [np.empty(spec.shape, spec.dtype.dtype) for spec in call.outputs]
        arrays = [*(_as_it_must_lie(call, np.asarray(each)) for each in operands), *results]
        kernel = kernel_for(tuple(layout_of(a.shape, a.strides, a.itemsize) for a in arrays))
        if kernel is None:
            return call.op.compute(call, *arrays)
        kernel(team.current(), *(array.ctypes.data for array in arrays))
        return results if len(results) > 1 else results[0]

    return compute


def _as_it_must_lie(call: Call, array: Array) -> Array:
    """What the planner's `Demands` see to in a compiled plan."""
    if isinstance(call.op, Matmul):
        return array
    may_have_gaps = not isinstance(call.op, QuantizedLinear) and array.strides[-1] == array.itemsize
    return array if may_have_gaps else np.ascontiguousarray(array)
