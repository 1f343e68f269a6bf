"""Mixed precision: products and convolutions run in 16 bits, and fragile ops in 32."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from singe._engine.modes import modes
from singe._types import dtypes
from singe._types.device import Device
from singe._types.dtypes import Dtype

if TYPE_CHECKING:
    from singe._tensor import Tensor


class autocast(contextlib.ContextDecorator):
    """A block or function in which products on `device_type` run in `dtype`.

    By default that is `get_autocast_dtype`. `cache_enabled` is a speed hint.
    """

    def __init__(
        self,
        device_type: str,
        dtype: Dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self._before: list[dict[str, Dtype] | None] = []
        self._device_type = Device(device_type).type
        self._dtype = get_autocast_dtype(device_type) if dtype is None else dtypes.as_dtype(dtype)
        self._enabled = enabled and self._dtype != dtypes.float32
        if self._enabled and self._dtype not in dtypes.HALVES:
            raise ValueError(f"autocast takes float16 or bfloat16, not {self._dtype.name}")

    def _recreate_cm(self) -> autocast:
        return autocast(self._device_type, self._dtype, self._enabled)  # one for each thread

    def __enter__(self) -> Self:
        self._before.append(before := modes.autocast)
        by_device = {**(before or {}), self._device_type: self._dtype}
        if not self._enabled:
            del by_device[self._device_type]
        modes.autocast = by_device or None
        return self

    def __exit__(self, *exception: object) -> None:
        modes.autocast = self._before.pop()


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside `autocast` for that kind of device."""
    return Device(device_type).type in (modes.autocast or ())


def get_autocast_dtype(device_type: str) -> Dtype:
    """That of the `autocast` around this call, or else float16 on a GPU and bfloat16 on the CPU."""
    device = Device(device_type)
    default = dtypes.bfloat16 if device.is_host else dtypes.float16
    return (modes.autocast or {}).get(device.type, default)


def narrowed(*tensors: Any) -> Sequence[Any]:
    """The operands of a product (tensors or None), in autocast's dtype if it is on."""
    dtype = modes.autocast and modes.autocast.get(tensors[0].device.type)
    return tensors if dtype is None else cast_all(tensors, dtype)  # type: ignore[arg-type]


def cast_all(tensors: Sequence[Any], dtype: Dtype) -> Sequence[Any]:
    eligible = (dtypes.float32, *dtypes.HALVES)
    return [t.to(dtype) if t is not None and t.dtype in eligible else t for t in tensors]


def widened(tensor: Tensor) -> Tensor:
    """The operand of an op that 16 bits would spoil, in float32 if autocast is on."""
    if modes.autocast and tensor.device.type in modes.autocast:
        return tensor.to(dtypes.wide(tensor.dtype))
    return tensor
