"""A GPU's free memory, kept for reuse."""

from __future__ import annotations

import bisect
import gc
from collections.abc import Callable
from typing import Any

import cupy

from singe._types.errors import OutOfMemoryError

# A pool cuts small blocks out of large free ones, and can't give those back while any part lives.
# So each range of sizes has a pool of its own.
_BOUNDS = (1 << 20, 32 << 20, 1 << 30)


class Pools:
    """`make_room` frees what else the driver holds, when memory runs out."""

    def __init__(self, make_room: Callable[[], None]) -> None:
        self._pools = [cupy.cuda.MemoryPool() for _ in range(len(_BOUNDS) + 1)]
        self._pools.append(cupy.get_default_memory_pool())  # which opaque ops draw on
        self._make_room = make_room

    def allocate(self, nbytes: int) -> Any:
        """An object that owns the memory at its `ptr`, in whole multiples of 512 bytes."""
        pool = self._pools[bisect.bisect(_BOUNDS, nbytes)]
        try:
            return pool.malloc(max(nbytes, 1))
        except MemoryError:
            gc.collect()
            self._make_room()
        try:
            return pool.malloc(max(nbytes, 1))
        except MemoryError:
            free, total = (each / 2**30 for each in cupy.cuda.runtime.memGetInfo())
            raise OutOfMemoryError(
                f"CUDA out of memory: {nbytes / 2**30:.2f} GiB were asked for, and {free:.2f} of "
                f"{total:.2f} are free; use a smaller batch, autocast, or jit(recompute=True)"
            ) from None

    def bytes_reserved(self) -> int:
        return sum(pool.total_bytes() for pool in self._pools)

    def trim(self) -> None:
        for pool in self._pools:
            pool.free_all_blocks()
