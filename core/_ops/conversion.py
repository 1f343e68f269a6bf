"""Between dtypes, between devices, and out to Python."""

from __future__ import annotations

import enum
import functools
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine.dispatch import apply
from singe._engine.exporting import replaceable
from singe._engine.handle import Handle
from singe._engine.modes import modes
from singe._engine.reading import copy_of, read, shared_array
from singe._engine.shortcuts import apply_unary
from singe._primitives.base import Array
from singe._primitives.elementwise import Cast
from singe._primitives.moves import CLONE, Transfer
from singe._types import dtypes
from singe._types.device import Device, DeviceLike
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "channels_last", "channels_last_3d", "clone", "contiguous_format", "layout",
    "legacy_contiguous_format", "memory_format", "preserve_format", "sparse_bsc", "sparse_bsr",
    "sparse_coo", "sparse_csc", "sparse_csr", "strided",
]  # fmt: skip


class MemoryFormat(enum.Enum):
    """A speed hint that changes nothing: the planner chooses layouts."""

    CONTIGUOUS = enum.auto()
    CHANNELS_LAST = enum.auto()
    CHANNELS_LAST_3D = enum.auto()
    PRESERVE = enum.auto()


contiguous_format, channels_last, channels_last_3d, preserve_format = MemoryFormat


class TensorLayout(enum.Enum):
    """How a tensor holds its elements. singe's are strided, which is dense, or sparse_coo."""

    STRIDED = enum.auto()
    SPARSE_COO = enum.auto()
    SPARSE_CSR = enum.auto()
    SPARSE_CSC = enum.auto()
    SPARSE_BSR = enum.auto()
    SPARSE_BSC = enum.auto()

    def __repr__(self) -> str:
        return f"singe.{self.name.lower()}"

    __str__ = __repr__


strided, sparse_coo, sparse_csr, sparse_csc, sparse_bsr, sparse_bsc = TensorLayout
legacy_contiguous_format = contiguous_format
layout, memory_format = TensorLayout, MemoryFormat


def check_dense(layout: TensorLayout | None) -> None:
    """For the `layout` of a function that makes dense tensors."""
    if layout is not None and layout is not strided:
        raise NotImplementedError(
            f"this makes only strided tensors, not {layout}; use sparse_coo_tensor or to_sparse()"
        )


def destination(
    targets: tuple[Any, ...], device: DeviceLike | None, dtype: Any
) -> tuple[Device | None, Dtype | None]:
    """The device and dtype that the arguments of a `to` name."""
    for target in targets:
        if isinstance(target, Handle):
            device, dtype = target._spec.device, target._spec.dtype
        elif isinstance(target, str):
            device = target
        elif isinstance(target, int):
            device = f"cuda:{target}"
        elif target is not None:
            dtype = target
    place = None if device is None else Device(device)
    return place, None if dtype is None else dtypes.as_dtype(dtype)


def to(
    input: Tensor,
    *targets: Tensor | Dtype | DeviceLike | None,
    device: DeviceLike | None = None,
    dtype: Dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """On a device, in a dtype, or like another tensor. It is `self` if nothing changes.

    With `non_blocking`, a large copy to a GPU runs while that GPU is busy with earlier work.
    """
    if len(targets) == 1 and type(targets[0]) is Dtype and device is None:  # the commonest call
        place, dtype = None, targets[0]
    else:
        place, dtype = destination(targets, device, dtype)
    result, spec = input, input._value.spec
    if dtype is not None and dtype is not spec.dtype:
        result = apply_unary(_cast_to(dtype), result)
    if place is not None and place is not spec.device:
        result = apply(Transfer(place, non_blocking), result)
    return clone(input) if copy and result is input else result


_cast_to = functools.cache(Cast)  # an op that is the same object needs no comparing


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """In the dtype of `other`, and on its device."""
    return input.to(other)


def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A copy, which shares no writes with `input`. Gradients flow back through it."""
    return apply(CLONE, input)


def numpy(input: Tensor, *, force: bool = False) -> Array:
    """An array that shares its writes with this tensor, or else a copy.

    It is a copy where PyTorch would refuse: on a GPU, or while autodiff follows the tensor.
    """
    may_share = input.device.is_host and (force or not (modes.grad and input.requires_grad))
    return shared_array(input) if may_share else copy_of(input)


@replaceable
def tolist(input: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    array = read(input)
    return (array.astype(np.float32) if array.dtype.kind == "V" else array).tolist()


def item(input: Tensor) -> Any:
    """The one value, as a Python number."""
    if input.numel() != 1:
        reason = "only a tensor of one element is a number; reduce it first, as with .any()"
        raise ShapeError(reason).naming("item", input)
    values = tolist(input)
    for _ in input.shape:
        (values,) = values
    return values
