"""Sequences, which are lists of tensors, and optionals, which may be None."""

from typing import Any

import singe
from singe import Tensor
from singe._types.dtypes import Dtype
from singe.record.onnx._registry import operator
from singe.record.onnx._unsigned import joined
from singe.record.onnx._values import Host, Value, on_host, read_vector

Tensors = list[Tensor]


@operator("SequenceEmpty")
def empty(*, dtype: Dtype | None = None) -> Tensors:
    return []


@operator("SequenceConstruct", takes_any_dtype=True)
def construct(*tensors: Tensor) -> Tensors:
    return list(tensors)


@operator("SequenceLength")
def length(tensors: Tensors) -> Host:
    return on_host(len(tensors))


@operator("SequenceAt")
def at(tensors: Tensors, position: int) -> Tensor:
    return tensors[position]


@operator("SequenceInsert", takes_any_dtype=True)
def insert(tensors: Tensors, tensor: Tensor, position: int | None = None) -> Tensors:
    position = len(tensors) if position is None else position
    if abs(position) > len(tensors):
        raise IndexError(f"position {position} is outside a sequence of {len(tensors)}")
    return [*tensors[:position], tensor, *tensors[position:]]


@operator("SequenceErase")
def erase(tensors: Tensors, position: int = -1) -> Tensors:
    kept = list(tensors)
    del kept[position]
    return kept


@operator("SplitToSequence", takes_any_dtype=True)
def split(
    x: Tensor, sizes: Tensor | Host | None = None, *, axis: int = 0, keepdims: int = 1
) -> Tensors:
    if sizes is None:
        return list(x.split(1, axis) if keepdims else x.unbind(axis))
    return list(x.split(read_vector(sizes) if sizes.shape else read_vector(sizes)[0], axis))


@operator("ConcatFromSequence")
def concat(tensors: Tensors, *, axis: int, new_axis: int = 0) -> Tensor:
    return joined(singe.stack if new_axis else singe.cat, tensors, axis)


@operator("Optional", takes_any_dtype=True)
def optional(value: Value = None, *, type: Any = None) -> tuple[Value]:
    return (value,)


@operator("OptionalHasElement")
def has_element(value: Value = None) -> Host:
    return on_host(value is not None)


@operator("OptionalGetElement", takes_any_dtype=True)
def get_element(value: Value) -> Value:
    if value is None:
        raise ValueError("the optional is empty")
    return value
