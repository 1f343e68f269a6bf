"""Kernels that are written by hand in a header. Each takes one `Problem`, a struct of words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from singe._backends.cuda.kernels import Kernels, Launcher
from singe._backends.cuda.launch import module_source


class Handwritten(NamedTuple):
    """Headers, with the types and the constants that they leave to Python. THREADS is one."""

    headers: Sequence[str]
    types: Mapping[str, str]
    constants: Mapping[str, int]

    def kernel(
        self, function: str, kernels: Kernels, resident: int = 1, starts_early: bool = False
    ) -> Launcher:
        """A multiprocessor must have the registers for `resident` blocks of it."""
        name, threads = f"{Path(self.headers[-1]).stem}_{function}", self.constants["THREADS"]
        source = "\n".join([
            module_source([]),
            *(f"typedef {type} {alias};" for alias, type in self.types.items()),
            *(f"constexpr int {key} = {int(value)};" for key, value in self.constants.items()),
            *(Path(__file__).with_name(header).read_text() for header in self.headers),
            f'extern "C" __global__ void __launch_bounds__({threads}, {resident})',
            f"{name}(const __grid_constant__ Problem problem) {{ {function}(problem); }}",
        ])  # fmt: skip
        return kernels.handwritten(source, name, starts_early)
