"""Symbolic integers, through which views fold into the addresses of loads."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from singe._types.symbols import always, is_multiple


@dataclass(frozen=True)
class Variable:
    """A C variable that lies in range(size): a loop counter, or an index read from a tensor."""

    name: str
    size: int

    @property
    def high(self) -> int:
        return self.size - 1


@dataclass(frozen=True)
class Division:
    """The quotient or the remainder of an index that is never negative."""

    dividend: Index
    divisor: int
    is_remainder: bool

    @property
    def high(self) -> int:
        return self.divisor - 1 if self.is_remainder else self.dividend.high // self.divisor


Atom = Variable | Division  # each lies between 0 and its `high`


class Index:
    """A constant plus multiples of atoms. Arithmetic simplifies, using the atoms' ranges."""

    __slots__ = ("_hash", "constant", "terms")

    def __init__(self, terms: Iterable[tuple[Atom, int]] = (), constant: int = 0) -> None:
        self.terms = {atom: factor for atom, factor in terms if factor and atom.high > 0}
        self.constant = constant
        self._hash: int | None = None

    @staticmethod
    def of(atom: Atom) -> Index:
        return Index([(atom, 1)])

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash((frozenset(self.terms.items()), self.constant))
        return self._hash

    def __eq__(self, other: object) -> bool:
        same_kind = isinstance(other, Index)
        return same_kind and (self.constant, self.terms) == (other.constant, other.terms)  # type: ignore[attr-defined]

    @property
    def low(self) -> int:
        return self.constant + sum(f * atom.high for atom, f in self.terms.items() if f < 0)

    @property
    def high(self) -> int:
        return self.constant + sum(f * atom.high for atom, f in self.terms.items() if f > 0)

    def __add__(self, other: Index | int) -> Index:
        if isinstance(other, int):
            return Index(self.terms.items(), self.constant + other)
        terms = dict(self.terms)
        for atom, factor in other.terms.items():
            terms[atom] = terms.get(atom, 0) + factor
        return Index(terms.items(), self.constant + other.constant)._rejoined()

    def _rejoined(self) -> Index:
        """x // d * d + x % d is x, so axes that are adjacent in memory need no division."""
        for atom, factor in self.terms.items():
            if isinstance(atom, Division) and atom.is_remainder:
                quotient = Division(atom.dividend, atom.divisor, is_remainder=False)
                if self.terms.get(quotient) == factor * atom.divisor:
                    return self.renamed({atom: None, quotient: None}) + atom.dividend * factor
        return self

    def __sub__(self, other: Index | int) -> Index:
        return self + other * -1

    def __mul__(self, factor: int) -> Index:
        return Index(((atom, f * factor) for atom, f in self.terms.items()), self.constant * factor)

    def __floordiv__(self, divisor: int) -> Index:
        whole, rest = self._split(divisor)
        return whole + Index.of(Division(rest, divisor, is_remainder=False))

    def __mod__(self, divisor: int) -> Index:
        _, rest = self._split(divisor)
        return (
            rest
            if always(operator.lt, rest.high, divisor)
            else Index.of(Division(rest, divisor, is_remainder=True))
        )

    def _split(self, divisor: int) -> tuple[Index, Index]:
        """(whole, rest) such that self = whole * divisor + rest, and rest is never negative."""
        even = {atom: f // divisor for atom, f in self.terms.items() if is_multiple(f, divisor)}
        rest = Index((term for term in self.terms.items() if term[0] not in even), self.constant)
        carry = rest.low // divisor
        return Index(even.items(), carry), rest - carry * divisor

    def atoms(self) -> Iterator[Atom]:
        """Every atom, nested ones included."""
        for atom in self.terms:
            yield atom
            if isinstance(atom, Division):
                yield from atom.dividend.atoms()

    def stride(self, variable: Variable) -> int | None:
        """How far the index moves with `variable`, or None if that is not constant."""
        nested = (atom.dividend for atom in self.terms if isinstance(atom, Division))
        if any(variable in dividend.atoms() for dividend in nested):
            return None
        return self.terms.get(variable, 0)

    def renamed(self, names: Mapping[Atom, Variable | None]) -> Index:
        """With some of its own terms' atoms replaced, or for None, dropped."""
        terms = ((names.get(atom, atom), factor) for atom, factor in self.terms.items())
        return Index(((atom, factor) for atom, factor in terms if atom), self.constant)

    def is_multiple_of(self, number: int) -> bool:
        return all(is_multiple(each, number) for each in (self.constant, *self.terms.values()))


Indices = tuple[Index, ...]  # one for each axis
ZERO = Index()


class Bound(NamedTuple):
    """The condition 0 <= index < size."""

    position: Index
    size: int


def flatten(indices: Sequence[Index], strides: Sequence[int], offset: int = 0) -> Index:
    return sum((index * stride for index, stride in zip(indices, strides)), ZERO + offset)


def unflatten(flat: Index, shape: Sequence[int]) -> Indices:
    """The indices of the element that is number `flat` in row-major order."""
    indices = []
    for axis in range(1, len(shape) + 1):
        inner = math.prod(shape[axis:])
        indices.append(flat // inner)
        flat %= inner
    return tuple(indices)
