"""Between dtypes, between devices, and out to Python."""

from __future__ import annotations

import enum
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine import dtypes
from singe._engine.device import CPU, Device
from singe._engine.dispatch import apply, with_history
from singe._engine.dtypes import Dtype
from singe._engine.errors import ShapeError
from singe._engine.handle import Handle
from singe._engine.op import Op, checked
from singe._engine.value import Spec, Value
from singe._primitives.base import Array
from singe._primitives.elementwise import Cast
from singe._primitives.static import static
from singe._primitives.views import Reshape

if TYPE_CHECKING:
    from singe import Tensor

__all__ = ["channels_last", "channels_last_3d", "clone", "contiguous_format", "preserve_format"]


class MemoryFormat(enum.Enum):
    """A speed hint that changes nothing: the planner chooses layouts."""

    CONTIGUOUS = enum.auto()
    CHANNELS_LAST = enum.auto()
    CHANNELS_LAST_3D = enum.auto()
    PRESERVE = enum.auto()


contiguous_format, channels_last, channels_last_3d, preserve_format = MemoryFormat


@static
class Transfer(Op):
    device: Device

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape, x.dtype, self.device)

    def gradient(self, position: int, grad: Tensor, out: Tensor, x: Tensor) -> Tensor:
        return to(grad, x.device)


def destination(
    targets: tuple[Any, ...], device: str | None, dtype: Any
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
    return device and Device(device), None if dtype is None else dtypes.as_dtype(dtype)  # type: ignore[return-value]


def to(
    input: Tensor,
    *targets: Any,
    device: str | None = None,
    dtype: Any = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: MemoryFormat | None = None,
) -> Tensor:
    """On a device, in a dtype, or like another tensor. It is `self` if nothing changes.

    With `non_blocking`, a large copy to a GPU runs while that GPU is busy with earlier work.
    """
    place, dtype = destination(targets, device, dtype)
    result, spec = input, input._value.spec
    if dtype is not None and dtype != spec.dtype:
        result = _cast(result, dtype)
    if place is not None and place is not spec.device:
        result = _moved(result, place, non_blocking)
    return clone(input) if copy and result is input else result


def _cast(input: Tensor, dtype: Dtype) -> Tensor:
    if input.dtype in dtypes.KINDS and dtype in dtypes.KINDS:
        return apply(Cast(dtype), input)
    # No kernel knows the dtypes that singe only stores, so NumPy converts them.
    value = input._current()
    call = checked(Cast(dtype), value.spec)
    with np.errstate(all="ignore"):
        array = call.op.compute(call, input.device._backend.to_host(value)).astype(dtype)
    result = Value(call.output, input.device._backend.from_host(array))
    return with_history(call, [input._edge], [value], [result])[0]


def _moved(input: Tensor, device: Device, overlaps: bool) -> Tensor:
    value = input._current()
    call = checked(Transfer(device), value.spec)
    data = device._backend.from_host(value.spec.device._backend.to_host(value), overlaps)
    return with_history(call, [input._edge], [value], [Value(call.output, data)])[0]


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """In the dtype of `other`, and on its device."""
    return to(input, other)


def clone(input: Tensor, *, memory_format: MemoryFormat | None = None) -> Tensor:
    """A tensor that shares no writes with `input`. Values are immutable, so nothing is copied."""
    value = input._current()
    call = checked(Reshape(value.spec.shape), value.spec)
    if input._edge is None:
        return with_history(call, [None], [value], [value])[0]
    return apply(call.op, input)


def numpy(input: Tensor, *, force: bool = False) -> Array:
    """A fresh array, from any device and with gradients on."""
    array = input.device._backend.to_host(input._current())
    return array.copy() if input.device is CPU else array


def tolist(input: Tensor) -> Any:
    """The values as nested lists of Python numbers."""
    array = input.device._backend.to_host(input._current())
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
