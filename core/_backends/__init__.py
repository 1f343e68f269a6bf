"""What runs plans and holds data: NumPy with compiled C++ on the CPU, and CUDA."""

import platform
from importlib import metadata


def describe() -> list[str]:
    """Lines about versions and devices, for `singe info`."""
    from singe._backends import cpu, cuda

    versions = [f"{name} {metadata.version(name)}" for name in ("singe", "numpy")]
    python = f"Python {platform.python_version()} on {platform.system()} {platform.machine()}"
    return [*versions, python, *cpu.describe(), *cuda.describe()]
