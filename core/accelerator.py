"""PyTorch's way to use a GPU without naming its kind. In singe, it is always an NVIDIA one."""

from singe._types.device import Device
from singe.cuda import current_device as current_device_index
from singe.cuda import (
    device_count,
    empty_cache,
    is_available,
    max_memory_allocated,
    memory_allocated,
    memory_reserved,
    reset_peak_memory_stats,
    synchronize,
)

__all__ = [
    "current_accelerator", "current_device_index", "device_count", "empty_cache", "is_available",
    "max_memory_allocated", "memory_allocated", "memory_reserved", "reset_peak_memory_stats",
    "synchronize",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


def current_accelerator(check_available: bool = False) -> Device | None:
    """The first GPU, or None if none can be used."""
    return Device("cuda") if is_available() else None
