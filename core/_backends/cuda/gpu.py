"""One GPU, as its plans see it."""

from __future__ import annotations

import contextlib
import os
import threading
import weakref
from typing import TYPE_CHECKING

from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.libraries import Libraries
from singe._backends.cuda.memory import Heap
from singe._types.device import Device
from singe._types.errors import DeviceError

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver


class Gpu:
    """In `with gpu:`, it is CUDA's current GPU, and no other thread gives it work."""

    def __init__(self, device: Device, driver: Driver, lock: threading.RLock) -> None:
        self.device, self.driver = device, driver
        self.heap, self.kernels = Heap(driver), Kernels(driver)
        self.libraries = Libraries(driver, self.kernels)
        self._lock, self._is_inherited = lock, False
        self._blocks: list[contextlib.AbstractContextManager[object]] = []
        _gpus.add(self)

    def __enter__(self) -> None:
        if self._is_inherited:
            raise DeviceError(
                f"a forked process can't use {self.device}; keep a dataset's tensors on the CPU"
            )
        block = self.driver.current()
        block.__enter__()
        self._lock.acquire()
        self._blocks.append(block)

    def __exit__(self, *exception: object) -> None:
        block = self._blocks.pop()
        self._lock.release()
        block.__exit__(None, None, None)


def _note_fork() -> None:
    """Asking for the process's id instead would cost each step a system call."""
    for gpu in _gpus:
        gpu._is_inherited = True


_gpus = weakref.WeakSet[Gpu]()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
