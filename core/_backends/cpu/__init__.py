"""The CPU: NumPy for most single ops and small plans, and compiled C++ for the rest."""

from singe._backends.cpu.backend import CpuBackend
from singe._backends.cpu.compiler import find_compiler
from singe._threads import thread_count

connect = CpuBackend


def describe() -> list[str]:
    kernels = (
        f"compiled by {find_compiler()}"
        if find_compiler()
        else "on NumPy, for lack of a C++ compiler"
    )
    return [f"cpu: {thread_count()} threads; jit's kernels are {kernels}"]
