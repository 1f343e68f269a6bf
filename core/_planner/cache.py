"""The bounded cache of plans, which decides what effort each gets, and can say why it missed."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Protocol
from weakref import WeakValueDictionary

from singe._engine.backend import Plan, Recurrence
from singe._engine.program import Entry, Program
from singe._planner import debug
from singe._planner.symbolic import Resizer

_SHAPES_TO_SPECIALIZE = 4
_HOT_STREAK, _HOT_GAP = 8, 16  # a plan is hot after so many runs, each this soon after the last


class Builder(Protocol):
    def build(self, program: Program, specialize: bool) -> Plan:
        """With `specialize`, it pays to compile for these very shapes, and to tune."""

    def resizer(self, first: Program) -> Resizer:
        """What plans the same ops as `first` for other sizes, faster than `build` does."""


class Family:
    """Programs that differ only in their shapes. A few get plans that specialize."""

    def __init__(self, builder: Builder, first: Program) -> None:
        self._builder, self._first = builder, first
        self.specialized: set[Program] = set()
        self._resizer: Resizer | None = builder.resizer(first)
        if first.settings.deterministic and not self._resizer.is_exact:
            self._resizer = None  # or rounding would depend on the sizes that came before

    def has_room(self) -> bool:
        return len(self.specialized) < _SHAPES_TO_SPECIALIZE

    def specializes_at_once(self, program: Program) -> bool:
        """Where plans can be resized, a later shape has to be hot before it is specialized.

        The CPU's second needn't: it is often a last, short batch, which has the first's kernels.
        """
        if self._resizer and self._resizer.is_exact:
            return len(self.specialized) < 2
        return self.has_room() and (program is self._first or not self._resizer)

    def plan(self, program: Program) -> Plan:
        if program in self.specialized:
            return self._builder.build(program, specialize=True)
        resized = program is not self._first and self._resizer and self._resizer.plan(program)
        return resized or self._builder.build(program, specialize=False)


@dataclass
class _Cached:
    plan: Plan
    family: Family | None  # which lasts as long as any of its plans
    streak: int | None  # of runs in quick succession, if the plan might yet be specialized
    last_used: int = 0


class PlanCache:
    """Plans by program. When it is full, the quarter that was used longest ago is dropped."""

    def __init__(self, builder: Builder, capacity: int, may_specialize: bool) -> None:
        self._builder = builder
        self._capacity = capacity
        self._may_specialize = may_specialize
        self._cached: dict[Program, _Cached] = {}
        self._latest: tuple[Program | None, _Cached | None] = None, None
        self._clock = itertools.count()
        self._families: WeakValueDictionary[Hashable, Family] = WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._cached)

    def values(self) -> list[Plan]:
        """The plans, with the one that was used last at the end."""
        return [each.plan for each in sorted(self._cached.values(), key=lambda c: c.last_used)]

    def clear(self) -> None:
        self._cached.clear()
        self._families.clear()
        self._latest = None, None

    def get(self, program: Program, recurrence: Recurrence) -> Plan:
        # A loop meets the same program again and again, and comparing is quicker than hashing.
        cached = self._latest[1] if program == self._latest[0] else self._cached.get(program)
        now = next(self._clock)
        if cached is None:
            self._make_room()
            cached = self._cached[program] = self._build(program, recurrence)
        elif cached.streak is not None and cached.family:
            cached.streak = cached.streak + 1 if now - cached.last_used <= _HOT_GAP else 0
            if cached.streak == _HOT_STREAK and cached.family.has_room():
                cached.family.specialized.add(program)
                cached.plan, cached.streak = cached.family.plan(program), None
        cached.last_used, self._latest = now, (program, cached)
        return cached.plan

    def _make_room(self) -> None:
        if len(self._cached) >= self._capacity:
            by_age = sorted(self._cached.items(), key=lambda item: item[1].last_used)
            self._cached = dict(by_age[self._capacity // 4 :])

    def _build(self, program: Program, recurrence: Recurrence) -> _Cached:
        if not self._may_specialize:
            return _Cached(self._builder.build(program, specialize=False), None, None)
        if debug.level() >= 1:
            debug.show(f"new plan for {len(program.entries)} ops: {self._explain(program)}")
        family = self._families.setdefault(_outline(program), Family(self._builder, program))
        if recurrence is Recurrence.SURE and family.specializes_at_once(program):
            family.specialized.add(program)
        return _Cached(family.plan(program), family, None if program in family.specialized else 0)

    def _explain(self, program: Program) -> str:
        """The first difference from the cached program that stays alike the longest."""
        if not self._cached:
            return "the first on this device"
        nearest = max(
            self._cached, key=lambda old: (_shared(old, program), self._cached[old].last_used)
        )
        position = _shared(nearest, program)
        new, old = (_describe(each.entries[position:]) for each in (program, nearest))
        if new != old:
            return f"op {position} is {new}, where the nearest plan has {old}"
        if position < len(program.entries):
            return f"op {position}, {new}, has other arguments or reads other tensors"
        reasons = {
            "layouts": "an input has another memory layout",
            "held": "other results are still held at the end",
            "writes": "other tensors are written",
            "settings": "the TF32, int8 or deterministic setting changed",
            "recompute": "recompute changed",
            "update_ends": "an optimizer's step ends elsewhere",
            "is_turn": "only one is a loop's turn",
        }
        changed = (key for key in reasons if getattr(program, key) != getattr(nearest, key))
        return reasons[next(changed)]


def _outline(program: Program) -> Hashable:
    """What stays the same when only shapes change."""
    ops = tuple((call.op.name, call.output.dtype, *slots) for call, *slots in program.entries)
    return ops, *program[2:]


def _shared(first: Program, second: Program) -> int:
    pairs = zip(first.entries, second.entries)
    return sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))


def _describe(entries: tuple[Entry, ...]) -> str:
    return repr(entries[0][0]) if entries else "the end"
