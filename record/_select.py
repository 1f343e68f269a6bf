"""Rename and filter the names of a record."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, TypeVar

from singe.record._errors import RecordError, listing

T = TypeVar("T")
Pattern: TypeAlias = str | re.Pattern[str]
Replacement: TypeAlias = str | Callable[[re.Match[str]], str]
KeyRemap: TypeAlias = Iterable[tuple[Pattern, Replacement]] | Mapping[Pattern, Replacement]
Filter: TypeAlias = Pattern | Iterable[Pattern]


class Selection:
    """The `key_remap`, `include` and `exclude` arguments of a load, checked and compiled."""

    def __init__(
        self, key_remap: KeyRemap | None, include: Filter | None, exclude: Filter | None
    ) -> None:
        rules = list(key_remap.items() if isinstance(key_remap, Mapping) else key_remap or ())
        if any(isinstance(rule, str | re.Pattern) or len(rule) != 2 for rule in rules):
            raise TypeError('key_remap takes pairs, such as [(r"^module\\.", "")]')
        self._rules = [(_compile(pattern), replacement) for pattern, replacement in rules]
        for pattern, replacement in self._rules:
            if isinstance(replacement, str):
                _check_replacement(pattern, replacement)
        self._include = None if include is None else _compile_all(include)
        self._exclude = _compile_all(exclude or ())

    def apply(self, tensors: Mapping[str, T]) -> dict[str, T]:
        """Rename by each rule in turn, then keep the new names that pass the filters."""
        renamed = {name: self._rename(name) for name in tensors}
        origins: dict[str, str] = {}
        for old, new in renamed.items():
            if self._keeps(new) and origins.setdefault(new, old) != old:
                raise RecordError(
                    f"key_remap makes {origins[new]!r} and {old!r} collide as {new!r}"
                )
        if self._include and not origins:
            raise RecordError(
                f"include leaves no tensor; the names are {listing(renamed.values())}"
            )
        return {new: tensors[old] for new, old in origins.items()}

    def _rename(self, name: str) -> str:
        for pattern, replacement in self._rules:
            name = pattern.sub(replacement, name)
        return name

    def _keeps(self, name: str) -> bool:
        included = self._include is None or any(p.search(name) for p in self._include)
        return included and not any(p.search(name) for p in self._exclude)


def _compile(pattern: Pattern) -> re.Pattern[str]:
    try:
        return re.compile(pattern)
    except re.error as error:
        raise RecordError(f"{pattern!r} is not a regular expression: {error}") from None


def _compile_all(patterns: Filter) -> list[re.Pattern[str]]:
    if isinstance(patterns, str | re.Pattern):
        return [_compile(patterns)]
    return [_compile(pattern) for pattern in patterns]


def _check_replacement(pattern: re.Pattern[str], replacement: str) -> None:
    if pattern.groups and re.search(r"\$\{?\d", replacement):
        raise RecordError(f"key_remap names a group as \\1, not $1: got {replacement!r}")
    try:
        pattern.sub(replacement, "")
    except (re.error, IndexError) as error:
        raise RecordError(f"key_remap can't replace with {replacement!r}: {error}") from None
