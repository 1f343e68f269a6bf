"""Devices, and the backend behind each."""

from __future__ import annotations

import functools
import importlib
import re
from typing import TYPE_CHECKING

from singe._engine.errors import DeviceError

if TYPE_CHECKING:
    from singe._backends.base import Backend


class Device(str):
    """Where a tensor lives: "cpu" or "cuda:N". "cuda" is "cuda:0"."""

    type: str
    index: int | None  # type: ignore[assignment]

    def __new__(cls, name: str = "cpu", index: int | None = None) -> Device:
        return _parse(name if index is None else f"{name}:{index}")

    def __eq__(self, other: object) -> bool:
        return str.__eq__(self, "cuda:0" if str(other) == "cuda" else other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__

    def __reduce__(self) -> tuple[object, ...]:
        return Device, (str(self),)

    @functools.cached_property
    def _backend(self) -> Backend:
        return importlib.import_module(f"singe._backends.{self.type}").connect(self)


@functools.cache
def _parse(name: str) -> Device:
    match = re.fullmatch(r"cpu|cuda(?::(\d+))?", name) if isinstance(name, str) else None
    if match is None:
        raise DeviceError(f"unknown device {name!r}: use 'cpu', 'cuda' or 'cuda:N'")
    return _intern("cpu", None) if name == "cpu" else _intern("cuda", int(match[1] or 0))


@functools.cache
def _intern(kind: str, index: int | None) -> Device:
    device = str.__new__(Device, kind if index is None else f"{kind}:{index}")
    device.type, device.index = kind, index
    return device


CPU = Device("cpu")
