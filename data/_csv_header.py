"""Finding a CSV file's header, and from it the delimiter."""

import csv
import itertools
import re
import warnings
from collections import Counter
from typing import NamedTuple

from singe.data._csv_types import looks_like_number


class Header(NamedTuple):
    """A row of names, the line on which it ends, and the first rows below it."""

    delimiter: str
    line: int
    cells: list[str]
    body: list[list[str]]

    @property
    def is_spaced(self) -> bool:
        """Whether a space follows each delimiter, as it would in prose."""
        return len(self.cells) > 1 and all(cell.startswith(" ") for cell in self.cells[1:])

    def fits(self, rows: int | None = None) -> bool:
        """Whether the rows below, or so many of them, are as wide as this one."""
        return all(len(row) >= _width(self.cells) >= _width(row) for row in self.body[:rows])

    def is_above_numbers(self) -> bool:
        """Whether some column has a word here and mostly numbers below."""
        return any(
            not looks_like_number(name) and sum(map(looks_like_number, cells)) > len(cells) / 2
            for name, *cells in itertools.zip_longest(self.cells, *self.body, fillvalue="")
        )

    def names(self) -> list[str]:
        """The columns' names; "" for a column that has none."""
        names = [cell.strip().strip('"' if self.is_spaced else "") for cell in self.cells]
        given = list(filter(None, names))
        is_counting = given == list(map(str, range(len(given))))  # as pandas names columns
        if not is_counting and all(re.fullmatch(r"[-+.,\d]+(e[-+]?\d+)?", n) for n in given):
            raise ValueError(
                f"line {self.line} should name the columns, but holds only numbers. Add a header, "
                "or give CSVDataset columns=[...]."
            )
        if not names[0] and any(row[0].strip() for row in self.body):
            names[0] = "index"  # as pandas and R save row labels
        return names[: _width(names)]


def find_header(lines: list[str], delimiters: str) -> Header:
    """The first row, cut at the first of `delimiters`, unless another header fits better."""
    tables = [rows for mark in delimiters if (rows := _rows(lines, mark))]
    if not tables:
        raise ValueError("the file is empty")
    standard = tables[0][0]
    wide = [(each, rows[0]) for rows in tables if len((each := _first_wide(rows)).cells) > 1]
    headers = [each for each, first in wide if each is first or _has_title(each, first, standard)]
    doubts = [each.line - 1 for each, _ in wide if each.fits() and not each.is_spaced]
    if doubts and not headers and " " in standard.cells[0].strip():
        warnings.warn(
            f"{standard.cells[0]!r} is read as the name of a CSV file's only column. If it is a "
            f"title, give CSVDataset skip_rows={doubts[0]}.",
            stacklevel=2,
        )
    marks = [header.delimiter for header in headers if header.fits()]
    if standard.is_spaced and standard.fits() and len(marks) > 1:  # as in `name;price, EUR`
        raise ValueError(f"the delimiter could be any of {marks}: give it as delimiter=")
    return max(headers, key=lambda each: (each.fits(1), -each.line, each.fits()), default=standard)


def _rows(lines: list[str], delimiter: str) -> list[Header]:
    """Each row that holds anything, as the header that it would make."""
    reader = csv.reader(lines, delimiter=delimiter)
    rows = [(reader.line_num, cells) for cells in reader if _width(cells)]
    table = [cells for _, cells in rows]
    return [Header(delimiter, line, cells, table[n:]) for n, (line, cells) in enumerate(rows, 1)]


def _width(cells: list[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def _first_wide(rows: list[Header]) -> Header:
    """The first row that fills most of the table's columns."""
    filled = [{place for place, cell in enumerate(row.cells) if cell.strip()} for row in rows]
    uses = Counter(itertools.chain.from_iterable(filled))
    width = sum(count > 1 for count in uses.values())  # one long row doesn't widen the table
    # The first cell counts as filled, since a header may leave it empty above the rows' labels.
    return next((row for row, used in zip(rows, filled) if len(used | {0}) > width / 2), rows[0])


def _has_title(header: Header, first: Header, standard: Header) -> bool:
    """Whether the short rows above a header are a title, and not the start of a narrower table."""
    if len(first.cells) >= len(header.cells):  # a spreadsheet pads its titles
        return True
    is_regular = header.fits() and not header.is_spaced
    if standard.fits() and not (is_regular and header.delimiter != "|"):
        return False  # well formed as it stands: a column of prose, or of lists
    is_set_apart = header.line - first.line > len(first.body) - len(header.body)  # by empty rows
    is_phrase = " " in first.cells[0].strip() and not standard.fits()
    return header.is_above_numbers() or (is_regular and (is_set_apart or is_phrase))
