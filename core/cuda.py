"""The GPUs: whether there are any, waiting for them, and their memory."""

from typing import Any as _Any

from singe._backends import cuda as _cuda
from singe._engine.device import Device as _Device
from singe._ops.random import manual_seed

__all__ = [
    "current_device", "device_count", "empty_cache", "get_device_name", "is_available",
    "is_bf16_supported", "manual_seed", "manual_seed_all", "max_memory_allocated",
    "memory_allocated", "memory_reserved", "reset_peak_memory_stats", "synchronize",
]  # fmt: skip

manual_seed_all = manual_seed  # one generator serves every device


def _backend(device: str | int | None) -> _Any:
    return _Device(device if isinstance(device, str) else f"cuda:{device or 0}")._backend


def is_available() -> bool:
    """Whether "cuda" can be used. `singe info` says why not."""
    return _cuda.obstacle() is None


def device_count() -> int:
    """How many GPUs can be used."""
    return _cuda.device_count() if is_available() else 0


def current_device() -> int:
    """The GPU that "cuda" means, which is always the first."""
    return 0


def get_device_name(device: str | int | None = None) -> str:
    """The GPU's product name."""
    return str(_backend(device).driver.name)


def is_bf16_supported() -> bool:
    """Whether the first GPU multiplies bfloat16 natively."""
    return is_available() and _backend(None).driver.architecture >= 80


def synchronize(device: str | int | None = None) -> None:
    """Wait for all the work sent to a GPU. Raises if it met an index out of range."""
    _backend(device).synchronize()


def memory_allocated(device: str | int | None = None) -> int:
    """The bytes that tensors and plans hold now."""
    return int(_backend(device).heap.used)


def max_memory_allocated(device: str | int | None = None) -> int:
    """The peak of `memory_allocated`, since the start or `reset_peak_memory_stats`."""
    return int(_backend(device).heap.peak)


def reset_peak_memory_stats(device: str | int | None = None) -> None:
    """Start measuring the peak again."""
    _backend(device).heap.peak = memory_allocated(device)


def memory_reserved(device: str | int | None = None) -> int:
    """The bytes taken from the GPU, including those kept for reuse."""
    return int(_backend(device).driver.bytes_reserved())


def empty_cache() -> None:
    """Drop the first GPU's plans and their scratch memory, and give free memory back."""
    if is_available():
        _backend(None).release()
