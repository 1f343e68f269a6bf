"""Finding out which objects are still in use, without keeping them alive."""

from __future__ import annotations

import itertools
import operator
import sys
import weakref
from collections.abc import Iterable
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

_LEAST_LIMIT = 16
(_HELD_BY_A_LIST,) = map(sys.getrefcount, [object()])


def alive(references: Iterable[weakref.ref[Item]]) -> list[Item]:
    return [item for reference in references if (item := reference()) is not None]


def are_held_elsewhere(items: list[Any]) -> list[bool]:
    """Whether anything but this list refers to each. Weak references would take twice as long."""
    return [*map(operator.gt, map(sys.getrefcount, items), itertools.repeat(_HELD_BY_A_LIST))]


class WeakList(Generic[Item]):
    """Adding is several times cheaper than to a WeakSet, since the dead are dropped in bulk."""

    __slots__ = ("_limit", "references")

    def __init__(self, first: Item) -> None:
        self.references = [weakref.ref(first)]
        self._limit = _LEAST_LIMIT

    def add(self, item: Item) -> None:
        self.references.append(weakref.ref(item))
        if len(self.references) > self._limit:
            living = {id(each): each for each in alive(self.references)}
            self.references = list(map(weakref.ref, living.values()))
            self._limit = _LEAST_LIMIT + 2 * len(living)
