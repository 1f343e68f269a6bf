"""Trading arrays with other libraries, by DLPack and the CUDA array interface.

A tensor never shares writable memory, so both directions copy, on the device where the data is.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

import singe
from singe._engine import dtypes
from singe._engine.device import Device
from singe._engine.opaque import Opaque

if TYPE_CHECKING:
    from singe import Tensor

__all__ = ["from_dlpack"]

_CPU, _CUDA, _PINNED, _MANAGED = 1, 2, 3, 13  # DLPack's device types
_UNSIGNED, _BFLOAT = 1, 4  # its type codes. NumPy has no bfloat16, so we relabel uint16.
_HEADER_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}


class _Header(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("type_code", ctypes.c_uint8),
    )


def _header_of(capsule: Any) -> _Header:
    arguments = (ctypes.py_object, ctypes.c_char_p)
    is_named = ctypes.PYFUNCTYPE(ctypes.c_int, *arguments)(("PyCapsule_IsValid", ctypes.pythonapi))
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)
    for name, offset in _HEADER_OFFSETS.items():
        if is_named(capsule, name):
            address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
            return _Header.from_address(address + offset)
    raise TypeError(
        "from_dlpack takes an object with __dlpack__, or a capsule that was not used before, "
        f"not this {type(capsule).__name__}"
    )


class _Capsule:
    """A bare capsule, as the producer that NumPy and CuPy expect."""

    def __init__(self, capsule: Any) -> None:
        self.capsule, self.header = capsule, _header_of(capsule)

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.header.device_type, self.header.device_id


class _Visit(Opaque):
    """Calls a function with the array behind a tensor, on its device and stream."""

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self.function = function

    def run(self, xp: ModuleType, array: Any) -> Any:
        self.result = self.function(array)
        return xp.zeros(0)

    def result_for(self, input: Tensor) -> Any:
        self(input.detach())
        return self.result


class _Import(Opaque):
    """Copies the GPU array that a function of CuPy makes. Its operand only names the device."""

    def __init__(self, borrow: Callable[[ModuleType], Any]) -> None:
        self.borrow = borrow

    def run(self, xp: ModuleType, placeholder: Any) -> Any:
        borrowed = self.borrow(xp)
        copy = borrowed.copy()
        xp.cuda.get_current_stream().synchronize()  # the owner may write again on its own stream
        return copy

    def on(self, index: int) -> Tensor:
        return self(singe.empty(1, device=Device("cuda", index)))[0]


def from_dlpack(ext_tensor: Any, *, device: str | None = None, copy: bool | None = None) -> Tensor:
    """A copy of an array from PyTorch, NumPy, CuPy, JAX or any other producer of DLPack."""
    if copy is False:
        raise BufferError("a tensor never shares memory with another library; allow the copy")
    if isinstance(ext_tensor, singe.Tensor | np.ndarray):
        return singe.tensor(ext_tensor, device=device)
    source = ext_tensor if hasattr(ext_tensor, "__dlpack__") else _Capsule(ext_tensor)
    kind, index = source.__dlpack_device__()
    if kind in (_CUDA, _MANAGED):
        return _Import(lambda xp: xp.from_dlpack(source)).on(index).to(device=device)
    if kind not in (_CPU, _PINNED):
        raise BufferError(f"singe can't read DLPack device type {kind}; move the array to the CPU")
    capsule = _Capsule(source.__dlpack__())
    if capsule.header.type_code != _BFLOAT:
        return singe.tensor(np.from_dlpack(capsule), device=device)
    capsule.header.type_code = _UNSIGNED
    return singe.tensor(np.from_dlpack(capsule).view(dtypes.bfloat16), device=device)


def from_cuda_array(source: Any) -> Tensor:
    """A copy of an object that has `__cuda_array_interface__`."""
    if hasattr(source, "__dlpack__"):
        return from_dlpack(source)
    import cupy

    return _Import(lambda xp: xp.asarray(source)).on(cupy.asarray(source).device.id)


def dlpack_device(input: Tensor) -> tuple[int, int]:
    return (_CUDA, input.device.index or 0) if input.is_cuda else (_CPU, 0)


def to_dlpack(
    input: Tensor,
    *,
    stream: Any = None,
    max_version: tuple[int, int] | None = None,
    dl_device: tuple[int, int] | None = None,
    copy: bool | None = None,
) -> Any:
    """A capsule that holds a copy, for another library's `from_dlpack`."""
    if copy is False:
        raise BufferError("a tensor never shares memory with another library; allow the copy")
    if dl_device is not None:
        kind, index = dl_device
        if kind not in (_CPU, _CUDA):
            raise BufferError(f"singe can't export to DLPack device type {kind}")
        input = input.to("cpu" if kind == _CPU else Device("cuda", index))
    if input.is_cuda:
        visit = _Visit(lambda a: a.copy().__dlpack__(stream=stream, max_version=max_version))
        return visit.result_for(input)
    if input.dtype != dtypes.bfloat16:
        return input.numpy().__dlpack__(max_version=max_version)
    capsule = input.numpy().view(np.uint16).__dlpack__(max_version=max_version)
    _header_of(capsule).type_code = _BFLOAT
    return capsule


def cuda_array_interface(input: Tensor) -> dict[str, Any]:
    """Describes a copy that lives as long as the tensor, and is refreshed by each request.

    This interface has no way to release memory, so a new copy for each request would pile up.
    """
    if not input.is_cuda:
        raise AttributeError("only a tensor on a GPU has __cuda_array_interface__")
    mirrors = vars(input).setdefault("_cuda_mirrors", {})
    key = (input.shape, input.dtype, input.device)

    def refresh(array: Any) -> dict[str, Any]:
        if key in mirrors:
            mirrors[key][...] = array
        else:
            mirrors[key] = array.copy()
        return mirrors[key].__cuda_array_interface__

    return _Visit(refresh).result_for(input)
