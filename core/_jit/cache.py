"""The bounded cache of plans, which can say why it missed."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING

from singe._jit import debug
from singe._jit.tape import Entry, Program

if TYPE_CHECKING:
    from singe._backends.base import Plan

_SHAPES_TO_SPECIALIZE = 4  # enough for training, validation, and the short last batch of each


class PlanCache:
    """Once the same ops have come in several shapes, later plans take their sizes as arguments."""

    def __init__(self, build: Callable[[Program, bool], Plan], capacity: int, is_eager: bool):
        self._build = build
        self._capacity = capacity
        self._is_eager = is_eager
        self._plans: dict[Program, Plan] = {}
        self._clock = itertools.count()
        self._variants: Counter[Hashable] = Counter()

    def __len__(self) -> int:
        return len(self._plans)

    def clear(self) -> None:
        self._plans.clear()
        self._variants.clear()

    def get(self, program: Program) -> Plan:
        plan = self._plans.get(program) or self._add(program)
        plan.last_used = next(self._clock)
        return plan

    def _add(self, program: Program) -> Plan:
        if not self._is_eager and debug.level() >= 1:
            debug.show(f"new plan for {len(program.entries)} ops: {self._explain(program)}")
        if len(self._plans) >= self._capacity:
            by_age = sorted(self._plans.items(), key=lambda item: item[1].last_used)
            self._plans = dict(by_age[self._capacity // 4 :])
            self._variants = Counter(map(_outline, self._plans))
        outline = _outline(program)
        specialize = not self._is_eager and self._variants[outline] < _SHAPES_TO_SPECIALIZE
        plan = self._plans[program] = self._build(program, specialize)
        self._variants[outline] += 1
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
