"""Writes a loop nest as a C++ function of (block, thread).

A map has only kept loops. A row kernel spreads a row over threads, which then share its totals. A
column kernel does so across memory. The CPU is the case of one thread and many lanes.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence

from singe._codegen.body import c_literal, c_type
from singe._codegen.kernel import Kernel, Tiling
from singe._codegen.lanes import Lanes
from singe._codegen.lowering import Nest, Phase, Total
from singe._codegen.signature import Signature
from singe._types import dtypes
from singe._types.index import Variable
from singe._types.symbols import Symbol, always

_ON_CHIP = 32  # elements of a row that one thread keeps
_FEW_PHASES = 3  # as a norm has


class Template:
    def __init__(self, nest: Nest, tiling: Tiling, specialize: bool) -> None:
        self.nest, self.tiling = nest, tiling
        self.signature = Signature(nest, specialize)
        self.lanes = Lanes(self.signature, nest.inner, tiling.lanes, tiling.has_vectors)
        self.single = Lanes(self.signature, None, 1, False)
        self.threads = tiling.kept_threads * tiling.reduced_threads
        self.kept_count, self.reduced_count = map(self._count, (nest.kept, nest.reduced))
        self.kept_blocks = -(-self.kept_count // tiling.kept_threads)
        self.are_seats_adjacent = nest.inner_is_kept or tiling.is_crosswise

    def _steps(self, loop: Variable) -> int:
        return -(-loop.size // self.tiling.lanes) if loop is self.nest.inner else loop.size

    def _count(self, loops: Sequence[Variable]) -> int:
        return math.prod(map(self._steps, loops))

    def kernel(self) -> Kernel:
        lines, signature = self._lines(), self.signature
        source = signature.function(lines)
        return Kernel(
            source,
            signature.types,
            signature.arguments,
            self.blocks,
            self.threads,
            self.tiling.resident_blocks,
            signature.writes,
            repeats_loads=len(self.nest.phases) > _FEW_PHASES or bool(self.nest.unrolled),
            runs_backward=self.tiling.is_interleaved and self.tiling.splits > 1,
        )

    @property
    def blocks(self) -> int:
        return self.kept_blocks * self.tiling.splits

    def _lines(self) -> list[str]:
        lines = self._ranks()
        if self.tiling.splits > 1:
            blocks = self.signature.size(self.kept_blocks)
            lines += [f"const offset split = block / {blocks};", f"block %= {blocks};"]
        return [*lines, *self._item("block", may_return=self.tiling.reduced_threads == 1)]

    def _ranks(self) -> list[str]:
        """A thread's `rank` among those that share its item, and the item's `seat` in a block."""
        tiling = self.tiling
        if self.are_seats_adjacent:
            seat, rank = (f"thread {sign} {tiling.kept_threads}" for sign in "%/")
        else:
            rank, seat = (f"thread {sign} {tiling.reduced_threads}" for sign in "%/")
        return [f"const counter rank = {rank}, seat = {seat};"]

    def _item(self, block: str, may_return: bool) -> list[str]:
        if not self.tiling.has_spare_threads:  # the text then serves any count of items
            lines = [f"const counter item = {block};", "const bool is_active = true;"]
            lines += self._counters(self.nest.kept, "item")
            return [*lines, *(line for phase in self.nest.phases for line in self._phase(phase))]
        count = self.signature.size(self.kept_count)
        lines = [
            f"const counter item = counter({block}) * {self.tiling.kept_threads} + seat;",
            f"const bool is_active = item < {count};",
        ]
        if may_return:
            lines += ["if (!is_active) return;", *self._counters(self.nest.kept, "item")]
        else:  # spare threads repeat the last item, because all must reach the barriers
            lines.append(f"const counter safe_item = is_active ? item : {count} - 1;")
            lines += self._counters(self.nest.kept, "safe_item")
        return [*lines, *(line for phase in self.nest.phases for line in self._phase(phase))]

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
        for total in phase.columns:
            slot = f"{total.name}_columns[round][lane]"
            merges.append(
                f"if (is_active) {slot} = {total.combiner.c.format(a=slot, b=total.term)};"
            )
        lanes, step = self._pass(phase)
        inside = lanes.render(phase.inside, "is_active", last=merges)
        for loop in nest.unrolled:
            header = f"for (offset {loop.name} = 0; {loop.name} < {loop.size}; ++{loop.name}) {{"
            inside = ["UNROLL_FULLY", header, *inside, "}"]
        lines += self._reduced_loop([*self._counters(nest.reduced, step), *inside])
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

    def _pass(self, phase: Phase) -> tuple[Lanes, str]:
        """How a phase meets memory, and which step it takes at each turn.

        A GPU's cache holds only a part of the long rows in flight. So each pass over them starts
        where the one before it ended, and the last lets the cache drop what it has met.
        """
        nest, tiling = self.nest, self.tiling
        if not (tiling.has_vectors and nest.phases[1:]) or nest.columns or self._fits_chip:
            return self.lanes, "step"
        is_last = phase is nest.phases[-1]
        lanes = Lanes(self.signature, nest.inner, tiling.lanes, True, is_streaming=is_last)
        if any(phase is each for each in nest.phases[1::2]):
            return lanes, f"({self.signature.size(self.reduced_count)} - 1 - step)"
        return lanes, "step"

    def _reduced_loop(self, inside: list[str]) -> list[str]:
        if not self.nest.reduced:
            return ["{", *inside, "}"]
        tiling, threads = self.tiling, self.tiling.reduced_threads
        start, stop = "rank", self.signature.size(self.reduced_count)
        if tiling.has_vectors and tiling.splits == 1 and self._fits_chip:
            return self._unrolled_loop(inside, stop)
        hint = self._unrolling()
        if tiling.splits > 1:
            everyone = self.signature.size(tiling.splits * threads)
            if tiling.is_interleaved:
                start = f"split * {threads} + rank"
                header = f"for (counter turn = {start}; turn < {stop}; turn += {everyone}) {{"
                from_the_end = f"const counter step = {stop} - 1 - turn;"
                return [*hint, header, from_the_end, *inside, "}"]
            share = f"(({stop} - 1) / {everyone} + 1) * {threads}"
            start = f"split * {share} + rank"
            stop = f"minimum<counter>((split + 1) * {share}, {stop})"
        header = f"for (counter step = {start}; step < {stop}; step += {threads}) {{"
        return [*hint, header, *inside, "}"]

    @property
    def _fits_chip(self) -> bool:
        most = _ON_CHIP // self.tiling.lanes * self.tiling.reduced_threads
        return always(operator.le, self.reduced_count, most)

    def _unrolling(self) -> list[str]:
        """Enough that a thread has several loads in flight."""
        loops = self.nest.reduced
        moving = [each for each in self.nest.accesses if any(map(each.address.stride, loops))]
        is_crowded = moving[1:] and not self.tiling.resident_blocks
        return [] if self.nest.unrolled else ["UNROLL_A_LITTLE" if is_crowded else "UNROLL_MORE"]

    @property
    def _rounds(self) -> int:
        if type(self.reduced_count) is Symbol:
            return _ON_CHIP // self.tiling.lanes
        return -(-self.reduced_count // self.tiling.reduced_threads)

    def _unrolled_loop(self, inside: list[str], stop: str) -> list[str]:
        """Every load starts at once, and later phases find it in a register."""
        count, threads, rounds = self.reduced_count, self.tiling.reduced_threads, self._rounds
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
        stride = self.tiling.kept_threads if self.are_seats_adjacent else 1
        return self._across(total, value, stride, self.tiling.reduced_threads)

    def _across(self, total: Total, value: str, stride: int, count: int) -> str:
        if count == 1:
            return value
        type, merged = self._type(total), total.combiner.c.format(a="a", b="b")
        merge = f"[]({type} a, {type} b) -> {type} {{ return {merged}; }}"
        for_all = ", true" if self.tiling.is_crosswise else ""
        return f"across<{self.threads}, {stride}, {count}{for_all}>({value}, thread, {merge})"

    @staticmethod
    def _type(total: Total) -> str:
        return c_type(dtypes.wide(total.dtype))


class ColumnsTemplate(Template):
    """A thread meets the same columns in each row, so their totals stay in its registers."""

    @property
    def blocks(self) -> int:
        return self.tiling.splits

    def _lines(self) -> list[str]:
        turns, blocks = map(self.signature.size, (self.kept_blocks, self.blocks))
        tiling = self.tiling
        start, end, named = [], [], {}
        stride = 1 if self.are_seats_adjacent else tiling.reduced_threads
        for total in self.nest.columns:
            type, slot = self._type(total), f"{total.name}_columns[round][lane]"
            identity = c_literal(total.combiner.identity(total.dtype))
            merged = self._across(total, slot, stride, tiling.kept_threads)
            start.append(f"{type} {total.name}_columns[{self._rounds}][{tiling.lanes}];")
            start += self._for_each_slot(f"{slot} = {type}({identity});")
            end += self._for_each_slot(f"{slot} = {merged};")
            named[total.name] = f"const {type} {total.name} = {slot};"
        saving = self.lanes.render(self.nest.phases[0].after_columns, "seat == 0", named)
        return [
            *self._ranks(),
            *start,
            f"for (counter turn = block; turn < {turns}; turn += {blocks}) {{",
            *self._item(
                f"{turns} - 1 - turn" if tiling.is_interleaved else "turn", may_return=False
            ),
            "}",
            *end,
            *self._reduced_loop([*self._counters(self.nest.reduced, "step"), *saving]),
        ]

    def _for_each_slot(self, statement: str) -> list[str]:
        loops = f"for (int round = 0; round < {self._rounds}; ++round) LANES({self.tiling.lanes})"
        return ["UNROLL_FULLY", f"{loops} {statement}"]

    def _reduced_loop(self, inside: list[str]) -> list[str]:
        return self._unrolled_loop(inside, self.signature.size(self.reduced_count))


class PatchTemplate(Template):
    """A map that transposes. A block covers a patch of the two innermost loops, not a line."""

    def _steps(self, loop: Variable) -> int:
        steps, width = super()._steps(loop), self.tiling.patch
        return -(-steps // width) * width if loop is self.nest.inner else steps

    def _counters(self, loops: Sequence[Variable], number: str) -> list[str]:
        if not loops:
            return []
        *outer, crossing, inner = loops
        width, size = self.tiling.patch, self.signature.size
        strips, length = size(self._steps(inner) // width), size(crossing.size)
        return [
            f"const counter line = {number} / {width}, strip = line / counter({length});",
            f"const offset {crossing.name} = line % counter({length});",
            f"const counter column = strip % counter({strips}) * {width} + {number} % {width};",
            f"const offset first = column * {self.tiling.lanes};",
            f"if (first >= {size(inner.size)}) return;",
            *super()._counters(outer, f"strip / counter({strips})"),
        ]
