"""Launches a loaded kernel. Its arguments go to CUDA as one buffer of 64-bit words.

CuPy would convert them one by one, which takes longer than the launch itself.
"""

from __future__ import annotations

from array import array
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
    def __init__(self, module: Any, name: str) -> None:
        self._module = module  # which unloads its code when it goes
        self._handle = driver.CUfunction(module.get_function(name).ptr)

    def __call__(self, blocks: int, threads: int, words: Sequence[int], stream: Any) -> None:
        extra = _as_extra(words)
        sizes, start = (blocks, 1, 1, threads, 1, 1), extra.buffer_info()[0]
        results_of(driver.cuLaunchKernel(self._handle, *sizes, 0, stream.ptr, 0, start))

    def launch_early(self, blocks: int, threads: int, words: Sequence[int], stream: Any) -> None:
        """Programmatic dependent launch: it starts while the kernel before it still runs.

        It then waits for that one by itself, in `wait_for_earlier_kernels`.
        """
        config, extra = driver.CUlaunchConfig(), _as_extra(words)
        config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
        config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
        config.hStream, config.attrs, config.numAttrs = stream.ptr, [_EARLY], 1
        results_of(driver.cuLaunchKernelEx(config, self._handle, 0, extra.buffer_info()[0]))


def _as_extra(words: Sequence[int]) -> array[int]:
    """A launch's `extra`, followed by the two things that it points to: a size, and the words."""
    extra = array("q", [_SIZE, 0, _BUFFER, 0, _END, 8 * len(words), *words])
    size_address = extra.buffer_info()[0] + 8 * 5
    extra[1], extra[3] = size_address, size_address + 8
    return extra
