"""Copies to a GPU, through pinned memory, so that Python does not wait for them."""

from __future__ import annotations

import collections
from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from singe._primitives.base import Array
from singe._threads import in_parallel, shares

_SEGMENTS, _SEGMENT_BYTES = 4, 4 << 20
_DOCKS = 4  # two steps' worth, for batches with two large tensors
_BYTES_A_THREAD = 4 << 20


def pinned(nbytes: int) -> Array:
    return np.frombuffer(cupy.cuda.alloc_pinned_memory(nbytes), np.uint8, nbytes)


class Ring:
    """Copies in the order of a stream's work. It waits only if the GPU is a whole ring behind."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream
        memory = pinned(_SEGMENTS * _SEGMENT_BYTES)
        # Most copies are a step's few numbers, and NumPy is slow to start one.
        self._memory, self._address = memory.data, memory.ctypes.data
        self._segment, self._cursor, self._end = 0, 0, _SEGMENT_BYTES
        self._drained = [cupy.cuda.Event(disable_timing=True) for _ in range(_SEGMENTS)]

    def send(self, target: int, data: bytes | memoryview) -> None:
        while len(data) > _SEGMENT_BYTES:
            self.send(target, data[:_SEGMENT_BYTES])
            target, data = target + _SEGMENT_BYTES, memoryview(data)[_SEGMENT_BYTES:]
        nbytes = len(data)
        if self._cursor + nbytes > self._end:
            self._start_next_segment()
        start = self._cursor
        self._cursor += -(-nbytes // 64) * 64
        self._memory[start : start + nbytes] = data
        _to_device(target, self._address + start, nbytes, self._stream)

    def _start_next_segment(self) -> None:
        self._drained[self._segment].record(self._stream)
        segment = (self._segment + 1) % _SEGMENTS
        self._drained[segment].synchronize()
        start = segment * _SEGMENT_BYTES
        self._segment, self._cursor, self._end = segment, start, start + _SEGMENT_BYTES


class Docks:
    """Copies on a stream of their own, while the GPU works on what came before.

    That work may still be using the target's memory. So a copy lands in a dock, and only the short
    hop from there waits its turn.
    """

    def __init__(self, stream: Any) -> None:
        self._main, self._side = stream, cupy.cuda.Stream(non_blocking=True)
        self._docks: collections.deque[_Dock] = collections.deque()  # the oldest first

    def send(self, target: int, data: bytes | memoryview) -> None:
        dock, source = self._free_dock(len(data)), np.frombuffer(data, np.uint8)
        parts = shares(len(data), len(data) // _BYTES_A_THREAD)
        list(in_parallel(lambda part: np.copyto(dock.host[part], source[part]), parts))
        self._side.wait_event(dock.cleared)
        _to_device(dock.device.ptr, dock.host.ctypes.data, len(data), self._side)
        self._main.wait_event(self._side.record())
        hop = runtime.memcpyDeviceToDevice
        runtime.memcpyAsync(target, dock.device.ptr, len(data), hop, self._main.ptr)
        dock.cleared = self._main.record()

    def _free_dock(self, nbytes: int) -> _Dock:
        dock = self._retire() if len(self._docks) == _DOCKS else None
        if dock is None or dock.host.size < nbytes:
            dock = _Dock(nbytes, self._main)
        self._docks.append(dock)
        return dock

    def _retire(self) -> _Dock:
        self._docks[0].cleared.synchronize()
        return self._docks.popleft()

    def release(self) -> None:
        while self._docks:
            self._retire()


class _Dock:
    """Pinned memory, as much on the GPU, and the event after which both may be written."""

    def __init__(self, nbytes: int, stream: Any) -> None:
        self.host, self.device = pinned(nbytes), cupy.cuda.alloc(nbytes)
        self.cleared = stream.record()  # the pool's memory may be in use by earlier work


def _to_device(target: int, source: int, nbytes: int, stream: Any) -> None:
    runtime.memcpyAsync(target, source, nbytes, runtime.memcpyHostToDevice, stream.ptr)
