"""Working out what a CSV column holds, and turning its cells into values."""

import math
import re
import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

Reader = Callable[[Sequence[str]], list[Any]]

_MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none"}
_TRUTH = {"true": True, "false": False}
_SPACES = " '\u00a0\u202f\u2019"  # what groups thousands, besides the other decimal mark
_CODE = re.compile(r"0\d+|\d{19,}")  # a postcode or a long id, which a number would spoil
_WITH_UNIT = re.compile(r"-?[$£€¥] ?-?[\d.,]+|-?[\d.,]+\s?[%$£€¥]")


def _number_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands}{_SPACES}]\d{{3}})+"
    mantissa = rf"(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+"
    return re.compile(rf"[-+\u2212]?(?:(?:{mantissa})(?:e[-+]?\d+)?|inf)", re.IGNORECASE | re.ASCII)


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}
_TO_PYTHON = {
    ".": str.maketrans("\u2212", "-", "," + _SPACES),
    ",": str.maketrans("\u2212,", "-.", "." + _SPACES),
}


def is_number(text: str) -> bool:
    """Whether `text` is a number with either decimal mark."""
    return any(pattern.fullmatch(text) for pattern in _NUMBER.values())


class ColumnSurvey:
    """What has been seen of one column. For each finding, the first cell with it is kept."""

    def __init__(self, name: str, wanted: type | None) -> None:
        if wanted not in (None, int, float, bool, str):
            raise ValueError(f"the type of column {name!r} must be int, float, bool or str")
        self.name = name
        self.wanted = wanted
        self.counts: Counter[str] = Counter()  # of distinct cells, by finding
        self.examples: dict[str, str] = {}
        self.fractional = {".": False, ",": False}  # by decimal mark

    def see(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        """Take in a run of cells."""
        if self.wanted is str:
            return
        for cell in dict.fromkeys(cells):
            for finding in self._findings(cell.strip().lower()):
                self.counts[finding] += 1
                if finding not in self.examples:
                    where = f"line {lines[cells.index(cell)]}, column {self.name!r}"
                    self.examples[finding] = f"{where}, has {cell[:50]!r}"

    def _findings(self, text: str) -> list[str]:
        """A number "needs" the only decimal mark that reads it, or is "unsure" of one it holds."""
        if text in _MISSING:
            return ["missing"]
        if text in _TRUTH:
            return ["truth"]
        if self.wanted is None and _CODE.fullmatch(text):
            return ["code"]
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(text)]
        for mark in marks:
            self.fractional[mark] |= mark in text or "e" in text or "inf" in text
        if len(marks) == 1:
            return ["number", f"needs {marks[0]}"]
        if marks:
            return ["number", *(f"unsure {mark}" for mark in marks if mark in text)]
        return ["text", "unit"] if _WITH_UNIT.fullmatch(text) else ["text"]

    def kind(self) -> str:
        """What to read the column as: "number", "truth" or "text"."""
        seen = {kind for kind in ("number", "truth", "text", "code") if self.counts[kind]}
        if self.wanted is str:
            return "text"
        if self.wanted is not None:
            kind = "truth" if self.wanted is bool else "number"
            if self.counts["missing"] and self.wanted is int:
                seen.add("missing")
            if faults := seen - {kind}:
                raise ValueError(f"{self.examples[min(faults)]}, not {self.wanted.__name__}")
            return kind
        if seen in ({"number"}, {"truth"}):
            return seen.pop()
        numbers = self.counts["number"] + self.counts["unit"]
        if "text" in seen and "code" not in seen and numbers >= self.counts["text"]:
            warnings.warn(
                f"{self.examples['text']}, so that column of numbers is read as text. Leave only "
                f"numbers in it, or give CSVDataset types={{{self.name!r}: str}}.",
                stacklevel=2,
            )
        return "text"


def choose_readers(
    surveys: dict[str, ColumnSurvey], decimal: str | None, delimiter: str
) -> tuple[dict[str, type], dict[str, Reader]]:
    """Each column's type, and the function that reads its cells."""
    kinds = {name: survey.kind() for name, survey in surveys.items()}
    numeric = [surveys[name] for name, kind in kinds.items() if kind == "number"]
    mark = _decimal_mark(numeric, decimal, delimiter)
    types: dict[str, type] = {}
    readers: dict[str, Reader] = {}
    for name, survey in surveys.items():
        if kinds[name] == "text":
            types[name], readers[name] = str, list
        elif kinds[name] == "truth":
            types[name], readers[name] = bool, _read_truths
        else:
            if survey.wanted is int and survey.fractional[mark]:
                raise ValueError(f"column {name!r} has fractions, so it can't be int")
            whole = not (survey.fractional[mark] or survey.counts["missing"])
            types[name] = survey.wanted or (int if whole else float)
            readers[name] = partial(_read_numbers, types[name], mark)
    return types, readers


def _decimal_mark(columns: list[ColumnSurvey], given: str | None, delimiter: str) -> str:
    """The file's decimal mark: 1,234 and 1.234 alone don't tell which it is."""
    if given not in (None, ".", ","):
        raise ValueError(f"decimal must be '.' or ',', but got {given!r}")
    examples = {key: text for column in reversed(columns) for key, text in column.examples.items()}
    needed = [mark for mark in ".," if f"needs {mark}" in examples]
    if given and (clash := set(needed) - {given}):
        raise ValueError(f"{examples[f'needs {clash.pop()}']}, but decimal is {given!r}")
    if len(needed) == 2:
        raise ValueError(
            f"the decimal marks are mixed: {examples['needs .']}, and {examples['needs ,']}. "
            "Use one, or give CSVDataset types={column: str}."
        )
    if given or needed:
        return given or needed[0]
    # Only where a comma is the decimal mark do spreadsheets separate with semicolons.
    doubt = examples.get("unsure ,") or (delimiter == ";" and examples.get("unsure ."))
    if doubt:
        raise ValueError(
            f"{doubt}, which may be a fraction or thousands: give decimal='.' or decimal=','"
        )
    return "."


def _read_truths(cells: Sequence[str]) -> list[bool | None]:
    return [_TRUTH.get(cell.strip().lower()) for cell in cells]


def _read_numbers(kind: type, mark: str, cells: Sequence[str]) -> list[Any]:
    def read(text: str) -> Any:
        return math.nan if text.lower() in _MISSING else kind(text.translate(_TO_PYTHON[mark]))

    values = {cell: read(cell.strip()) for cell in set(cells)}
    return list(map(values.__getitem__, cells))
