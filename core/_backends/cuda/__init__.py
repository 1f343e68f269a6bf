"""NVIDIA GPUs: generated kernels, cuBLASLt and cuDNN, replayed as CUDA graphs.

Importing this package loads no GPU library.
"""

from __future__ import annotations

import functools
import importlib.util
from importlib import metadata

from singe import _ranks
from singe._backends.cuda.loading import frontend
from singe._engine.backend import Backend
from singe._types.device import Device
from singe._types.errors import DeviceError

_OLDEST = (7, 5)  # the compute capability that cuDNN and NVRTC start from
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
        return _too_old() if device_count() else "there is no NVIDIA GPU"
    except (ImportError, RuntimeError) as error:
        return (
            f"CUDA did not start ({error}); check that nvidia-smi shows a GPU and this CUDA version"
        )


def _too_old(index: int | None = None) -> str | None:
    """Why a GPU, by default the one that "cuda" means, can't run singe's kernels."""
    import cupy

    gpu = cupy.cuda.runtime.getDeviceProperties(_ordinal(0) if index is None else index)
    if (gpu["major"], gpu["minor"]) >= _OLDEST:
        return None
    return (
        f"the {gpu['name'].decode()} is sm_{gpu['major']}{gpu['minor']}, and singe needs sm_75 or "
        "later (a T4 or an RTX 20); use the CPU, or name a newer GPU in CUDA_VISIBLE_DEVICES"
    )


def _ordinal(index: int) -> int:
    return _ranks.machines_gpu(index, device_count())


def device_count() -> int:
    import cupy

    return int(cupy.cuda.runtime.getDeviceCount())


def connect(device: Device) -> Backend:
    if reason := obstacle():
        raise DeviceError(f"can't use {device}: {reason}")
    if (device.index or 0) >= device_count():
        raise DeviceError(f"there is no {device}; the GPUs are numbered below {device_count()}")
    index = _ordinal(device.index or 0)
    if reason := _too_old(index):
        raise DeviceError(f"can't use {device}: {reason}")
    from singe._backends.cuda.backend import CudaBackend
    from singe._backends.cuda.driver import Driver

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
