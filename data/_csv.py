"""Reading a CSV file as people save it, in flat memory."""

import csv
import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from singe.data._csv_cells import ColumnSurvey, choose_readers, is_number

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 200
_CHUNK_BYTES = 2**23
_CELL_OVERHEAD = 60  # bytes of a Python string besides its text
_LONGEST_CELL = 2**26
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)

Row = tuple[int, list[str]]  # the line on which a row ends, and its cells


class CsvFile:
    """A CSV file's `types`, by column name, and its `chunks` of values."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
        columns: Sequence[str] | None = None,
        skip_rows: int = 0,
        types: Mapping[str, type] | None = None,
    ) -> None:
        self.path = os.fspath(path)
        self._encoding = encoding
        self._skip_lines = skip_rows
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        try:
            self._delimiter = self._declared_delimiter() or delimiter or self._likely_delimiter()
            self._names = list(columns) if columns else self._read_header()
            self._survey(decimal, types or {})
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as "
                "'CSV UTF-8', or give its encoding, such as encoding='cp1252' or 'utf-16'."
            ) from None
        except ValueError as error:
            raise ValueError(f"{self.path}: {error}") from None

    def chunks(self) -> Iterator[dict[str, list[Any]]]:
        """The values by column, a few megabytes at a time."""
        for _, cells in self._text_chunks():
            yield {name: read(cells[name]) for name, read in self._readers.items()}

    def _survey(self, decimal: str | None, types: Mapping[str, type]) -> None:
        """Read the whole file once, to choose each column's type."""
        names = [name for name in self._names if name]
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"more than one column is named {repeated[0]!r}")
        if unknown := set(types) - set(names):
            raise ValueError(f"types names {sorted(unknown)}, but the columns are {names}")
        surveys = {name: ColumnSurvey(name, types.get(name)) for name in names}
        line, label = 0, ""  # of the last row
        for lines, cells in self._text_chunks():
            for name, survey in surveys.items():
                survey.see(cells[name], lines)
            line, label = lines[-1], cells[names[0]][-1]
        if _TOTAL.fullmatch(label.strip()):
            warnings.warn(
                f"{self.path}: line {line} looks like a row of totals, and is read as a sample",
                stacklevel=2,
            )
        self.types, self._readers = choose_readers(surveys, decimal, self._delimiter)

    def _rows(self, delimiter: str, strict: bool = True) -> Iterator[Row]:
        """The rows that hold anything."""
        with open(self.path, encoding=self._encoding, newline="") as file:
            lines = itertools.islice(file, self._skip_lines, None)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
            line = self._skip_lines
            try:
                for cells in reader:
                    line = self._skip_lines + reader.line_num
                    if any(map(str.strip, cells)):
                        yield line, cells
            except csv.Error as error:
                raise ValueError(
                    f"the row after line {line} has a stray or unclosed quote, "
                    f"or a cell of over {_LONGEST_CELL} characters ({error})"
                ) from None

    def _sample(self, delimiter: str) -> list[Row]:
        return list(itertools.islice(self._rows(delimiter, strict=False), _SAMPLE_ROWS))

    def _declared_delimiter(self) -> str | None:
        """Excel reads a first line such as `sep=;`."""
        with open(self.path, encoding=self._encoding) as file:
            declared = re.fullmatch(r'"?sep=(.)"?\n', file.readline(16), re.IGNORECASE)
        if declared:
            self._skip_lines = max(self._skip_lines, 1)
        return declared[1] if declared else None

    def _likely_delimiter(self) -> str:
        """The delimiter that cuts the most rows to one width."""
        agreeing = {}
        for delimiter in _DELIMITERS:
            widths = [len(cells) for _, cells in self._sample(delimiter)]
            table = list(itertools.dropwhile(lambda width: width == 1, widths))  # past any title
            if table and (len(table) > 1 or len(widths) == 1):
                width, count = Counter(table).most_common(1)[0]
                if width > 1:
                    agreeing[delimiter] = count
        most = max(agreeing.values(), default=0)
        best = [delimiter for delimiter, count in agreeing.items() if count == most]
        if len(best) > 1:
            raise ValueError(f"the delimiter could be any of {best}: give it as delimiter=")
        return best[0] if best else ","

    def _read_header(self) -> list[str]:
        """The first row that fills most of the table's columns; rows above it are a title."""
        rows = self._sample(self._delimiter)
        if not rows:
            raise ValueError("the file is empty")
        filled = [{place for place, cell in enumerate(cells) if cell.strip()} for _, cells in rows]
        uses = Counter(itertools.chain.from_iterable(filled))
        width = sum(count > 1 for count in uses.values())  # one long row doesn't widen the table
        # The first cell counts as filled, since a header may leave it empty above the rows' labels.
        wide_rows = (row for row, used in zip(rows, filled) if len(used | {0}) > width / 2)
        line, cells = next(wide_rows, rows[0])
        names = [cell.strip() for cell in cells]
        counting = names == [str(place) for place in range(len(names))]  # as pandas names columns
        if all(is_number(name) for name in names if name) and not counting:
            raise ValueError(
                f"line {line} should name the columns, but holds only numbers. Add a header, or "
                "give CSVDataset columns=[...]; if the file is one column, give delimiter=';'."
            )
        if not names[0] and uses[0]:
            names[0] = "index"  # as pandas and R save row labels
        self._skip_lines = line
        return names

    def _text_chunks(self) -> Iterator[tuple[Sequence[int], dict[str, Sequence[str]]]]:
        rows = self._body()
        while chunk := list(_one_chunk(rows)):
            lines, table = zip(*chunk)
            yield lines, dict(zip(self._names, zip(*table)))

    def _body(self) -> Iterator[Row]:
        """The rows below the header, checked against it."""
        named = [place for place, name in enumerate(self._names) if name]
        unnamed = [place for place in range(named[-1]) if not self._names[place]]
        width = named[-1] + 1
        for line, cells in self._rows(self._delimiter):
            if len(cells) < width or any(map(str.strip, cells[width:])):
                raise ValueError(
                    f"line {line} has {len(cells)} cells, but there are {width} columns, "
                    f"{self._names[:width]}. Quote cells that hold {self._delimiter!r}, remove "
                    "notes below the table, or give CSVDataset skip_rows= to pass a title."
                )
            if any(cells[place].strip() for place in unnamed):
                raise ValueError(
                    f"line {line} fills a column that has no name in the header, {self._names}. "
                    "Name it, or give CSVDataset skip_rows= if that row is a title."
                )
            if cells != self._names:  # a header repeated where files were joined
                yield line, cells


def _one_chunk(rows: Iterator[Row]) -> Iterator[Row]:
    size = 0
    for line, cells in rows:
        yield line, cells
        size += sum(map(len, cells)) + _CELL_OVERHEAD * len(cells)
        if size >= _CHUNK_BYTES:
            return
