"""Plans for programs whose sizes keep changing: drafted once with symbols, then only filled in."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from singe._engine.op import Call
from singe._engine.strides import Layout, Span
from singe._engine.symbols import Symbol, Trace
from singe._engine.value import Size, Spec
from singe._jit import debug
from singe._jit.tape import Program

if TYPE_CHECKING:
    from singe._backends.base import Plan

Fill = Callable[[Any], Any]  # gives a number, a spec, a call or the like with its symbols filled in
Finisher = Callable[[Fill], "Plan"]

_MOST_DRAFTS, _MOST_FAILURES = 16, 2  # past these, more tries would only waste time
_REACH = 4  # a draft's tilings suit sizes within this factor of its own


class Unfit(RuntimeError):
    """A library has nothing for a call at these sizes."""


class Numbers(NamedTuple):
    """Every int of a program's calls and layouts, and the `frame` that is left without them."""

    frame: Hashable
    values: list[int]
    are_sizes: list[bool]  # as against, say, the number of an axis


class Draft(NamedTuple):
    frame: Hashable
    numbers: list[Any]  # some of which are symbols
    trace: Trace
    finish: Finisher


class Resizer:
    """The drafts for one sequence of ops. `draft` plans a program that holds symbols."""

    def __init__(self, draft: Callable[[Program], Finisher], earlier: Sequence[Program]) -> None:
        self._draft = draft
        self._samples = [_numbers_of(program) for program in earlier]
        self._drafts: list[Draft] = []
        self._failures = 0

    def plan(self, program: Program) -> Plan | None:
        """None if no draft fits and none can be made."""
        numbers = _numbers_of(program)
        for draft in reversed(self._drafts):
            if plan := _finished(draft, numbers):
                return plan
        if len(self._drafts) == _MOST_DRAFTS or self._failures == _MOST_FAILURES:
            return None
        self._samples.insert(0, numbers)
        try:
            self._drafts.append(self._new_draft(program))
        except Exception as error:  # symbols can't do all that ints can; a real fault comes again
            self._failures += 1
            if debug.level() >= 1:
                debug.show(f"no draft for other sizes: {error!r}")
            return None
        return _finished(self._drafts[-1], numbers)

    def _new_draft(self, program: Program) -> Draft:
        now, trace = self._samples[0], Trace()
        histories = list(zip(*(each.values for each in self._samples if each.frame == now.frame)))
        of_sizes = {history for history, is_size in zip(histories, now.are_sizes) if is_size}
        symbols = {history: trace.number(history) for history in of_sizes if len(set(history)) > 1}
        for (size, *_), symbol in symbols.items():
            trace.compute(operator.ge, symbol, size // _REACH)
            trace.compute(operator.le, symbol, size * _REACH)
        numbers = [symbols.get(history, history[0]) for history in histories]
        upcoming = iter(numbers)
        calls, layouts = substituted(_sized_parts(program), lambda _: next(upcoming))
        entries = tuple((call, *entry[1:]) for call, entry in zip(calls, program.entries))
        finish = self._draft(program._replace(entries=entries, layouts=layouts))
        return Draft(now.frame, numbers, trace, finish)


def _finished(draft: Draft, numbers: Numbers) -> Plan | None:
    if draft.frame != numbers.frame:
        return None
    value_of = draft.trace.follow(zip(draft.numbers, numbers.values))
    if value_of is None:
        return None
    fill = functools.cache(lambda thing: substituted(thing, value_of))
    try:
        return draft.finish(fill)
    except Unfit:
        return None


def _sized_parts(program: Program) -> tuple[tuple[Call, ...], tuple[Layout, ...]]:
    return tuple(entry[0] for entry in program.entries), program.layouts


def _numbers_of(program: Program) -> Numbers:
    calls, layouts = _sized_parts(program)
    frames, values, are_sizes = [], [], []
    for part in map(_taken_apart, (*calls, *layouts)):
        frames.append(part.frame)
        values += part.values
        are_sizes += part.are_sizes
    return Numbers(tuple(frames), values, are_sizes)


@functools.lru_cache(maxsize=4096)
def _taken_apart(whole: Call | Layout) -> Numbers:
    values, are_sizes = [], []

    def frame(thing: Any, is_size: bool) -> Hashable:
        if type(thing) is int:
            values.append(thing)
            are_sizes.append(is_size)
            return min(thing, 2)  # 0 and 1 change what ops do, so they are never symbols
        if (parts := _parts(thing)) is None:
            return type(thing), thing
        is_size = is_size or isinstance(thing, Size | Layout | Span)
        return type(thing), *(frame(part, is_size) for part in parts)

    return Numbers(frame(whole, False), values, are_sizes)


def substituted(thing: Any, replace: Callable[[Any], Any]) -> Any:
    """`thing`, with `replace` applied to its ints and symbols. What stays is not copied."""
    if type(thing) in (int, Symbol):
        return replace(thing)
    old = _parts(thing) or ()
    new = [substituted(part, replace) for part in old]
    if all(map(operator.is_, old, new)):
        return thing
    is_plain = isinstance(thing, tuple | list | dict) and not hasattr(thing, "_fields")
    return type(thing)(new) if is_plain else type(thing)(*new)


def _parts(thing: Any) -> Sequence[Any] | None:
    """What a container, or anything that describes a call, is made from."""
    if isinstance(thing, tuple | list):
        return thing
    if isinstance(thing, Spec):
        return thing.shape, thing.dtype, thing.device
    if isinstance(thing, Call):
        return thing.op, thing.inputs, thing.outputs
    if isinstance(thing, dict):
        return list(thing.items())
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return [getattr(thing, field.name) for field in dataclasses.fields(thing)]
    return None
