"""Kernels that are written by hand in a header. Each takes one `Problem`, a struct of words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.launch import module_source
from singe._backends.cuda.words import Launcher


class Handwritten(NamedTuple):
    """Headers, with the types and the constants that they leave to Python. THREADS is one."""

    headers: Sequence[str]
    types: Mapping[str, str]
    constants: Mapping[str, int]
    cluster: int = 0  # blocks that share their shared memory; to the headers it is a macro

    def kernel(
        self, function: str, kernels: Kernels, resident: int = 1, starts_early: bool = False
    ) -> Launcher:
        """A multiprocessor must have the registers for `resident` blocks of it."""
        name, threads = f"{Path(self.headers[-1]).stem}_{function}", self.constants["THREADS"]
        together = f"__cluster_dims__({self.cluster}, 1, 1) " if self.cluster else ""
        source = "\n".join([
            module_source([]),
            f"#define CLUSTER {self.cluster}",
            *(f"typedef {type} {alias};" for alias, type in self.types.items()),
            *(f"constexpr int {key} = {int(value)};" for key, value in self.constants.items()),
            *(Path(__file__).with_name(header).read_text() for header in self.headers),
            f'extern "C" __global__ void {together}__launch_bounds__({threads}, {resident})',
            f"{name}(const __grid_constant__ Problem problem) {{ {function}(problem); }}",
        ])  # fmt: skip
        return kernels.handwritten(source, name, starts_early)
