"""Plans for programs whose sizes keep changing: drafted once with symbols, then only filled in."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Callable, Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from singe._engine.symbols import Trace
from singe._jit import debug
from singe._jit.measures import Measures, measures_of, substituted, with_measures
from singe._jit.tape import Program

if TYPE_CHECKING:
    from singe._backends.base import Plan

Fill = Callable[[Any], Any]  # gives a number, a spec, a call or the like with its symbols filled in
Finisher = Callable[[Fill], "Plan"]

_MOST_DRAFTS = 24  # if these don't cover the sizes, more are unlikely to
_MOST_AXES = 8
_REACH = 4  # a draft's tilings suit sizes within this factor of its own


class Unfit(RuntimeError):
    """A library has nothing for a call at these sizes."""


class Draft(NamedTuple):
    frame: Hashable
    values: list[Any]  # of its measures, some of which are symbols
    trace: Trace
    finish: Finisher


class Resizer:
    """The drafts for one sequence of ops. `draft` plans a program that holds symbols."""

    def __init__(self, draft: Callable[[Program], Finisher], first: Program) -> None:
        self._draft = draft
        self._drafted = [first]  # whose sizes are the samples for the next draft
        self._drafts: list[Draft] = []

    def plan(self, program: Program) -> Plan | None:
        """None once there are too many drafts, of which none fits."""
        measures = measures_of(program)
        for draft in reversed(self._drafts):
            if plan := _finished(draft, measures):
                return plan
        if len(self._drafts) == _MOST_DRAFTS:
            return None
        earlier = (each for each in map(measures_of, self._drafted) if each.frame == measures.frame)
        self._drafts.append(self._new_draft(program, [measures, *earlier]))
        self._drafted.append(program)
        return _finished(self._drafts[-1], measures)

    def _new_draft(self, program: Program, samples: list[Measures]) -> Draft:
        """Sizes that differ among the samples become symbols. The first is the program's own."""
        own, trace = samples[0], Trace()
        histories = list(zip(*(each.values for each in samples)))
        sizes = itertools.compress(histories, own.are_sizes)
        symbols = {history: trace.number(history) for history in sizes if len(set(history)) > 1}
        values = [  # an op's plain int is taken for a size if it follows one and can't be an axis
            symbols.get(history, history[0]) if is_size or max(history) > _MOST_AXES else history[0]
            for history, is_size in zip(histories, own.are_sizes)
        ]
        try:
            finish = self._draft(with_measures(program, values))
        except Exception as error:
            if not symbols:
                raise
            # Some samples would have branched another way, or an op needs a plain int.
            if debug.level() >= 1:
                debug.show(f"drafting for fewer sizes, after {error!r}")
            alike = [each for each in samples if trace.follow(zip(values, each.values))]
            return self._new_draft(program, alike if 0 < len(alike) < len(samples) else [own])
        for (size, *_), symbol in symbols.items():
            trace.compute(operator.ge, symbol, size // _REACH)
            trace.compute(operator.le, symbol, size * _REACH)
        return Draft(own.frame, values, trace, finish)


def _finished(draft: Draft, measures: Measures) -> Plan | None:
    if draft.frame != measures.frame:
        return None
    value_of = draft.trace.follow(zip(draft.values, measures.values))
    if value_of is None:
        return None
    fill = functools.cache(lambda thing: substituted(thing, value_of))
    try:
        return draft.finish(fill)
    except Unfit:
        return None
