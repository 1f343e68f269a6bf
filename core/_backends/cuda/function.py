"""Launches a loaded kernel. Its arguments go to CUDA as one buffer of 64-bit words.

CuPy would convert them one by one, which takes longer than the launch itself.
"""

from __future__ import annotations

import ctypes
import functools
import struct
from collections.abc import Sequence
from typing import Any

from cuda.bindings import driver

from singe._backends.cuda.bindings import results_of

OLDEST_FOR_EARLY_LAUNCH = 90  # architecture

_EARLY = driver.CUlaunchAttribute()
_EARLY.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_EARLY.value.programmaticStreamSerializationAllowed = 1

_BUFFER, _SIZE, _END = 1, 2, 0  # CU_LAUNCH_PARAM_...


class Function:
    """Only one thread at a time may launch it, since its launches share that buffer."""

    def __init__(self, module: Any, name: str) -> None:
        self._module = module  # which unloads its code when it goes
        self._handle = driver.CUfunction(module.get_function(name).ptr)
        self._arguments: _Arguments | None = None

    def __call__(self, blocks: int, threads: int, words: Sequence[int], stream: Any) -> None:
        handle, extra = self._handle, self._extra(words)
        results_of(
            driver.cuLaunchKernel(handle, blocks, 1, 1, threads, 1, 1, 0, stream.ptr, 0, extra)
        )

    def launch_early(self, blocks: int, threads: int, words: Sequence[int], stream: Any) -> None:
        """Programmatic dependent launch: it starts while the kernel before it still runs.

        It then waits for that one by itself, in `wait_for_earlier_kernels`.
        """
        config = driver.CUlaunchConfig()
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.hStream, config.attrs, config.numAttrs = stream.ptr, [_EARLY], 1
        results_of(driver.cuLaunchKernelEx(config, self._handle, 0, self._extra(words)))

    def add_to(
        self, graph: Any, earlier: list[Any], blocks: int, threads: int, words: Sequence[int]
    ) -> Any:
        """A new node of `graph`, which launches it after the `earlier` ones."""
        launch = driver.CUDA_KERNEL_NODE_PARAMS()
        launch.gridDimX, launch.gridDimY, launch.gridDimZ = blocks, 1, 1
        launch.blockDimX, launch.blockDimY, launch.blockDimZ = threads, 1, 1
        launch.func, launch.extra = self._handle, self._extra(words)
        return results_of(driver.cuGraphAddKernelNode(graph, earlier, len(earlier), launch))[0]

    def _extra(self, words: Sequence[int]) -> int:
        arguments = self._arguments = self._arguments or _Arguments(len(words))
        arguments.write(*words)
        return arguments.address


class _Arguments:
    """A buffer of words, and the `extra` that tells CUDA of it."""

    def __init__(self, count: int) -> None:
        words, size = (ctypes.c_int64 * count)(), ctypes.c_size_t(8 * count)
        pairs = _BUFFER, ctypes.addressof(words), _SIZE, ctypes.addressof(size)
        extra = (ctypes.c_void_p * 5)(*pairs, _END)
        self._memory, self.address = (words, size, extra), ctypes.addressof(extra)
        self.write = functools.partial(struct.Struct(f"{count}q").pack_into, words, 0)
