"""singe stores uint16, uint32 and uint64 but can't compute in them, so operators get int64."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx

import singe
from singe import Tensor
from singe.record.onnx._graph import Node

_UNSIGNED = {np.dtype(each) for each in (np.uint16, np.uint32, np.uint64)}
# These give the same bits whether or not the top bit is read as a sign.
_SIGN_BLIND = {
    "Add", "Sub", "Mul", "BitwiseAnd", "BitwiseOr", "BitwiseXor", "BitwiseNot", "Equal", "Where",
    "Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Split", "Squeeze", "Transpose",
    "Unsqueeze",
}  # fmt: skip


def is_unsigned(value: Any) -> bool:
    return isinstance(value, Tensor) and value.dtype in _UNSIGNED


def joined(join: Callable[..., Tensor], tensors: Sequence[Tensor], axis: int = 0) -> Tensor:
    """`singe.stack` or `singe.cat`, for tensors that may be unsigned."""
    if not any(map(is_unsigned, tensors)):
        return join(tensors, axis)
    return join([each.to(singe.int64) for each in tensors], axis).to(tensors[0].dtype)


def widened(node: Node, arguments: Sequence[Any]) -> list[Any]:
    """The arguments, with int64 for each unsigned tensor. Raises where that would be inexact."""
    wide = [each.to(singe.int64) if is_unsigned(each) else each for each in arguments]
    if node.op_type not in _SIGN_BLIND:
        for old, new in zip(arguments, wide):
            if old is not new and old.dtype == np.uint64 and (new.numpy() < 0).any():
                raise NotImplementedError("singe can't compute with uint64 values of 2**63 or more")
    return wide


def narrowed(node: Node, arguments: Sequence[Any], results: Sequence[Any]) -> list[Any]:
    """The results, cast back wherever ONNX gives them the type of an unsigned input."""
    schema = onnx.defs.get_schema(node.op_type, node.opset)

    def type_name(formals: Sequence[Any], position: int) -> str:
        return formals[min(position, len(formals) - 1)].type_str

    dtypes = {
        type_name(schema.inputs, position): argument.dtype
        for position, argument in enumerate(arguments)
        if is_unsigned(argument)
    }
    return [
        result.to(dtypes.get(type_name(schema.outputs, position)))
        if isinstance(result, Tensor)
        else result
        for position, result in enumerate(results)
    ]
