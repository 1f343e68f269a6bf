"""Plans for programs whose sizes keep changing: drafted once with symbols, then only filled in."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from singe._engine.autodiff import Wiring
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

_MOST_DRAFTS = 24  # if these don't cover the sizes, more are unlikely to
_MOST_AXES = 8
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

    def __init__(self, draft: Callable[[Program], Finisher], first: Program) -> None:
        self._draft = draft
        self._drafted = [first]  # whose sizes are the samples for the next draft
        self._drafts: list[Draft] = []

    def plan(self, program: Program) -> Plan | None:
        """None once there are too many drafts, of which none fits."""
        numbers = _numbers_of(program)
        for draft in reversed(self._drafts):
            if plan := _finished(draft, numbers):
                return plan
        if len(self._drafts) == _MOST_DRAFTS:
            return None
        earlier = (each for each in map(_numbers_of, self._drafted) if each.frame == numbers.frame)
        self._drafts.append(self._new_draft(program, [numbers, *earlier]))
        self._drafted.append(program)
        return _finished(self._drafts[-1], numbers)

    def _new_draft(self, program: Program, samples: list[Numbers]) -> Draft:
        """Sizes that differ among the samples become symbols. The first is the program's own."""
        own, trace = samples[0], Trace()
        histories = list(zip(*(each.values for each in samples)))
        sizes = itertools.compress(histories, own.are_sizes)
        symbols = {history: trace.number(history) for history in sizes if len(set(history)) > 1}
        numbers = [  # an op's plain int is taken for a size if it follows one and can't be an axis
            symbols.get(history, history[0]) if is_size or max(history) > _MOST_AXES else history[0]
            for history, is_size in zip(histories, own.are_sizes)
        ]
        try:
            finish = self._draft(_with_numbers(program, numbers))
        except Exception as error:
            if not symbols:
                raise
            # Some samples would have branched another way, or an op needs a plain int.
            if debug.level() >= 1:
                debug.show(f"drafting for fewer sizes, after {error!r}")
            alike = [each for each in samples if trace.follow(zip(numbers, each.values))]
            return self._new_draft(program, alike if 0 < len(alike) < len(samples) else [own])
        for (size, *_), symbol in symbols.items():
            trace.compute(operator.ge, symbol, size // _REACH)
            trace.compute(operator.le, symbol, size * _REACH)
        return Draft(own.frame, numbers, trace, finish)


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


def _with_numbers(program: Program, numbers: list[Any]) -> Program:
    upcoming = iter(numbers)
    calls, layouts = substituted(_sized_parts(program), lambda _: next(upcoming))
    entries = tuple((call, *entry[1:]) for call, entry in zip(calls, program.entries))
    return program._replace(entries=entries, layouts=layouts)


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

    def frame(thing: Any, is_size: bool) -> Any:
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
    if isinstance(thing, Wiring):  # its numbers are names
        return None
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
