"""What convolution and attention share of cuDNN's graph API."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from singe._backends.cuda.loading import frontend
from singe._types import dtypes
from singe._types.dtypes import Dtype

cudnn = frontend()
REFUSALS = (cudnn.cudnnGraphNotSupportedError, RuntimeError, ValueError)
_DATA = {
    dtypes.float32: cudnn.data_type.FLOAT,
    dtypes.float16: cudnn.data_type.HALF,
    dtypes.bfloat16: cudnn.data_type.BFLOAT16,
    dtypes.int32: cudnn.data_type.INT32,
    dtypes.int64: cudnn.data_type.INT64,
}


class Description(NamedTuple):
    """A tensor as cuDNN wants it, with real strides on axes of size 1 too."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: Dtype


@functools.cache
def handle(gpu: int) -> Any:
    """cuDNN's state for the GPU that is current."""
    return cudnn.create_handle()


def new_graph(handle: Any, dtype: Dtype) -> Any:
    single = _DATA[dtypes.float32]
    return cudnn.pygraph(
        io_data_type=_DATA[dtype], intermediate_data_type=single, compute_data_type=single,
        handle=handle,
    )  # fmt: skip


def operand(graph: Any, description: Description) -> Any:
    shape, strides, dtype = description
    return graph.tensor(list(shape), list(strides), data_type=_DATA[dtype])


def mark_results(results: Sequence[Any], descriptions: Sequence[Description]) -> None:
    for result, (shape, strides, dtype) in zip(results, descriptions, strict=True):
        result.set_output(True).set_dim(list(shape)).set_stride(list(strides))
        result.set_data_type(_DATA[dtype])


def find_plans(graph: Any, tensors: Sequence[Any], unwanted: Sequence[Any] = ()) -> None:
    """The plans will take the addresses of `tensors`, in this order."""
    for uid, tensor in enumerate(tensors, 1):
        tensor.set_uid(uid)
    graph.validate()
    graph.build_operation_graph()
    graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
    graph.deselect_numeric_notes(list(unwanted))
    graph.check_support()


def enqueue(
    handle: Any, execute: Callable[..., None], addresses: Sequence[int], workspace: int, stream: Any
) -> None:
    cudnn.set_stream(handle=handle, stream=stream.ptr)
    execute(dict(enumerate(addresses, 1)), workspace, handle=handle)
