"""A graph as compiled kernels and library calls, in order. Its sizes may be symbols."""

from __future__ import annotations

import ctypes
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from singe._backends.cpu import compiler, native, team
from singe._codegen.deduplication import Duplicates
from singe._codegen.kernel import Kernel, Tiling
from singe._codegen.lowering import Nest, lower
from singe._codegen.rendering import render
from singe._codegen.signature import FAULT, prelude
from singe._planner import debug
from singe._planner.arena import Packer, lifetimes
from singe._planner.demands import Demands
from singe._planner.graph import Graph
from singe._planner.schedule import Buffer, Schedule, Step
from singe._threads import workers
from singe._types.symbols import Symbol, exactly

_ONE_THREAD = Tiling(has_spare_threads=False)
_ROW_LANES = 32
_TERMS_A_SPLIT = 512  # that each lane adds in turn: few enough for float32 to stay accurate
_KERNELS_A_MODULE = 6  # at most; modules are compiled side by side
_functions: dict[str, Callable[..., None]] = {}  # by source


@dataclasses.dataclass
class CpuKernel(Kernel):
    work: int  # the statements that it runs, in all

    @property
    def function(self) -> Callable[..., None]:
        """It takes the address of its arguments, and the blocks to start and to stop at."""
        return _functions[self.source]


class Blueprint:
    """`work` has each step with its kernels, of which a step for NumPy has none."""

    def __init__(self, graph: Graph, specialize: bool) -> None:
        with exactly():
            schedule = self.schedule = Schedule(graph, Demands(is_gpu=False), in_place=False)
        if debug.level() >= 2 and specialize:
            debug.show(f"plan for the CPU:\n{schedule.describe()}")
        self.overwrites, self.shared_results = schedule.overwrites, schedule.shared_outputs
        self.index_checks = graph.index_checks()
        self.inputs = {place.buffer for place in schedule.inputs}
        duplicates = Duplicates(schedule)
        written = {step: [*_kernels(step, schedule, specialize)] for step in duplicates.originals}
        self.work: list[tuple[Step, list[CpuKernel]]] = [
            (step, [] if self._is_for_numpy(step) else duplicates.kernels(step, written))
            for step in schedule.steps
        ]
        libraries = {native.headers(step.call) for step in schedule.steps if step.is_library_call}
        _compile((kernel for _, kernels in self.work for kernel in kernels), libraries - {()})
        self.results = [*{p.buffer: 0 for p in schedule.outputs if p.buffer not in self.inputs}]
        given = (place.buffer for place in (*schedule.inputs, *schedule.numbers))
        self.outside = [FAULT, *given, *self.results]
        uses = (_buffers(step, kernels) for step, kernels in self.work)
        self.lifetimes, self.packer = lifetimes(uses, set(self.outside)), Packer()

    def _is_for_numpy(self, step: Step) -> bool:
        return step.is_library_call or (step.is_in_place and step.writes[0].buffer in self.inputs)


def _kernels(step: Step, schedule: Schedule, specialize: bool) -> Iterator[CpuKernel]:
    """Only the order of a sum's loops changes its rounding, so the others are fitted loosely."""
    with exactly(any(node.spec.dtype.kind not in "biu" for node in step.group.reductions)):
        nests = lower(step.group, schedule, is_serial=lambda node: True)
    tiler = functools.partial(_tiling, specialize=specialize)
    for nest in nests:
        nest.inner_is_kept &= not _scatters_along_memory(nest)
        statements = sum(len(body.lines) + len(body.stores) for body in nest.bodies)
        work = statements * math.prod(loop.size for loop in (*nest.kept, *nest.reduced))
        first, *finishing = render(nest, tiler(nest), tiler, specialize)
        yield CpuKernel(**vars(first), work=work)
        yield from (CpuKernel(**vars(kernel), work=0) for kernel in finishing)


def _scatters_along_memory(nest: Nest) -> bool:
    """Whether a scatter's own axis is the innermost. Lanes run in order, so they may take it."""
    if not (nest.is_serial and nest.kept and nest.reduced):
        return False
    return not any(
        index.stride(nest.kept[-1]) == 1 for index in nest.phases[0].inside.other_indices()
    )


def _tiling(nest: Nest, specialize: bool) -> Tiling:
    """Results depend neither on the number of threads nor on whether the kernel specializes.

    The lanes that a short row leaves spare add nothing to its totals.
    """
    inner, has_totals = nest.inner, bool(nest.phases[0].totals)
    if inner is None:
        return _ONE_THREAD
    lanes = _ROW_LANES if not nest.inner_is_kept else 128 if has_totals else 1024
    if type(inner.size) is not Symbol and inner.size < (lanes if specialize else _ROW_LANES):
        is_whole = inner.size % 8 == 0
        lanes = inner.size if is_whole else 1 << (inner.size - 1).bit_length()
    if not has_totals or len(nest.phases) > 1:
        return _ONE_THREAD._replace(lanes=lanes)
    terms = math.prod(-(-n.size // lanes) if n is inner else n.size for n in nest.reduced)
    return _ONE_THREAD._replace(lanes=lanes, splits=min(-(-terms // _TERMS_A_SPLIT), 4096) or 1)


def _buffers(step: Step, kernels: Sequence[Kernel]) -> list[Buffer]:
    return [place.buffer for place in step.places] + [b for each in kernels for b in each.buffers]


def _compile(kernels: Iterable[Kernel], libraries: Iterable[tuple[str, ...]]) -> None:
    """The `libraries`, each named by its headers, take longest, so they start first."""
    loading = workers().map(team.library, libraries)
    new = list({k.source: k for k in kernels if k.source not in _functions}.values())
    count = -(-len(new) // _KERNELS_A_MODULE)
    batches = [new[n::count] for n in range(count)]
    load = functools.partial(compiler.load, has_lanes=True)
    for batch, library in zip(batches, workers().map(load, map(_module, batches))):
        for number, kernel in enumerate(batch):
            _functions[kernel.source] = function = library[f"kernel{number}"]
            function.argtypes = [ctypes.c_void_p, ctypes.c_uint, ctypes.c_uint]
    list(loading)


def _module(kernels: Sequence[Kernel]) -> str:
    parts = []
    for number, kernel in enumerate(kernels):
        arguments = "".join(
            f", bit_cast<{type}>(words[{n}])" for n, type in enumerate(kernel.types)
        )
        parts += [
            f"static __attribute__((noinline)) void body{number}{kernel.source}",
            f'extern "C" void kernel{number}(const int64* words, unsigned start, unsigned stop) {{',
            f"  for (; start < stop; ++start) body{number}(start, 0{arguments});",
            "}",
        ]
    if debug.level() >= 3:
        debug.show("\n".join(parts))
    source = "\n".join(parts).replace("const bool*", "const uint8*")  # or GCC won't vectorize
    return prelude(Path(__file__).with_name("cpu.h")) + source
