"""A schedule as a list of launches, in which small independent kernels share one."""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from singe._backends.cuda.tiling import THREADS
from singe._codegen.kernel import Kernel, Tiler, render
from singe._codegen.lowering import lower
from singe._codegen.signature import FAULT, Argument, prelude
from singe._jit.graph import Node
from singe._jit.schedule import Buffer, Schedule, Step, step_name
from singe._primitives.indexed import Scatter

_SMALL_BYTES = 12 << 20  # a kernel that moves less takes little longer than launching it does
_SHARED_BYTES = 48 << 20  # the most that one launch waits for, or fetches ahead of its use
_MOST_ARGUMENTS = 480  # CUDA allows 4 KB of them


@dataclass(eq=False)
class Work:
    """One kernel of a step, or with no kernel, the step's library call."""

    step: Step
    kernel: Kernel | None
    buffers: set[Buffer]
    writes: set[Buffer]

    @functools.cached_property
    def nbytes(self) -> int:
        return sum(buffer.nbytes for buffer in self.buffers)

    @property
    def is_small(self) -> bool:
        return bool(self.kernel and self.kernel.threads == THREADS and self.nbytes <= _SMALL_BYTES)


class Launch:
    """A `__global__` function whose blocks are divided among one or more kernels."""

    def __init__(self, works: Sequence[Work], schedule: Schedule, specialize: bool) -> None:
        self.works = works
        kernels = [work.kernel for work in works if work.kernel]
        self.blocks, self.threads = sum(k.blocks for k in kernels), kernels[0].threads
        self.label = (
            step_name(works[0].step, schedule) if len(works) == 1 else f"{len(works)} small kernels"
        )
        self.arguments: list[Argument] = []
        self._types: list[str] = []
        self._positions: dict[Buffer, int] = {}
        self._specialize = specialize
        text = self._text(kernels)
        digest = hashlib.sha256(text.encode()).hexdigest()[:8]
        self.name = f"k_{re.sub(r'[^a-z0-9]+', '_', self.label)[:48]}_{digest}"
        self.source = text.replace("NAME", self.name)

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


def launches(
    schedule: Schedule, tiler: Tiler, specialize: bool, deterministic: bool
) -> list[Launch | Work]:
    """Kernel launches and library calls, in order."""

    def is_serial(scatter: Node) -> bool:
        assert isinstance(scatter.op, Scatter)
        return deterministic or scatter.inputs[2].spec.shape[scatter.op.axis] <= 32

    works = []
    for step in schedule.steps:
        if step.is_library_call:
            buffers = {place.buffer for place in (*step.reads, *step.writes)}
            works.append(Work(step, None, buffers, {place.buffer for place in step.writes}))
            continue
        for nest in lower(step.group, schedule, is_serial):
            for kernel in render(nest, tiler(nest), tiler, specialize):
                works.append(Work(step, kernel, set(kernel.buffers), kernel.writes))
    given = {FAULT, *(place.buffer for place in (*schedule.inputs, *schedule.numbers))}
    return [
        Launch(batch, schedule, specialize) if batch[0].kernel else batch[0]
        for batch in _batches(_fetched_ahead(works, given))
    ]


def _fetched_ahead(works: list[Work], given: set[Buffer]) -> Iterator[Work]:
    """Small kernels that read only inputs, such as casts of weights, move up to run together."""
    free = [
        w for w in works if w.is_small and w.buffers - w.writes <= given and not w.writes & given
    ]
    waiting = dict.fromkeys(free)
    is_free = set(free)
    for work in works:
        if work not in is_free:
            yield work
        elif work in waiting:
            totals = itertools.accumulate(each.nbytes for each in waiting)
            for each in [w for w, total in zip(waiting, totals) if total <= _SHARED_BYTES]:
                del waiting[each]
                yield each


def _batches(works: Iterable[Work]) -> Iterator[list[Work]]:
    """Small kernels wait until something needs one of them, and then all run at once."""
    waiting: list[Work] = []
    touched: set[Buffer] = set()
    written: set[Buffer] = set()
    nbytes = arguments = 0
    for work in works:
        if work.kernel and work.is_small:
            nbytes, arguments = nbytes + work.nbytes, arguments + len(work.kernel.arguments) + 1
        conflicts = work.buffers & written or work.writes & touched
        if waiting and (conflicts or nbytes > _SHARED_BYTES or arguments > _MOST_ARGUMENTS):
            yield waiting
            waiting, touched, written = [], set(), set()
            nbytes, arguments = (
                (work.nbytes, len(work.kernel.arguments))
                if work.kernel and work.is_small
                else (0, 0)
            )
        if work.is_small:
            waiting.append(work)
            touched |= work.buffers
            written |= work.writes
        else:
            yield [work]
    if waiting:
        yield waiting
