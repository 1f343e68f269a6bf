"""The bounded cache of plans, which can say why it missed."""

from __future__ import annotations

import itertools
from collections.abc import Hashable
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

from singe._jit import debug
from singe._jit.tape import Entry, Program

if TYPE_CHECKING:
    from singe._backends.base import Backend, Plan

_SHAPES_TO_SPECIALIZE = 4
_HOT_STREAK, _HOT_GAP = 8, 16  # a plan is hot after so many runs, each this soon after the last


class Family:
    """Programs that differ only in their shapes. A few get plans that specialize."""

    def __init__(self, backend: Backend, first: Program) -> None:
        self._backend = backend
        self._specialized = {first}
        # A resized plan's tilings, and so its rounding, depend on the sizes that came before it.
        self._resizer = None if first.settings.deterministic else backend.resizer(first)

    def has_room(self) -> bool:
        return len(self._specialized) < _SHAPES_TO_SPECIALIZE

    def plan(self, program: Program, is_hot: bool) -> Plan:
        """Where plans can be resized, a later shape has to be hot before it is specialized."""
        if self.has_room() and (is_hot or not self._resizer):
            self._specialized.add(program)
        if program in self._specialized:
            return self._backend.build(program, specialize=True)
        plan = self._resizer and self._resizer.plan(program)
        plan = plan or self._backend.build(program, specialize=False)
        plan.streak = 0
        return plan


class PlanCache:
    """Plans by program. When it is full, the quarter that was used longest ago is dropped."""

    def __init__(self, backend: Backend, capacity: int, is_eager: bool) -> None:
        self._backend = backend
        self._capacity = capacity
        self._is_eager = is_eager
        self._plans: dict[Program, Plan] = {}
        self._clock = itertools.count()
        self._families: WeakValueDictionary[Hashable, Family] = WeakValueDictionary()

    def __len__(self) -> int:
        return len(self._plans)

    def clear(self) -> None:
        self._plans.clear()
        self._families.clear()

    def get(self, program: Program) -> Plan:
        plan, now = self._plans.get(program), next(self._clock)
        if plan is None:
            plan = self._add(program)
        elif plan.streak is not None:
            plan.streak = plan.streak + 1 if now - plan.last_used <= _HOT_GAP else 0
            if plan.streak == _HOT_STREAK and plan.family.has_room():
                plan = self._plans[program] = self._build(program, is_hot=True)
        plan.last_used = now
        return plan

    def _add(self, program: Program) -> Plan:
        if not self._is_eager and debug.level() >= 1:
            debug.show(f"new plan for {len(program.entries)} ops: {self._explain(program)}")
        if len(self._plans) >= self._capacity:
            by_age = sorted(self._plans.items(), key=lambda item: item[1].last_used)
            self._plans = dict(by_age[self._capacity // 4 :])
        plan = self._plans[program] = self._build(program)
        return plan

    def _build(self, program: Program, is_hot: bool = False) -> Plan:
        if self._is_eager:
            return self._backend.build(program, specialize=False)
        family = self._families.setdefault(_outline(program), Family(self._backend, program))
        plan = family.plan(program, is_hot)
        plan.family = family  # which lasts as long as any of its plans
        return plan

    def _explain(self, program: Program) -> str:
        """The first difference from the cached program that stays alike the longest."""
        if not self._plans:
            return "the first on this device"
        nearest = max(
            self._plans, key=lambda old: (_shared(old, program), self._plans[old].last_used)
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
            "settings": "the TF32 or deterministic setting changed",
            "recompute": "recompute changed",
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
