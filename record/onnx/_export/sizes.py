"""Dynamic sizes: symbols that remember how they were computed, and each branch that they decide.

A `Dim` also has its value at each of some thousands of samples of the dynamic axes. Numbers that
agree at all of them are taken to be one, so `batch * 12 * 64 // (batch * 12)` is a plain 64.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np

from singe._planner.sizes import substituted
from singe._types.symbols import Operator, Symbol, Trace, roughly
from singe.record.onnx._export.errors import ExportError, is_asked_by_model, model_line, refusal

_min, _max = min, max  # which a trace replaces
_ON_COLUMNS: dict[Any, Any] = {
    _min: np.minimum, _max: np.maximum, math.floor: np.floor, math.ceil: np.ceil, round: np.rint,
}  # fmt: skip
_DIVISIONS = (operator.floordiv, operator.truediv, operator.mod)


class Dim(Symbol):
    """A dynamic axis, a count of selected elements, or a `function` of `operands`."""

    __slots__ = ("axes", "column", "function", "is_counted", "name", "operands")
    trace: Sizes
    name: str
    column: np.ndarray  # its value at each sample
    function: Callable[..., Any] | None
    operands: tuple[Any, ...]
    axes: frozenset[str]  # those that it is computed from
    is_counted: bool  # it depends on a tensor's values

    def _fixed(self) -> Any:
        """Past a branch such as `if n == 32`, it can have only one value."""
        trace, now = self.trace, self.samples[0]
        if trace.is_closed or (self.column == now).all(where=trace.region & trace.is_defined):
            return now
        trace.refuse(
            f"{self.subject} can't stay dynamic, since it is needed as a plain number here, as "
            "by int(), range(), NumPy or a loop over a tensor; compute with the size itself, loop "
            "with singe.scan, or leave the axis out of dynamic_axes"
        )

    @property
    def subject(self) -> str:
        if self.is_counted:
            return "a size that depends on a tensor's values"
        return f"the size of {' and '.join(map(repr, sorted(self.axes)))}"

    def __hash__(self) -> int:
        if not self.trace.is_closed and is_asked_by_model():
            return hash(self._fixed())  # or a lookup would miss, unseen
        return id(self)

    def __format__(self, spec: str) -> str:
        return format(self.samples[0], spec)

    def __str__(self) -> str:
        return str(self.samples[0])

    def __repr__(self) -> str:
        return f"{self.name}={self}"

    def __deepcopy__(self, memo: Any) -> Dim:
        return self

    def __floor__(self) -> Any:
        return self.trace.compute(math.floor, self)

    def __ceil__(self) -> Any:
        return self.trace.compute(math.ceil, self)

    def __trunc__(self) -> Any:
        is_negative = self.trace.compute(operator.lt, self, 0)
        return math.ceil(self) if is_negative else math.floor(self)

    def __int__(self) -> int:
        return int(self._fixed())

    def __round__(self, digits: int | None = None) -> Any:
        return self.trace.compute(round, self) if digits is None else self._fixed()

    def __abs__(self) -> Any:
        return self.trace.compute(_max, self, -self)

    def __divmod__(self, other: Any) -> Any:
        return operator.floordiv(self, other), operator.mod(self, other)

    def __lshift__(self, bits: Any) -> Any:
        return operator.mul(self, 2**bits)

    def __rshift__(self, bits: Any) -> Any:
        return operator.floordiv(self, 2**bits)

    def __and__(self, mask: Any) -> Any:
        """A mask of the low bits, or of all others, is arithmetic, as in `(n + 7) & ~7`."""
        if type(mask) is not int:
            return NotImplemented
        low = max(mask, ~mask)
        if low & (low + 1):
            return self._fixed() & mask
        rest = operator.mod(self, low + 1)
        return rest if mask >= 0 else self - rest


@dataclass
class Guard:
    """A comparison, which `holds` at the samples where it comes out as it did in the trace."""

    holds: np.ndarray
    subject: str
    line: str
    is_models: bool  # the model made it, and not one of singe's ops


class Sizes(Trace):
    """The arithmetic of one trace, which is made at sample number `at`."""

    def __init__(self, names: list[str], samples: np.ndarray, at: int) -> None:
        self.guards: dict[bytes, Guard] = {}
        self.failure: ExportError | None = None  # kept, in case the model catches it
        self.is_closed = False
        self.sample_count = samples.shape[1]
        self.is_defined = np.ones(self.sample_count, bool)  # no division by 0, and no overflow
        self._by_value: dict[tuple[type, Any], list[Dim]] = {}
        self._computed: dict[Any, Any] = {}
        self._dims: list[Dim] = []
        self._names, self._at = names, at
        self._random = np.random.default_rng(0)
        self.axes = {name: self._new(int(row[at]), row) for name, row in zip(names, samples)}
        for name, dim in self.axes.items():
            dim.name, dim.axes = name, frozenset([name])

    @property
    def region(self) -> np.ndarray:
        """The samples at which the model takes the same path."""
        region = np.ones(self.sample_count, bool)
        for guard in self.guards.values():
            region &= guard.holds
        region[self._at] = True  # even if a size overflows there
        return region

    def refuse(self, reason: str) -> NoReturn:
        self.failure = self.failure or refusal(reason, model_line())
        raise self.failure

    def close(self) -> None:
        """Free the samples, since singe's caches of calls keep the symbols for long."""
        for dim in self._dims:
            del dim.column
        self.is_closed, self.failure = True, None
        self.guards, self._computed = {}, {}

    def counted(self, now: int) -> Dim:
        """A size that depends on a tensor's values, and so on no axis."""
        spread = np.exp2(self._random.uniform(0, 20, self.sample_count))
        dim = self._new(now, spread.astype(int) - 1)
        dim.is_counted = True
        return dim

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        if self.is_closed:
            return function(*map(roughly, operands))
        key = (function, *(id(x) if isinstance(x, Dim) else (type(x), x) for x in operands))
        if key not in self._computed:
            self._computed[key] = self._result(function, operands)
        result = self._computed[key]
        if not isinstance(result, tuple):
            return result
        answer, guard, is_counted = result
        if is_asked_by_model():
            guard.is_models, guard.line = True, guard.line if guard.is_models else model_line()
            if is_counted:
                self.refuse(
                    f"the model branches on {guard.subject}, and the file would keep only the "
                    "example's branch; use singe.where"
                )
        return answer

    def _result(self, function: Operator, operands: tuple[Any, ...]) -> Any:
        """A number or, for a comparison that can go either way, its answer and its guard."""
        now = function(*map(roughly, operands))
        columns = [x.column if isinstance(x, Dim) else x for x in operands]
        if type(now) is float:
            columns = [np.asarray(each, float) for each in columns]
        if function in _DIVISIONS:
            self.is_defined &= columns[1] != 0
        if function is operator.mul and type(now) is int:
            self.is_defined &= abs(np.multiply(*columns, dtype=float)) < 2**62
        with np.errstate(all="ignore"):
            column = _ON_COLUMNS.get(function, function)(*columns).astype(type(now))
        if self._agree(column, now):
            return now
        for known in self._by_value.get((type(now), now), ()):
            if self._agree(column, known.column):
                return known
        dim = self._new(now, column, function, operands)
        if type(now) is not bool:
            return dim
        self._by_value.pop((bool, now))
        guard = Guard((column == now) | ~self.is_defined, dim.subject, model_line(), False)
        if not dim.is_counted:
            guard = self.guards.setdefault(np.packbits(guard.holds).tobytes(), guard)
        return now, guard, dim.is_counted

    def _agree(self, column: np.ndarray, other: Any) -> bool:
        return bool((column == other).all(where=self.is_defined))

    def _new(
        self, now: Any, column: np.ndarray, function: Any = None, operands: tuple[Any, ...] = ()
    ) -> Dim:
        dim, parts = Dim(self, (now,)), [each for each in operands if isinstance(each, Dim)]
        self._dims.append(dim)
        dim.name, dim.column = f"size{len(self._dims)}", column
        while dim.name in self._names:
            dim.name += "_"
        dim.function, dim.operands = function, operands
        dim.axes = frozenset().union(*(each.axes for each in parts))
        dim.is_counted = any(each.is_counted for each in parts)
        self._by_value.setdefault((type(now), now), []).append(dim)
        return dim


def is_static(*things: Any) -> bool:
    """Whether there is no `Dim` in them, at any depth."""
    found = []

    def note(number: Any) -> Any:
        found.append(isinstance(number, Dim))
        return number

    substituted(things, note)
    return not any(found)


def is_same(a: Any, b: Any) -> bool:
    """Whether two numbers are equal at every size. It leaves no guard."""
    return a is b or (not isinstance(a, Dim) and not isinstance(b, Dim) and a == b)


def evaluator(known: Mapping[str, Any]) -> Callable[[Any], Any]:
    """Gives what a number is, from the values of the axes and the counts, by their names."""
    computed: dict[str, Any] = {}

    def value(number: Any) -> Any:
        if not isinstance(number, Dim):
            return number
        if number.function is None:
            return known[number.name]
        if number.name not in computed:
            computed[number.name] = type(number.samples[0])(
                number.function(*map(value, number.operands))
            )
        return computed[number.name]

    return value
