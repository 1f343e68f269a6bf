"""The CUDA source of one launch, and of a module of them."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from singe._codegen.kernel import Kernel
from singe._codegen.signature import Argument, prelude
from singe._planner.schedule import Buffer


class Manner(NamedTuple):
    """How a launch meets the cache and the launch before it. It changes no result."""

    starts_early: bool = False  # see `Function.launch_early`
    prefetched: Collection[Buffer] = ()  # while it waits, if it starts early
    is_backward: bool = False  # its blocks run from last to first
    streamed: Collection[Buffer] = ()  # which the cache should drop first


class Launch:
    """A `__global__` function whose blocks are divided among one or more kernels."""

    def __init__(
        self, kernels: Sequence[Kernel], label: str, specialize: bool, manner: Manner | None = None
    ) -> None:
        self.manner = manner or Manner()
        self.blocks, self.threads = sum(k.blocks for k in kernels), kernels[0].threads
        self.arguments: list[Argument] = []
        self._types: list[str] = []
        self._positions: dict[Buffer, int] = {}
        self._specialize = specialize
        text = self._text(kernels)
        if self.manner.starts_early:  # or a load might move before the wait, or take a stale copy
            text = text.replace(" __restrict__", "")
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
            call = f"NAME_{bodies[kernel.source]}(block - {start}, threadIdx.x{arguments});"
            calls.append(f"  if (block < {stop}) return {call}" if stop else f"  {call}")
        opening = self._opening()
        repeats = len(bodies) < len(kernels)
        qualifier = "__device__ __noinline__" if repeats else "INLINE"
        parameters = ", ".join(f"{type} a{n}" for n, type in enumerate(self._types))
        resident = kernels[0].resident_blocks
        bounds = f"{self.threads}, {resident}" if resident else self.threads
        return "\n".join([
            *(f"{qualifier} void NAME_{n}{source}" for source, n in bodies.items()),
            f'extern "C" __global__ void __launch_bounds__({bounds}) NAME({parameters}) {{',
            *(f"  {line}" for line in opening),
            *calls,
            "}",
        ])  # fmt: skip

    def _opening(self) -> list[str]:
        manner = self.manner
        block = f"{self.blocks - 1} - blockIdx.x" if manner.is_backward else "blockIdx.x"
        lines = [f"const unsigned block = {block};"]
        if not manner.starts_early:
            return lines
        ahead = (each for each in self._positions.items() if each[0] in manner.prefetched)
        prefetches = (f"prefetch(a{position}, {buffer.nbytes});" for buffer, position in ahead)
        return [*lines, "let_next_kernel_start();", *prefetches, "wait_for_earlier_kernels();"]

    def _number(self, number: int) -> str:
        return str(number) if self._specialize else self._argument("int64", number)

    def _argument(self, type: str, argument: Argument) -> str:
        position = len(self.arguments)
        if isinstance(argument, Buffer):
            position = self._positions.setdefault(argument, position)
        if position == len(self.arguments):
            self.arguments.append(argument)
            self._types.append(type.replace("*", "* __restrict__"))
        return f"streaming(a{position})" if argument in self.manner.streamed else f"a{position}"


def module_source(launches: Iterable[Launch]) -> str:
    here = Path(__file__).parent
    headers = [prelude(here / "cuda.h"), (here / "threads.h").read_text()]
    return "\n".join([*headers, *(launch.source for launch in launches)])
