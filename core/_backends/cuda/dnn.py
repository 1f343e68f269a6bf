"""Convolution and attention through cuDNN's graph API."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from singe._backends import diskcache
from singe._backends.cuda import frontend
from singe._backends.cuda.libraries import Algorithm
from singe._engine import dtypes
from singe._engine.modes import Settings
from singe._engine.op import Call, Op
from singe._engine.value import Shape
from singe._jit.schedule import Place
from singe._primitives.attention import Attention, AttentionGradient
from singe._primitives.conv import Conv, ConvFilter, ConvImage, Convolution

cudnn = frontend()
_DATA = {
    dtypes.float32: cudnn.data_type.FLOAT,
    dtypes.float16: cudnn.data_type.HALF,
    dtypes.bfloat16: cudnn.data_type.BFLOAT16,
}
_DIRECTIONS = {Conv: "conv_fprop", ConvImage: "conv_dgrad", ConvFilter: "conv_wgrad"}
_UNSUPPORTED = (cudnn.cudnnGraphNotSupportedError, RuntimeError)


class Cudnn:
    def __init__(self, device_name: str) -> None:
        self._handle, self._device_name = cudnn.create_handle(), device_name
        self.version: int = cudnn.backend_version()

    def algorithms(
        self, call: Call, places: Sequence[Place], settings: Settings, first: int
    ) -> Iterator[Algorithm]:
        if not isinstance(call.op, Convolution):
            yield self._attention(call, places, settings)
            return
        try:
            graph = self._planned(call, places, settings)
        except cudnn.cudnnGraphNotSupportedError:
            return
        most_workspace = max(32 << 20, 2 * sum(place.spec.nbytes for place in places))
        for number in range(first, graph.get_execution_plan_count()):
            try:
                graph.build_plan_at_index(number)
            except _UNSUPPORTED:
                continue
            if (nbytes := graph.get_workspace_size_plan_at_index(number)) <= most_workspace:
                execute = functools.partial(graph.execute_plan_at_index, index=number)
                yield Algorithm(number, nbytes, functools.partial(self._enqueue, execute))

    def _attention(self, call: Call, places: Sequence[Place], settings: Settings) -> Algorithm:
        """cuDNN takes half a second to compile an engine, so we take its first, and keep it."""
        operands = [(place.spec, place.layout.strides) for place in places]
        key = repr(
            (self._device_name, self.version, cudnn.__version__, call.op, operands, settings)
        )
        if stored := diskcache.read("cudnn", key):
            graph = cudnn.pygraph(handle=self._handle)
            graph.deserialize(self._handle, list(stored))
        else:
            graph = self._planned(call, places, settings)
            graph.build_plans()
            diskcache.write("cudnn", key, bytes(graph.serialize()))
        return Algorithm(
            0, graph.get_workspace_size(), functools.partial(self._enqueue, graph.execute)
        )

    def _planned(self, call: Call, places: Sequence[Place], settings: Settings) -> Any:
        graph = self._describe(call, places, settings)
        graph.validate()
        graph.build_operation_graph()
        graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
        graph.deselect_numeric_notes(_unwanted(call, settings))
        graph.check_support()
        return graph

    def _describe(self, call: Call, places: Sequence[Place], settings: Settings) -> Any:
        single = _DATA[dtypes.float32]
        graph = cudnn.pygraph(
            io_data_type=_DATA[call.output.dtype], intermediate_data_type=single,
            compute_data_type=single, handle=self._handle,
        )  # fmt: skip
        geometry = _image_geometry if isinstance(call.op, Convolution) else _heads_geometry
        operands = [
            graph.tensor(*geometry(place), data_type=_DATA[place.spec.dtype])
            for place in places[: len(call.inputs)]
        ]
        results = _connect(graph, call.op, operands, settings)
        for result, place in zip(results, places[len(call.inputs) :], strict=True):
            shape, strides = geometry(place)
            result.set_output(True).set_dim(shape).set_stride(strides)
            result.set_data_type(_DATA[place.spec.dtype])
        for uid, tensor in enumerate([*operands, *results], 1):
            tensor.set_uid(uid)
        return graph

    def _enqueue(
        self, execute: Callable[..., None], addresses: Sequence[int], workspace: int, stream: Any
    ) -> None:
        cudnn.set_stream(handle=self._handle, stream=stream.ptr)
        execute(dict(enumerate(addresses, 1)), workspace, handle=self._handle)


def _connect(graph: Any, op: Op, operands: list[Any], settings: Settings) -> Sequence[Any]:
    if isinstance(op, Convolution):
        moves = {"padding": 0, "stride": 1, "dilation": 1}
        options = {name: _planar(getattr(op.geometry, name), fill) for name, fill in moves.items()}
        return [getattr(graph, _DIRECTIONS[type(op)])(*operands, **options)]
    if isinstance(op, Attention):
        return graph.sdpa(
            **dict(zip("qkv", operands)), generate_stats=True, attn_scale=op.scale,
            use_causal_mask=op.is_causal,
        )  # fmt: skip
    assert isinstance(op, AttentionGradient)
    return graph.sdpa_backward(
        **dict(zip(("q", "k", "v", "dO", "o", "stats"), operands)), attn_scale=op.forward.scale,
        use_causal_mask=op.forward.is_causal, use_deterministic_algorithm=settings.deterministic,
    )  # fmt: skip


def _unwanted(call: Call, settings: Settings) -> list[Any]:
    note = cudnn.numerical_note
    if not isinstance(call.op, Convolution):
        return []
    unwanted = [note.DOWN_CONVERT_INPUTS, note.REDUCED_PRECISION_REDUCTION]
    if settings.deterministic:
        unwanted.append(note.NONDETERMINISTIC)
    if call.output.dtype == dtypes.float32 and not settings.conv_tf32:
        unwanted.append(note.TENSOR_CORE)
    return unwanted


def _planar(sizes: Shape, fill: int) -> list[int]:
    """cuDNN has no convolution in one dimension, so a line is a plane of height 1."""
    return [fill, *sizes] if len(sizes) == 1 else list(sizes)


def _image_geometry(place: Place) -> tuple[list[int], list[int]]:
    """Channels last. cuDNN wants real strides on axes of size 1 too."""
    batch, channels, *spatial = place.spec.shape
    spatial = _planar(tuple(spatial), 1)
    outer, *inner = (channels * math.prod(spatial[n:]) for n in range(len(spatial) + 1))
    return [batch, channels, *spatial], [outer, 1, *inner]


def _heads_geometry(place: Place) -> tuple[list[int], list[int]]:
    shape, strides = list(place.spec.shape), [*place.layout.strides[:-1], 1]
    for axis in (2, 1, 0):
        strides[axis] = strides[axis] or max(
            n * s for n, s in zip(shape[axis + 1 :], strides[axis + 1 :])
        )
    return shape, strides
