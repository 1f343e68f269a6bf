"""New tensors, from data or from a shape."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

import numpy as np

from singe._engine.backend import backend_of
from singe._engine.dispatch import apply, snapshot, value_of
from singe._engine.exporting import replaceable
from singe._engine.handle import Handle, wrap
from singe._engine.modes import modes
from singe._engine.reading import share_with_numpy
from singe._engine.value import Value
from singe._ops.arguments import Integers, as_shape
from singe._ops.conversion import MemoryFormat, TensorLayout, check_dense
from singe._ops.exchange import from_cuda_array
from singe._ops.overflow import check_fits
from singe._primitives.base import Array
from singe._primitives.sources import Arange, Full
from singe._types import device as devices
from singe._types import dtypes
from singe._types.device import CPU, Device, DeviceLike, device_or_default
from singe._types.dtypes import Dtype
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

    Scalar: TypeAlias = complex | np.generic | Tensor  # the tensor has one element

__all__ = [
    "arange", "as_tensor", "empty", "empty_like", "from_numpy", "frombuffer", "full", "full_like",
    "get_default_device", "ones", "ones_like", "scalar_tensor", "set_default_device", "tensor",
    "zeros", "zeros_like",
]  # fmt: skip


class FactoryOptions(TypedDict, total=False):
    """The keywords of a function that makes a tensor."""

    dtype: Dtype | None
    layout: TensorLayout | None
    device: DeviceLike | None
    requires_grad: bool
    pin_memory: bool


class LikeOptions(FactoryOptions, total=False):
    """The keywords of a function that makes a tensor like another."""

    memory_format: MemoryFormat | None


def set_default_device(device: DeviceLike | None) -> None:
    """Where new tensors and layers go when they are given no device. None is the CPU."""
    devices.process_default = backend_of(Device(CPU if device is None else device)).device


def get_default_device() -> Device:
    """The device of the `with` block, or the one that `set_default_device` chose, or the CPU."""
    return device_or_default(None)


def adopt(array: Array, device: Device = CPU) -> Tensor:
    """A tensor around an array that nobody will use again. On the CPU nothing is copied."""
    host = Spec(array.shape, dtypes.as_dtype(array.dtype), CPU)
    result = wrap(Value(host, backend_of(CPU).from_host(array)))
    return result if device is CPU else result.to(device)


def spec_for(shape: Sequence[int], dtype: Any, device: DeviceLike | None, default: Dtype) -> Spec:
    """The spec that a factory's arguments ask for. Raises if the device can't be used."""
    dtype = default if dtype is None else dtypes.as_dtype(dtype)
    return Spec(shape, dtype, backend_of(device_or_default(device)).device)


def like(input: Tensor, options: Mapping[str, object]) -> dict[str, Any]:
    """A factory's options, with the dtype and device of `input` where none is given."""
    given = {k: v for k, v in options.items() if v is not None and k != "memory_format"}
    return {"dtype": input.dtype, "device": input.device, **given}


@replaceable
def tensor(
    data: Any,
    dtype: Dtype | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
    layout: TensorLayout | None = None,
) -> Tensor:
    """A copy of an array, a tensor, a number or nested lists.

    Args:
        dtype: By default the data's own; for Python's floats, the default dtype.
        device: By default that of a tensor, and otherwise the default device.
        requires_grad: Whether the result is a leaf that collects a gradient.
    """
    check_dense(layout)
    if not isinstance(data, Handle) and hasattr(data, "__cuda_array_interface__"):
        data = from_cuda_array(data)
    if isinstance(data, Handle):
        copy = wrap(snapshot(data)).to(device=device, dtype=dtype)
        return copy.requires_grad_(requires_grad)
    array = np.array(data, None if dtype is None else dtypes.as_dtype(dtype))
    if array.dtype.kind in "OUSMm" or array.dtype.names:
        raise TypeError(f"can't make a tensor of {array.dtype} data; pass numbers of one shape")
    if dtype is None and array.dtype in (np.float64, np.complex128) and not _has_dtype(data):
        array = array.astype(dtypes.default_float if array.dtype == np.float64 else np.complex64)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return adopt(array, device_or_default(device)).requires_grad_(requires_grad)


def _has_dtype(data: Any) -> bool:
    while isinstance(data, list | tuple) and data:
        data = data[0]
    return hasattr(data, "dtype")


