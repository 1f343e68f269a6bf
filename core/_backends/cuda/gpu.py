"""One GPU, as its plans see it."""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.libraries import Libraries
from singe._backends.cuda.memory import Heap
from singe._types.device import Device
from singe._types.errors import DeviceError

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver


class Gpu:
    def __init__(self, device: Device, driver: Driver, lock: threading.RLock) -> None:
        self.device, self.driver = device, driver
        self.heap, self.kernels, self.libraries = Heap(driver), Kernels(driver), Libraries(driver)
        self._lock, self._process = lock, os.getpid()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """A block in which it is CUDA's current GPU, and no other thread gives it work."""
        if os.getpid() != self._process:
            raise DeviceError(
                f"a forked process can't use {self.device}; keep a dataset's tensors on the CPU"
            )
        with self._lock, self.driver.current():
            yield
