"""Attention through cuDNN, which takes a tenth of a second or more to plan each shape.

So where lengths keep changing, a plan is made for ragged batches up to a round length. It reads
each call's true lengths, and where its sequences start, from a small table on the GPU.
"""

from __future__ import annotations

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._backends import diskcache
from singe._backends.cuda import dnn
from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.dnn import Description, cudnn
from singe._engine.op import Call, Op
from singe._engine.program import Settings
from singe._planner.demands import is_by_position
from singe._planner.schedule import Place
from singe._primitives.attention import Attention, AttentionGradient
from singe._types import dtypes
from singe._types.dtypes import Dtype

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver

_LEAST_ROUND_LENGTH = 128
_KEY_TILE = 128
_MOST_GRAPHS = 1024


class CudnnAttention:
    def __init__(self, driver: Driver, has_ragged: bool) -> None:
        self._driver, self._handle, self._has_ragged = driver, dnn.handle(driver.index), has_ragged
        self._graph = functools.lru_cache(_MOST_GRAPHS)(self._stored_or_built)
        self.version: int = cudnn.backend_version()

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        """Only cuDNN's first choice, since compiling another would take half a second."""
        is_ragged = self._has_ragged and all(
            is_by_position(place.spec.shape, place.layout) for place in places
        )
        tensors = tuple(map(_rounded_up if is_ragged else _as_it_is, places))
        # Without lengths, backward scores the keys past the end of its last tile as 0. Where all
        # real scores are very low, their weights then overflow.
        has_lengths = is_ragged or (
            isinstance(call.op, AttentionGradient) and call.inputs[1].shape[2] % _KEY_TILE > 0
        )
        try:
            graph = self._graph(call.op, tensors, has_lengths, is_ragged, settings.deterministic)
        except dnn.REFUSALS:
            return
        rows = _table(places)[: None if is_ragged else 2 * has_lengths]
        table = self._driver.allocate(rows.size)
        self._driver.upload(table.ptr, rows.tobytes())

        def enqueue(addresses: Sequence[int], workspace: int, stream: Any) -> None:
            extras = (table.ptr + row * rows.shape[1] for row in range(len(rows)))
            dnn.enqueue(self._handle, graph.execute, [*addresses, *extras], workspace, stream)

        yield Algorithm(0, graph.get_workspace_size(), enqueue)

    def _stored_or_built(self, *request: Any) -> Any:
        key = repr((self._driver.name, self.version, cudnn.__version__, request))
        if stored := diskcache.read("cudnn", key):
            graph = cudnn.pygraph(handle=self._handle)
            graph.deserialize(self._handle, list(stored))
        else:
            graph = self._built(*request)
            diskcache.write("cudnn", key, bytes(graph.serialize()))
        return graph

    def _built(
        self,
        op: Op,
        tensors: Sequence[Description],
        has_lengths: bool,
        is_ragged: bool,
        is_deterministic: bool,
    ) -> Any:
        graph, batch = dnn.new_graph(self._handle, tensors[0].dtype), tensors[0].shape[0]
        forward = op.forward if isinstance(op, AttentionGradient) else op
        assert isinstance(forward, Attention)
        options: dict[str, Any] = {
            "attn_scale": forward.scale,
            "use_causal_mask": forward.is_causal,
        }
        lengths, starts = [], []
        if has_lengths:
            lengths = [_vector(graph, batch, dtypes.int32) for _ in range(2)]
            options.update(use_padding_mask=True, seq_len_q=lengths[0], seq_len_kv=lengths[1])
        if is_ragged:
            starts = [_vector(graph, batch + 1, dtypes.int64) for _ in tensors]
        names = ("q", "k", "v") if op is forward else ("q", "k", "v", "dO", "o", "stats")
        operands = {name: dnn.operand(graph, tensor) for name, tensor in zip(names, tensors)}
        for operand, start in zip(operands.values(), starts):
            operand.set_ragged_offset(start)
        if op is forward:
            results = graph.sdpa(**operands, **options, generate_stats=True)
        else:
            options["use_deterministic_algorithm"] = is_deterministic
            results = graph.sdpa_backward(**operands, **options)
        dnn.mark_results(results, tensors[len(operands) :])
        for result, start in zip(results, starts[len(operands) :]):
            result.set_ragged_offset(start)
        dnn.find_plans(graph, [*operands.values(), *results, *lengths, *starts])
        graph.build_plans()
        return graph


def _vector(graph: Any, size: int, dtype: Dtype) -> Any:
    return dnn.operand(graph, Description((size, 1, 1, 1), (1, 1, 1, 1), dtype))


def _as_it_is(place: Place) -> Description:
    shape, strides = place.spec.shape, [*place.layout.strides[:-1], 1]
    for axis in (2, 1, 0):
        inside = zip(shape[axis + 1 :], strides[axis + 1 :])
        strides[axis] = strides[axis] or max(size * stride for size, stride in inside)
    return Description(shape, tuple(strides), place.spec.dtype)


def _rounded_up(place: Place) -> Description:
    batch, heads, length, width = place.spec.shape
    _, by_head, by_position, _ = place.layout.strides
    length = max(1 << (length - 1).bit_length(), _LEAST_ROUND_LENGTH)
    strides = (length * by_position, by_head or width, by_position, 1)
    return Description((batch, heads, length, width), strides, place.spec.dtype)


def _table(places: Sequence[Place]) -> np.ndarray[Any, Any]:
    """Rows of bytes: the queries' lengths, the keys', and where each tensor's sequences start."""
    batch = places[0].spec.shape[0]
    rows = np.zeros((2 + len(places), (batch + 2) // 2 * 2), np.int64)  # 16-byte aligned
    for row, place in zip(rows[:2], places):
        row.view(np.int32)[:batch] = place.spec.shape[2]
    for row, place in zip(rows[2:], places):
        row[:] = np.arange(row.size) * place.spec.shape[2] * place.layout.strides[2]
    return rows.view(np.uint8)
