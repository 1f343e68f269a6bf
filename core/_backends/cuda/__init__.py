"""NVIDIA GPUs: generated kernels, cuBLASLt and cuDNN, replayed as CUDA graphs.

Importing this package loads no GPU library.
"""

from __future__ import annotations

import functools
import importlib.util
import sys
from importlib import metadata
from typing import TYPE_CHECKING, Any

from singe import _ranks
from singe._engine.device import Device
from singe._engine.errors import DeviceError

if TYPE_CHECKING:
    from singe._backends.base import Backend

_PACKAGES = {
    "cupy": "CuPy",
    "cuda": "cuda-bindings",
    "nvmath": "nvmath-python",
    "cudnn": "nvidia-cudnn-frontend",
}


@functools.cache
def obstacle() -> str | None:
    """Why no GPU can be used, and what to do about it."""
    missing = [name for module, name in _PACKAGES.items() if not importlib.util.find_spec(module)]
    if missing:
        return (
            f"{', '.join(missing)} not installed; in singe's folder, run "
            "`pip install '.[cuda13]'`, or '.[cuda12]' if nvidia-smi shows CUDA 12"
        )
    try:
        return None if device_count() else "there is no NVIDIA GPU"
    except (ImportError, RuntimeError) as error:
        return (
            f"CUDA did not start ({error}); check that nvidia-smi shows a GPU and this CUDA version"
        )


def device_count() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDeviceCount())


def frontend() -> Any:
    """cuDNN's Python package. It imports PyTorch if it can, for seconds, so we don't let it."""
    hides = "torch" not in sys.modules
    if hides:
        sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        return importlib.import_module("cudnn")
    finally:
        if hides:
            del sys.modules["torch"]


def connect(device: Device) -> Backend:
    if reason := obstacle():
        raise DeviceError(f"can't use {device}: {reason}")
    if (device.index or 0) >= device_count():
        raise DeviceError(f"there is no {device}; the GPUs are numbered below {device_count()}")
    from singe._backends.cuda.backend import CudaBackend
    from singe._backends.cuda.driver import Driver

    index = _ranks.machines_gpu(device.index or 0, device_count())
    if index and not device.index:
        Driver.make_current(index)
    return CudaBackend(device, Driver(index))


def describe() -> list[str]:
    if reason := obstacle():
        return [f"cuda: can't be used: {reason}"]
    import cupy

    runtime = cupy.cuda.runtime
    lines = [
        f"cupy {cupy.__version__}, CUDA {runtime.runtimeGetVersion() / 1000}, "
        f"cuDNN {frontend().backend_version_string()}, nvmath {metadata.version('nvmath-python')}"
    ]
    for index in range(device_count()):
        gpu = runtime.getDeviceProperties(index)
        size, architecture = gpu["totalGlobalMem"] / 2**30, f"sm_{gpu['major']}{gpu['minor']}"
        lines.append(f"cuda:{index}: {gpu['name'].decode()}, {size:.0f} GiB, {architecture}")
    return lines
