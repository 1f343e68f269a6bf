"""The CUDA source of one launch, and of a module of them."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from singe._codegen.kernel import Kernel
from singe._codegen.signature import Argument, prelude
from singe._planner.schedule import Buffer


class Launch:
    """A `__global__` function whose blocks are divided among one or more kernels."""

    def __init__(self, kernels: Sequence[Kernel], label: str, specialize: bool) -> None:
        self.blocks, self.threads = sum(k.blocks for k in kernels), kernels[0].threads
        self.arguments: list[Argument] = []
        self._types: list[str] = []
        self._positions: dict[Buffer, int] = {}
        self._specialize = specialize
        text = self._text(kernels)
        digest = hashlib.sha256(text.encode()).hexdigest()[:8]
        self.name = f"k_{re.sub(r'[^a-z0-9]+', '_', label)[:48]}_{digest}"
        self.source = text.replace("NAME", self.name)

    @property
    def buffers(self) -> list[Buffer]:
        return list(self._positions)

    def _text(self, kernels: Sequence[Kernel]) -> str:
        bodies = {source: n for n, source in enumerate(dict.fromkeys(k.source for k in kernels))}
        starts = [self._number(n) for n in itertools.accumulate(k.blocks for k in kernels[:-1])]
        calls = []
        for kernel, start, stop in zip(kernels, ["0", *starts], [*starts, None]):
            arguments = "".join(
                f", {self._argument(*each)}" for each in zip(kernel.types, kernel.arguments)
            )
            call = f"NAME_{bodies[kernel.source]}(blockIdx.x - {start}, threadIdx.x{arguments});"
            calls.append(f"  if (blockIdx.x < {stop}) return {call}" if stop else f"  {call}")
        repeats = len(bodies) < len(kernels)
        qualifier = "__device__ __noinline__" if repeats else "INLINE"
        parameters = ", ".join(f"{type} a{n}" for n, type in enumerate(self._types))
        return "\n".join([
            *(f"{qualifier} void NAME_{n}{source}" for source, n in bodies.items()),
            f'extern "C" __global__ void __launch_bounds__({self.threads}) NAME({parameters}) {{',
            *calls,
            "}",
        ])  # fmt: skip

    def _number(self, number: int) -> str:
        return str(number) if self._specialize else self._argument("int64", number)

    def _argument(self, type: str, argument: Argument) -> str:
        position = len(self.arguments)
        if isinstance(argument, Buffer):
            position = self._positions.setdefault(argument, position)
        if position == len(self.arguments):
            self.arguments.append(argument)
            self._types.append(type.replace("*", "* __restrict__"))
        return f"a{position}"


def module_source(launches: Iterable[Launch]) -> str:
    here = Path(__file__).parent
    headers = [prelude(here / "cuda.h"), (here / "threads.h").read_text()]
    return "\n".join([*headers, *(launch.source for launch in launches)])
