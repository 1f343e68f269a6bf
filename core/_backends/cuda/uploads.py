"""Copies to a GPU that neither make Python wait nor, if they are large, hold up its work."""

from __future__ import annotations

import collections
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from singe._primitives.base import Array

_SEGMENTS, _SEGMENT_BYTES = 4, 4 << 20
_OVERLAPPED_BYTES = range(1 << 20, 1 << 30)  # less is over at once; more is no batch


def pinned(nbytes: int) -> Array:
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)


class Ring:
    """Pinned memory that one stream's copies pass through. It waits only when it is full."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self._memory = pinned(_SEGMENTS * _SEGMENT_BYTES)
        self._address, self._cursor = self._memory.ctypes.data, 0
        self._drained = [cupy.cuda.Event(disable_timing=True) for _ in range(_SEGMENTS)]

    def send(self, target: int, data: Array) -> None:
        for start in range(0, data.size, _SEGMENT_BYTES):
            part = data[start : start + _SEGMENT_BYTES]
            offset = self._reserve(part.size)
            self._memory[offset : offset + part.size] = part
            source, direction = self._address + offset, runtime.memcpyHostToDevice
            runtime.memcpyAsync(target + start, source, part.size, direction, self.stream.ptr)

    def _reserve(self, nbytes: int) -> int:
        segment = max(self._cursor - 1, 0) // _SEGMENT_BYTES
        if self._cursor + nbytes > (segment + 1) * _SEGMENT_BYTES:
            self._drained[segment].record(self.stream)
            segment = (segment + 1) % _SEGMENTS
            self._drained[segment].synchronize()
            self._cursor = segment * _SEGMENT_BYTES
        offset = self._cursor
        self._cursor += -(-nbytes // 64) * 64
        return offset


class Uploads:
    """While the GPU is busy, a batch travels on a stream of its own, to a landing place.

    Its target may be memory that the running step still reads, so the last hop is in stream order.
    """

    def __init__(self, stream: Any, allocate: Callable[[int], Any]) -> None:
        self._allocate = allocate
        self._in_order, self._aside = Ring(stream), Ring(cupy.cuda.Stream(non_blocking=True))
        # Each with its size, and the event after which it is free. The oldest comes first.
        self.landings: collections.deque[tuple[Any, int, Any]] = collections.deque()

    def send(self, target: int, data: Array) -> None:
        main, side = self._in_order.stream, self._aside.stream
        if data.size not in _OVERLAPPED_BYTES or main.done:
            return self._in_order.send(target, data)
        memory, size, free = self._landing(data.size)
        side.wait_event(free)
        self._aside.send(memory.ptr, data)
        main.wait_event(side.record())
        runtime.memcpyAsync(target, memory.ptr, data.size, runtime.memcpyDeviceToDevice, main.ptr)
        self.landings.append((memory, size, main.record()))

    def _landing(self, nbytes: int) -> tuple[Any, int, Any]:
        """There are two steps' worth for a batch of two tensors. A new one waits for all work."""
        oldest = self.landings.popleft() if len(self.landings) == 4 else None
        if oldest is not None and oldest[1] >= nbytes:
            return oldest
        return self._allocate(nbytes), nbytes, self._in_order.stream.record()
