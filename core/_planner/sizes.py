"""Takes the sizes out of a program, and puts others in."""

from __future__ import annotations

import dataclasses
import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from singe._engine.backward import Wiring
from singe._engine.op import Call
from singe._engine.program import Program
from singe._types.layout import Layout, Span
from singe._types.shape import Size
from singe._types.spec import Spec
from singe._types.symbols import Symbol


class Measures(NamedTuple):
    """Every int of a program's calls and layouts, and the `frame` that is left without them."""

    frame: Hashable
    values: list[int]
    are_sizes: list[bool]  # as against, say, the number of an axis


def _sized_parts(program: Program) -> tuple[tuple[Call, ...], tuple[Layout, ...]]:
    return tuple(entry[0] for entry in program.entries), program.layouts


def with_measures(program: Program, values: list[Any]) -> Program:
    upcoming = iter(values)
    calls, layouts = substituted(_sized_parts(program), lambda _: next(upcoming))
    entries = tuple((call, *entry[1:]) for call, entry in zip(calls, program.entries))
    return program._replace(entries=entries, layouts=layouts)


def measures_of(program: Program) -> Measures:
    calls, layouts = _sized_parts(program)
    frames, values, are_sizes = [], [], []
    for part in map(_taken_apart, (*calls, *layouts)):
        frames.append(part.frame)
        values += part.values
        are_sizes += part.are_sizes
    return Measures(tuple(frames), values, are_sizes)


@functools.lru_cache(maxsize=4096)
def _taken_apart(whole: Call | Layout) -> Measures:
    values, are_sizes = [], []

    def frame_of(thing: Any, is_size: bool) -> Any:
        if type(thing) is int:
            values.append(thing)
            are_sizes.append(is_size)
            return min(thing, 2)  # 0 and 1 change what ops do, so they are never symbols
        if (parts := parts_of(thing)) is None:
            return type(thing), thing
        is_size = is_size or isinstance(thing, Size | Layout | Span)
        return type(thing), *(frame_of(part, is_size) for part in parts)

    return Measures(frame_of(whole, False), values, are_sizes)


def substituted(thing: Any, replace: Callable[[Any], Any]) -> Any:
    """`thing`, with `replace` applied to its ints and symbols. What stays is not copied."""
    if type(thing) is int or isinstance(thing, Symbol):
        return replace(thing)
    old = parts_of(thing) or ()
    new = [substituted(part, replace) for part in old]
    if all(map(operator.is_, old, new)):
        return thing
    is_plain = isinstance(thing, tuple | list | dict) and not hasattr(thing, "_fields")
    return type(thing)(new) if is_plain else type(thing)(*new)


def parts_of(thing: Any) -> Sequence[Any] | None:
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
