"""Sizes that stand for any value, so that planning for one shape also plans for others.

A `Symbol` acts as the number that it has now, and its `Trace` records what is computed from it.
Each comparison is a guard. For other sizes, the trace is evaluated again: if every guard comes out
the same, the planner would have taken the same path, and the trace gives all its plan's numbers.
"""

from __future__ import annotations

import contextlib
import contextvars
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Operator = Callable[[Any, Any], Any]
Samples = tuple[Any, ...]  # a number's value now, and in some earlier programs
Number = TypeVar("Number", int, float)

_is_exact = contextvars.ContextVar("is_exact", default=False)


class Symbol:
    """An int or a float. Whatever takes its plain value, as `range` does, fixes it at that value.

    Sets and dicts know it by identity, and so hold it apart from what equals it by chance.
    """

    __slots__ = ("samples", "trace")
    __hash__ = object.__hash__

    def __init__(self, trace: Trace, samples: Samples) -> None:
        self.trace = trace
        self.samples = samples

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.samples[0])  # which `isinstance` believes

    def _fixed(self) -> Any:
        self.trace.compute(operator.eq, self, self.samples[0])
        return self.samples[0]

    def __index__(self) -> int:
        return operator.index(self._fixed())

    def __float__(self) -> float:
        return float(self._fixed())

    def __format__(self, spec: str) -> str:
        return format(self._fixed(), spec)

    def __str__(self) -> str:
        return str(self._fixed())

    def __repr__(self) -> str:
        return f"<one of {self.samples}>"

    def __bool__(self) -> bool:
        return self != 0

    def __neg__(self) -> Any:
        return self.trace.compute(operator.sub, 0, self)

    def __abs__(self) -> Any:
        return -self if self.trace.compute(operator.lt, self, 0) else self


def _traced(function: Operator, is_reflected: bool = False) -> Operator:
    def method(self: Symbol, other: Any) -> Any:
        if other.__class__ not in (int, float, bool):
            return NotImplemented
        return self.trace.compute(function, *((other, self) if is_reflected else (self, other)))

    return method


for _name in ("add", "sub", "mul", "floordiv", "truediv", "mod", "pow"):
    setattr(Symbol, f"__{_name}__", _traced(getattr(operator, _name)))
    setattr(Symbol, f"__r{_name}__", _traced(getattr(operator, _name), is_reflected=True))
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    setattr(Symbol, f"__{_name}__", _traced(getattr(operator, _name)))


@contextlib.contextmanager
def exactly(is_wanted: bool = True) -> Iterator[None]:
    """A block in which `roughly` and `always` leave guards too.

    A plan then serves fewer sizes, but makes at each the very choices that plain ints would.
    """
    token = _is_exact.set(is_wanted)
    try:
        yield
    finally:
        _is_exact.reset(token)


def roughly(number: Number) -> Number:
    """The plain value, with no guard: for weighing choices that are all correct at any size."""
    return number.samples[0] if isinstance(number, Symbol) and not _is_exact.get() else number


def log2(number: int) -> float:
    """`math.log2`, which would fix a symbol."""
    return number.trace.compute(_log2, number, 0) if type(number) is Symbol else math.log2(number)


def _log2(number: int, _: int) -> float:
    return math.log2(number or 1)  # it may be 0 in a sample that would have branched another way


def always(test: Operator, a: Any, b: Any) -> bool:
    """`test(a, b)`, for a shortcut that is safe to miss: false unless it holds in every sample.

    A miss leaves no guard, so the plan also serves sizes at which the test holds by chance. Even an
    identity can miss, in a sample that would have branched another way.
    """
    symbol = a if type(a) is Symbol else b
    if type(symbol) is not Symbol or _is_exact.get():
        return bool(test(a, b))
    return all(map(test, _samples(a), _samples(b))) and symbol.trace.compute(test, a, b)


def is_multiple(number: int, factor: int) -> bool:
    """Whether it `always` is."""
    return always(_leaves_nothing, number, factor)


def _leaves_nothing(number: int, divisor: int) -> bool:
    return number % divisor == 0


class Trace:
    """Numbers that agree in all samples are taken to be one, and that is a guard too."""

    def __init__(self) -> None:
        self._symbols: dict[tuple[type, Samples], Symbol] = {}
        self._results: dict[tuple[Operator, Any, Any, type, type], Any] = {}

    def number(self, samples: Samples) -> Any:
        """A symbol if it varies. A comparison is never one: the path follows its present answer."""
        now = samples[0]
        if type(now) is bool or len(set(samples)) == 1:
            return now
        return self._symbols.setdefault((type(now), samples), Symbol(self, samples))

    def compute(self, function: Operator, a: Any, b: Any) -> Any:
        key = (function, a, b, type(a), type(b))
        if key not in self._results:
            samples = tuple(map(function, _samples(a), _samples(b)))
            is_own = type(samples[0]) is float and _is_exact.get()  # floats agree only by chance
            self._results[key] = Symbol(self, samples) if is_own else self.number(samples)
        return self._results[key]

    def evaluate(self, given: Iterable[tuple[Any, int]]) -> Callable[[Any], Any] | None:
        """What each number is, when the `given` ones have other values; None if a guard fails."""
        values: dict[Symbol, Any] = {}

        def value_of(number: Any) -> Any:
            return values[number] if type(number) is Symbol else number

        worked = (
            (result, function(value_of(a), value_of(b)))
            for (function, a, b, *_), result in self._results.items()
        )
        for number, value in itertools.chain(given, worked):
            if value != (values.setdefault(number, value) if type(number) is Symbol else number):
                return None
        return value_of


def _samples(number: Any) -> Iterable[Any]:
    return number.samples if type(number) is Symbol else itertools.repeat(number)
