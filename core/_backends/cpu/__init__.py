"""The CPU: NumPy for single ops and small plans, compiled C++ for the fused groups of large ones."""

from singe._backends.cpu.backend import CpuBackend as connect

__all__ = ["connect"]


def describe() -> list[str]:
    return ["cpu"]