def as_tensor(data: Any, dtype: Dtype | None = None, device: DeviceLike | None = None) -> Tensor:
    """`data` as a tensor. A tensor or an array of that dtype and device shares its memory."""
    if isinstance(data, Handle):
        return data.to(device=device, dtype=dtype)  # type: ignore[attr-defined]
    is_kept = isinstance(data, np.ndarray) and (
        dtype is None or dtypes.as_dtype(dtype) == data.dtype
    )
    return (
        from_numpy(data)
        if is_kept and device_or_default(device).is_host
        else tensor(data, dtype, device)
    )


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor that shares its memory with the array: each sees the other's writes.

    An array of another byte order, which PyTorch refuses, is copied, as is a read-only one when the
    tensor is first written.
    """
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(
            f"from_numpy takes an array, not {type(ndarray).__name__}; use singe.tensor"
        )
    dtype = ndarray.dtype
    if dtype.kind in "OUSMm" or dtype.names or not (dtype.isnative and ndarray.flags.aligned):
        return tensor(ndarray, device=CPU)
    return share_with_numpy(ndarray)


def frombuffer(buffer: Any, *, dtype: Dtype, count: int = -1, offset: int = 0) -> Tensor:
    """`count` elements of a bytes-like object, from the byte at `offset`. It shares the memory."""
    return from_numpy(np.frombuffer(buffer, dtypes.as_dtype(dtype), count, offset))


def full(
    size: Sequence[int],
    fill_value: Scalar,
    *,
    dtype: Dtype | None = None,
    layout: TensorLayout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A tensor of one value, whose type gives the default dtype."""
    check_dense(layout)
    value: Any = fill_value
    if hasattr(value, "item"):
        if isinstance(value, Handle) and modes.recorder.maps(value_of(value)):  # it can't be read
            filler = tensor(value, dtype, device_or_default(device)).view(())
            return filler.expand(size).clone().requires_grad_(requires_grad)
        value = value.item()
    if isinstance(value, complex):
        dtype = dtypes.complex64 if dtype is None else dtypes.as_dtype(dtype)
        if value.imag and dtype.kind not in "cb":
            raise OverflowError(f"{value} doesn't fit in {dtype.name}; use complex64")
        return tensor(np.full(size, value), dtype, device, requires_grad)
    default = dtypes.default_of(dtypes.kind(dtypes.as_dtype(value.__class__)))
    spec = spec_for(as_shape([size]), dtype, device, default)
    check_fits(value, spec.dtype)
    return apply(Full(spec), value).requires_grad_(requires_grad)


def scalar_tensor(s: Scalar, **options: Unpack[FactoryOptions]) -> Tensor:
    """A 0-d tensor, by default of the default dtype."""
    options["dtype"] = options.get("dtype") or dtypes.default_float
    return full((), s, **options)


def zeros(
    *sizes: Integers, size: Sequence[int] | None = None, **options: Unpack[FactoryOptions]
) -> Tensor:
    """A tensor of zeros. The options are those of `full`."""
    return full(as_shape(sizes) if size is None else size, 0.0, **options)


def ones(
    *sizes: Integers, size: Sequence[int] | None = None, **options: Unpack[FactoryOptions]
) -> Tensor:
    """A tensor of ones. The options are those of `full`."""
    return full(as_shape(sizes) if size is None else size, 1.0, **options)


def empty(
    *sizes: Integers,
    size: Sequence[int] | None = None,
    memory_format: MemoryFormat | None = None,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """The same as `zeros`: singe never shows uninitialized memory."""
    return zeros(*sizes, size=size, **options)


def full_like(input: Tensor, fill_value: Scalar, **options: Unpack[LikeOptions]) -> Tensor:
    """`full`, with the shape, dtype and device of `input`."""
    check_dense(input.layout)
    return full(input.shape, fill_value, **like(input, options))


def zeros_like(input: Tensor, **options: Unpack[LikeOptions]) -> Tensor:
    """`zeros`, with the shape, dtype and device of `input`."""
    return full_like(input, 0, **options)


def ones_like(input: Tensor, **options: Unpack[LikeOptions]) -> Tensor:
    """`ones`, with the shape, dtype and device of `input`."""
    return full_like(input, 1, **options)


def empty_like(input: Tensor, **options: Unpack[LikeOptions]) -> Tensor:
    """The same as `zeros_like`."""
    return zeros_like(input, **options)


def new_full(
    input: Tensor,
    size: Sequence[int],
    fill_value: Scalar,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """`full`, with this tensor's dtype and device."""
    return full(size, fill_value, **like(input, options))


def new_zeros(
    input: Tensor,
    *sizes: Integers,
    size: Sequence[int] | None = None,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """`zeros`, with this tensor's dtype and device."""
    return zeros(*sizes, size=size, **like(input, options))


def new_ones(
    input: Tensor,
    *sizes: Integers,
    size: Sequence[int] | None = None,
    **options: Unpack[FactoryOptions],
) -> Tensor:
    """`ones`, with this tensor's dtype and device."""
    return ones(*sizes, size=size, **like(input, options))


def new_tensor(input: Tensor, data: Any, **options: Unpack[FactoryOptions]) -> Tensor:
    """`tensor`, with this tensor's dtype and device."""
    return tensor(data, **like(input, options))


def arange(
    start: Scalar = 0,
    end: Scalar | None = None,
    step: Scalar = 1,
    *,
    dtype: Dtype | None = None,
    layout: TensorLayout | None = None,
    device: DeviceLike | None = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """From `start` up to `end` but without it; with one argument, from 0."""
    check_dense(layout)
    bounds: tuple[Any, ...] = (0, start, step) if end is None else (start, end, step)
    first, stop, stride = (each.item() if hasattr(each, "item") else each for each in bounds)
    if stride == 0 or (stop - first) * stride < 0:
        raise ValueError(f"arange can't get from {first} to {stop} in steps of {stride}")
    is_whole = all(isinstance(each, int) for each in (first, stop, stride))
    count = -((first - stop) // stride) if is_whole else math.ceil((stop - first) / stride)
    spec = spec_for([count], dtype, device, dtypes.int64 if is_whole else dtypes.default_float)
    values = apply(Arange(spec.like(dtype=dtypes.int64 if is_whole else dtypes.float64)))
    if (first, stride) != (0, 1):
        values = values * stride + first
    return values.to(spec.dtype).requires_grad_(requires_grad)
