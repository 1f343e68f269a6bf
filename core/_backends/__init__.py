"""What holds data and runs plans. Each backend is loaded when its device is first used."""

import importlib

from singe._engine.backend import Backend, register
from singe._types.device import Device


def _connect(device: Device) -> Backend:
    backend: Backend = importlib.import_module(f"singe._backends.{device.type}").connect(device)
    return backend


for _device_type in ("cpu", "cuda", "meta"):
    register(_device_type, _connect)


def describe() -> list[str]:
    """Lines about versions and devices, for `singe info`."""
    import platform
    from importlib import metadata  # which would double the time that singe takes to import

    cpu, cuda = (importlib.import_module(f"singe._backends.{name}") for name in ("cpu", "cuda"))
    versions = [f"{name} {metadata.version(name)}" for name in ("singe", "numpy")]
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return [*versions, python, *cpu.describe(), *cuda.describe()]
