"""Renders a loop nest as a C++ function of (block, thread): one template for every kernel.

A map has only kept loops. A row kernel spreads a row over threads, which then share its totals. A
column kernel does so across memory. A long reduction is split among blocks, and a second kernel
adds their partial totals in a fixed order. The CPU is the case of one thread and many lanes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from singe._codegen.body import c_literal, c_type
from singe._codegen.lanes import Lanes
from singe._codegen.lowering import Nest, Phase, Total, numbered
from singe._codegen.signature import Argument, Signature
from singe._planner.schedule import Buffer, Place
from singe._types import dtypes
from singe._types.index import Index, Variable
from singe._types.layout import row_major
from singe._types.spec import Spec
from singe._types.symbols import Symbol, always


class Tiling(NamedTuple):
    """How a nest is spread over a device."""

    lanes: int = 1  # adjacent iterations of the innermost loop that a thread does at once
    kept_threads: int = 1
    reduced_threads: int = 1
    splits: int = 1  # blocks that share the reduced loops
    has_vectors: bool = False  # lanes are loaded and stored by single instructions


@dataclass
class Kernel:
    """A function with no name yet, and how to launch it."""

    source: str
    types: list[str]
    arguments: list[Argument]
    blocks: int
    threads: int
    writes: set[Buffer]

    @property
    def buffers(self) -> list[Buffer]:
        return [argument for argument in self.arguments if isinstance(argument, Buffer)]


_ON_CHIP = 32  # elements of a row that one thread keeps
Tiler = Callable[[Nest], Tiling]


def render(nest: Nest, tiling: Tiling, tiler: Tiler, specialize: bool) -> list[Kernel]:
    """One kernel, or two if the tiling splits a reduction; `tiler` then tiles the second."""
    if tiling.splits == 1 or not nest.phases[0].totals:
        return [_Template(nest, tiling, specialize).kernel()]
    (phase,) = nest.phases
    split, rows = Variable("split", tiling.splits), math.prod(each.size for each in nest.kept)
    saving, loading, totals = phase.after.sibling(), phase.inside.sibling(), []
    for total in phase.totals:
        spec = Spec((split.size, rows), dtypes.wide(total.dtype), None)
        partial, at = (
            Place.fresh(spec, row_major(spec.shape)),
            (Index.of(split), numbered(nest.kept)),
        )
        saving.store(partial, at, total.name)
        totals.append(total._replace(term=loading.load(partial, at)))
    first = Nest(
        nest.kept, nest.reduced, [Phase(phase.inside, saving, phase.totals)], nest.inner_is_kept
    )
    second = Nest(
        nest.kept, [Variable("part", split.size)], [Phase(loading, phase.after, totals)], rows > 1
    )
    loading.rewrite(lambda index: index.renamed({split: second.reduced[0]}))
    finishing = tiler(second)._replace(splits=1)
    return [
        _Template(*each, specialize).kernel() for each in ((first, tiling), (second, finishing))
    ]


class _Template:
    def __init__(self, nest: Nest, tiling: Tiling, specialize: bool) -> None:
        self.nest, self.tiling = nest, tiling
        self.signature = Signature(nest, specialize)
        self.lanes = Lanes(self.signature, nest.inner, tiling.lanes, tiling.has_vectors)
        self.single = Lanes(self.signature, None, 1, False)
        self.threads = tiling.kept_threads * tiling.reduced_threads
        self.kept_count, self.reduced_count = map(self._count, (nest.kept, nest.reduced))
        self.kept_blocks = -(-self.kept_count // tiling.kept_threads)

    def _steps(self, loop: Variable) -> int:
        return -(-loop.size // self.tiling.lanes) if loop is self.nest.inner else loop.size

    def _count(self, loops: Sequence[Variable]) -> int:
        return math.prod(map(self._steps, loops))

    def kernel(self) -> Kernel:
        lines = self._prologue()
        for phase in self.nest.phases:
            lines += self._phase(phase)
        blocks, signature = self.kept_blocks * self.tiling.splits, self.signature
        source = signature.function(lines)
        return Kernel(
            source, signature.types, signature.arguments, blocks, self.threads, signature.writes
        )

    def _prologue(self) -> list[str]:
        tiling, size = self.tiling, self.signature.size
        kept, reduced = f"thread % {tiling.kept_threads}", f"thread / {tiling.kept_threads}"
        if not self.nest.inner_is_kept:
            reduced, kept = (
                f"thread % {tiling.reduced_threads}",
                f"thread / {tiling.reduced_threads}",
            )
        lines = [f"const counter rank = {reduced};"]
        if tiling.splits > 1:
            blocks = size(self.kept_blocks)
            lines += [f"const offset split = block / {blocks};", f"block %= {blocks};"]
        count = size(self.kept_count)
        lines += [
            f"const counter item = counter(block) * {tiling.kept_threads} + {kept};",
            f"const bool is_active = item < {count};",
        ]
        if tiling.reduced_threads == 1:
            return [*lines, "if (!is_active) return;", *self._counters(self.nest.kept, "item")]
        # Spare threads repeat the last item, because all must reach the barriers.
        lines.append(f"const counter safe_item = is_active ? item : {count} - 1;")
        return [*lines, *self._counters(self.nest.kept, "safe_item")]

    def _counters(self, loops: Sequence[Variable], number: str) -> list[str]:
        lines = []
        for loop in reversed(loops):
            value = number
            if loop is not loops[0]:
                steps = self.signature.size(self._steps(loop))
                value, number = f"{number} % counter({steps})", f"{number} / counter({steps})"
            if loop is self.nest.inner:
                lines.append(f"const offset first = {value} * {self.tiling.lanes};")
            else:
                lines.append(f"const offset {loop.name} = {value};")
        return lines

    def _phase(self, phase: Phase) -> list[str]:
        nest, width = self.nest, self.tiling.lanes
        lines, merges = [], []
        for total in phase.totals:
            type, identity = self._type(total), c_literal(total.combiner.identity(total.dtype))
            slot = f"{total.name}_lanes[lane]"
            lines += [
                f"{type} {total.name}_lanes[{width}];",
                f"LANES({width}) {slot} = {type}({identity});",
            ]
            merges.append(f"{slot} = {total.combiner.c.format(a=slot, b=total.term)};")
        inside = self.lanes.render(phase.inside, "is_active", last=merges)
        lines += self._reduced_loop([*self._counters(nest.reduced, "step"), *inside])
        is_writer = "is_active && rank == 0"
        if not nest.inner_is_kept:
            lines += [line for total in phase.totals for line in self._across_row(total)]
            return [*lines, *self.single.render(phase.after, is_writer)]
        for total in phase.totals:
            slot = f"{total.name}_lanes[lane]"
            lines.append(f"LANES({width}) {slot} = {self._across_threads(total, slot)};")
        if not phase.totals:
            return lines
        named = {
            t.name: f"const {self._type(t)} {t.name} = {t.name}_lanes[lane];" for t in phase.totals
        }
        return [*lines, f"if ({is_writer}) {{", *self.lanes.render(phase.after, "true", named), "}"]

    def _reduced_loop(self, inside: list[str]) -> list[str]:
        if not self.nest.reduced:
            return ["{", *inside, "}"]
        tiling, threads = self.tiling, self.tiling.reduced_threads
        start, stop = "rank", self.signature.size(self.reduced_count)
        fits_chip = always(operator.le, self.reduced_count, _ON_CHIP // tiling.lanes * threads)
        if tiling.has_vectors and tiling.splits == 1 and fits_chip:
            return self._unrolled_loop(inside, stop)
        if tiling.splits > 1:
            everyone = self.signature.size(tiling.splits * threads)
            share = f"(({stop} - 1) / {everyone} + 1) * {threads}"
            start = f"split * {share} + rank"
            stop = f"minimum<counter>((split + 1) * {share}, {stop})"
        header = f"for (counter step = {start}; step < {stop}; step += {threads}) {{"
        return ["UNROLL_A_LITTLE", header, *inside, "}"]

    def _unrolled_loop(self, inside: list[str], stop: str) -> list[str]:
        """Every load starts at once, and later phases find it in a register."""
        count, threads = self.reduced_count, self.tiling.reduced_threads
        rounds = _ON_CHIP // self.tiling.lanes if type(count) is Symbol else -(-count // threads)
        return [
            "UNROLL_FULLY",
            f"for (int round = 0; round < {rounds}; ++round) {{",
            f"const counter step = rank + round * {threads};",
            "{" if always(operator.eq, count, rounds * threads) else f"if (step < {stop}) {{",
            *inside,
            "}",
            "}",
        ]

    def _across_row(self, total: Total) -> list[str]:
        name, slot = total.name, f"{total.name}_lanes[lane]"
        merged = total.combiner.c.format(a=name, b=slot)
        return [
            f"{self._type(total)} {name} = {name}_lanes[0];",
            f"LANES({self.tiling.lanes}) if (lane) {name} = {merged};",
            f"{name} = {self._across_threads(total, name)};",
        ]

    def _across_threads(self, total: Total, value: str) -> str:
        tiling, type = self.tiling, self._type(total)
        if tiling.reduced_threads == 1:
            return value
        stride = tiling.kept_threads if self.nest.inner_is_kept else 1
        merged, count = total.combiner.c.format(a="a", b="b"), tiling.reduced_threads
        merge = f"[]({type} a, {type} b) -> {type} {{ return {merged}; }}"
        return f"across<{self.threads}, {stride}, {count}>({value}, thread, {merge})"

    @staticmethod
    def _type(total: Total) -> str:
        return c_type(dtypes.wide(total.dtype))
