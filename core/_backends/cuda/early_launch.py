"""Programmatic dependent launch: in a graph, a kernel starts while the one before it still runs.

It then waits for that one by itself (see `wait_for_earlier_kernels`), so launching costs no time.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from cuda.bindings import driver

from singe._backends.cuda.bindings import results_of

OLDEST_ARCHITECTURE = 90

_EARLY = driver.CUlaunchAttribute()
_EARLY.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
_EARLY.value.programmaticStreamSerializationAllowed = 1


def launch(kernel: Any, blocks: int, threads: int, arguments: Sequence[Any], stream: Any) -> None:
    config = driver.CUlaunchConfig()
    config.gridDimX, config.gridDimY, config.gridDimZ = blocks, 1, 1
    config.blockDimX, config.blockDimY, config.blockDimZ = threads, 1, 1
    config.hStream, config.attrs, config.numAttrs = stream.ptr, [_EARLY], 1
    values = [np.asarray(each) for each in arguments]  # addresses, or a struct
    pointers = np.array([each.ctypes.data for each in values], np.uint64)
    results_of(driver.cuLaunchKernelEx(config, kernel.ptr, pointers.ctypes.data, 0))
