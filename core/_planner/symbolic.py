"""Plans for programs whose sizes keep changing: made once with symbols, and then only filled in."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from singe._engine.backend import Plan
from singe._engine.op import Call
from singe._engine.program import Program
from singe._planner import debug
from singe._planner.sizes import Measures, measures_of, substituted, with_measures
from singe._types.symbols import Trace

Fill = Callable[[Any], Any]  # gives a number, a spec, a call or the like with its symbols filled in
Finisher = Callable[[Fill], Plan]

_MOST_PLANS = 24  # if these don't cover the sizes, more are unlikely to
_MOST_EXACT_PLANS = 96  # each of which covers fewer
_MOST_AXES = 8
_REACH = 4  # a symbolic plan's tilings suit sizes within this factor of its own


class Unfit(RuntimeError):
    """A library has nothing for a call at these sizes."""

    def __init__(self, call: Call) -> None:
        super().__init__(f"no library algorithm can do {call}")
        self.call = call


class SymbolicPlan(NamedTuple):
    """It serves any program of this frame whose sizes pass the guards of its trace."""

    frame: Hashable
    values: list[Any]  # of its measures, some of which are symbols
    trace: Trace
    finish: Finisher
    bulk: int  # the sum of the measures that it was made at

    def filled_in(self, measures: Measures) -> Plan | None:
        if self.frame != measures.frame:
            return None
        value_of = self.trace.evaluate(zip(self.values, measures.values))
        if value_of is None:
            return None
        try:
            return self.finish(functools.cache(lambda thing: substituted(thing, value_of)))
        except Unfit:
            return None


class Resizer:
    """The symbolic plans for one sequence of ops. `build` plans a program that holds symbols.

    If it `is_exact`, a plan rounds as one that was built for its sizes alone does.
    """

    def __init__(
        self, build: Callable[[Program], Finisher], first: Program, is_exact: bool = False
    ) -> None:
        self._build, self.is_exact = build, is_exact
        self._samples = [first]  # programs whose sizes show which ones vary
        self._plans: list[SymbolicPlan] = []

    def plan(self, program: Program) -> Plan | None:
        """None once there are too many symbolic plans, of which none fits."""
        measures = measures_of(program)
        bulk = sum(measures.values)
        for symbolic in sorted(self._plans, key=lambda each: abs(each.bulk - bulk)):
            if plan := symbolic.filled_in(measures):
                return plan
        if len(self._plans) == (_MOST_EXACT_PLANS if self.is_exact else _MOST_PLANS):
            return None
        earlier = [each for each in map(measures_of, self._samples) if each.frame == measures.frame]
        self._plans.append(self._symbolic_plan(program, measures, earlier))
        self._samples.append(program)
        return self._plans[-1].filled_in(measures)

    def _symbolic_plan(
        self, program: Program, own: Measures, earlier: Sequence[Measures]
    ) -> SymbolicPlan:
        """The sizes in which the `earlier` programs differ from this one become symbols."""
        trace = Trace()
        values = _with_symbols(own, earlier, trace, program.is_turn)
        try:
            finish = self._build(with_measures(program, values))
        except Exception as error:
            if all(type(value) is int for value in values):
                raise
            # Some samples would have branched another way, or an op needs a plain int. Try again
            # with those that passed the guards so far or, if that leaves them all, with none.
            if debug.level() >= 1:
                debug.show(f"planning for fewer sizes, after {error!r}")
            alike = [each for each in earlier if trace.evaluate(zip(values, each.values))]
            return self._symbolic_plan(program, own, alike if len(alike) < len(earlier) else [])
        for value, size in zip(values, own.values):
            if type(value) is not int and not self.is_exact:
                trace.compute(operator.ge, value, size // _REACH)
                trace.compute(operator.le, value, size * _REACH)
        return SymbolicPlan(own.frame, values, trace, finish, sum(own.values))


def _with_symbols(
    own: Measures, earlier: Sequence[Measures], trace: Trace, is_turn: bool
) -> list[Any]:
    """The program's own ints, with a symbol for each size that has varied."""
    histories = list(zip(own.values, *(each.values for each in earlier)))
    sizes = set(itertools.compress(histories, own.are_sizes))

    def stands_for_a_size(history: tuple[int, ...]) -> bool:
        """An op's plain int does if it has followed one, and is too large to name an axis.

        A turn's program doesn't show the sizes inside it.
        """
        return (is_turn or history in sizes) and max(history) > _MOST_AXES

    return [
        trace.number(history) if is_size or stands_for_a_size(history) else history[0]
        for history, is_size in zip(histories, own.are_sizes)
    ]
