"""Reading a CSV file: `csv` cuts it into cells, and Arrow types them.

Arrow's own reader would take an unclosed quote, and the rest of the file with it, for one cell.
"""

import array
import csv
import itertools
import os
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from singe.data._csv_header import Header, find_header
from singe.data._csv_types import (
    ARROW_TYPES,
    convert,
    first_misfit,
    infer_type,
    is_mostly_numbers,
    matching,
)

_SAMPLE_LINES = 200
_BATCH_ROWS = 1000
_LONGEST_CELL = 2**26
_TOTAL = re.compile(r"((grand )?totals?|sum):?", re.IGNORECASE)
_FRACTION_OR_THOUSANDS = r"^\s*-?[1-9]\d{0,2}[.,]\d{3}\s*$"


class CsvFile:
    """A CSV file's `cells`, as a table of text: in memory, or mapped from the file `spill`."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
        columns: Sequence[str] | None = None,
        skip_rows: int = 0,
        spill: Path | None = None,
    ) -> None:
        if decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', but got {decimal!r}")
        if delimiter and len(delimiter) > 1:
            raise ValueError(f"delimiter must be one character, but got {delimiter!r}")
        self.path, self.decimal, self._encoding = os.fspath(path), decimal, encoding
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        try:
            self._header = self._read_header(delimiter, skip_rows, columns)
            self._names = list(columns or self._header.names())
            if repeated := [name for name, n in Counter(self._names).items() if name and n > 1]:
                raise ValueError(f"more than one column is named {repeated[0]!r}")
            try:
                self.cells = self._read_cells(spill, quoted=True)
            except csv.Error:
                if self._header.delimiter != "\t":
                    raise
                self.cells = self._read_cells(spill, quoted=False)  # TSV's standard has no quotes
        except UnicodeError as error:
            raise ValueError(
                f"{self.path} is not {encoding.removesuffix('-sig')} text ({error}). Save it as "
                "'CSV UTF-8', or give its encoding, such as encoding='cp1252' or 'utf-16'."
            ) from None
        except (ValueError, csv.Error) as error:
            raise ValueError(f"{self.path}: {error}") from None
        if len(self.cells) and _TOTAL.fullmatch(self.cells[0][-1].as_py().strip()):
            where = f"{self.path}: line {self._lines[-1]}"
            warnings.warn(f"{where} looks like a row of totals, but is a sample", stacklevel=2)

    def values(self, types: Mapping[str, type], rows: slice = slice(None)) -> pa.Table:
        """The cells of these rows, as the types that `column_types` has chosen."""
        values = {}
        for name in self.cells.column_names:
            values[name] = convert(self.cells[name][rows], types[name], self.decimal)
            if values[name] is None:
                raise ValueError(f"{self.misfit(name, types[name])}, not {types[name].__name__}")
        return pa.table(values)

    def misfit(self, name: str, kind: type) -> str:
        """Where the column's first cell that is not of `kind` is, and what it holds."""
        return self._locate(name, first_misfit(self.cells[name], kind, self.decimal))

    def find_decimal(self, names: Sequence[str]) -> None:
        """Spreadsheets write semicolons where the decimal mark is a comma; these columns tell."""
        if self.decimal or self._header.delimiter != ";":
            return
        doubt, has_commas = None, False
        for name in names:
            points, commas = (infer_type([(self.cells[name], m)]) is not str for m in (None, ","))
            if points and not commas:
                return
            if commas and (marked := matching(self.cells[name], "[.,]").unique()):
                if len(matching(marked, _FRACTION_OR_THOUSANDS)) == len(marked):
                    doubt = f"{self._locate(name, marked[0].as_py())}, a fraction or thousands"
                elif len(pc.unique(convert(marked, float, ","))) < len(marked):
                    doubt = f"{self.path}: column {name!r} may hold lists, like 1,1 beside 1,10"
                else:
                    has_commas = True
        if doubt and not has_commas:
            raise ValueError(f"{doubt}: give decimal=',' or decimal='.'")
        self.decimal = "," if has_commas else None

    def _locate(self, name: str, cell: str) -> str:
        line = self._lines[pc.index(self.cells[name], cell).as_py()]
        return f"{self.path}: line {line}, column {name!r}, has {cell[:50]!r}"

    def _read_header(
        self, delimiter: str | None, skip: int, columns: Sequence[str] | None
    ) -> Header:
        """With `columns` the file has no header, and its first row only shows the delimiter."""
        with open(self.path, encoding=self._encoding, newline="") as file:
            lines = list(itertools.islice(file, skip + _SAMPLE_LINES))
        if declared := re.fullmatch(r'"?sep=(.)"?[\r\n]+', "".join(lines[:1]), re.IGNORECASE):
            delimiter, skip = declared[1], max(skip, 1)  # as Excel reads it
        marks = "\t,;|" if self.path.lower().endswith(".tsv") else ",\t;|"
        if columns and len(columns) == 1:
            marks = marks[0]
        header = find_header(["\n"] * skip + lines[skip:], delimiter or marks)
        return header._replace(line=skip, body=[]) if columns else header

    def _read_cells(self, spill: Path | None, quoted: bool) -> pa.Table:
        schema = pa.schema({name: pa.string() for name in self._names if name})
        self._lines = array.array("q")  # on which each row ends
        rows = self._body(quoted)
        sink = pa.OSFile(str(spill), "wb") if spill else pa.BufferOutputStream()
        with sink, pa.ipc.new_stream(sink, schema) as writer:
            while batch := list(itertools.islice(rows, _BATCH_ROWS)):
                columns = [cells for name, cells in zip(self._names, zip(*batch)) if name]
                writer.write_table(pa.table(columns, schema=schema))
        stored = pa.memory_map(str(spill)) if spill else sink.getvalue()
        return pa.ipc.open_stream(stored).read_all()

    def _body(self, quoted: bool) -> Iterator[list[str]]:
        """The rows below the header, checked against it."""
        header, width = self._header, len(self._names)
        unnamed = [place for place, name in enumerate(self._names) if not name]
        # Where files were joined, the header comes again. Among numbers, that can be no sample.
        repeated_header = header.cells if header.is_above_numbers() else None
        for line, cells in self._rows(quoted):
            if len(cells) < width or "".join(cells[width:]).strip():
                raise ValueError(
                    f"line {line} has {len(cells)} cells, but there are {width} columns, "
                    f"{self._names}. Quote cells that hold {header.delimiter!r}, remove notes "
                    "below the table, or give CSVDataset delimiter=, or skip_rows= to pass a title."
                )
            if any(cells[place].strip() for place in unnamed):
                raise ValueError(
                    f"line {line} fills a column that has no name in {self._names}. "
                    "Name it, or give CSVDataset skip_rows= if that row is a title."
                )
            if cells != repeated_header:
                self._lines.append(line)
                yield cells

    def _rows(self, quoted: bool) -> Iterator[tuple[int, list[str]]]:
        """The rows that are not empty, each with the line on which it ends."""
        header, line, tabs = self._header, self._header.line, len(self._names) - 1
        with open(self.path, encoding=self._encoding, newline="") as file:
            lines, copies = itertools.tee(itertools.islice(file, line, None))
            reader = csv.reader(
                lines,
                delimiter=header.delimiter,
                skipinitialspace=header.is_spaced,
                quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
                strict=True,
            )
            try:
                for cells in reader:
                    text = list(itertools.islice(copies, header.line + reader.line_num - line))
                    is_joined = header.delimiter == "\t" and len(text) > 1
                    if is_joined and all(each.count("\t") == tabs > 0 for each in text):
                        raise csv.Error("quotes join lines that are each a whole row")
                    line += len(text)
                    if "".join(cells).strip() or '"' in text[0]:
                        yield line, cells
            except csv.Error as error:
                raise csv.Error(
                    f"the row after line {line} has a stray or unclosed quote, "
                    f"or a cell of over {_LONGEST_CELL} characters ({error})"
                ) from None


def column_types(files: Sequence[CsvFile], wanted: Mapping[str, type]) -> dict[str, type]:
    """Each column's type: the one that is `wanted`, or else one that holds it in all the files."""
    names = list(dict.fromkeys(name for file in files for name in file.cells.column_names))
    if unknown := sorted(wanted.keys() - names):
        raise ValueError(f"{files[0].path}: types names {unknown}, but the columns are {names}")
    if not set(wanted.values()) <= ARROW_TYPES.keys():
        raise ValueError(f"a column's type must be int, float, bool or str, but got {wanted}")
    for file in files:
        file.find_decimal([name for name in file.cells.column_names if wanted.get(name) is not str])
    having = {name: [file for file in files if name in file.cells.column_names] for name in names}
    return {name: wanted.get(name) or _inferred_type(name, having[name]) for name in names}


def _inferred_type(name: str, files: Sequence[CsvFile]) -> type:
    kind = infer_type([(file.cells[name], file.decimal) for file in files])
    for file in files if kind is str else []:
        cells = file.cells[name]
        if is_mostly_numbers(cells) and convert(cells, float, file.decimal) is None:
            marks = [mark for mark in ",." if convert(cells, float, mark) is not None]
            fix = f"give decimal={marks[0]!r}" if marks else "leave only numbers in it"
            warnings.warn(
                f"{file.misfit(name, float)}, so that column is read as text. For numbers, {fix}; "
                f"for text without this warning, give CSVDataset types={{{name!r}: str}}.",
                stacklevel=2,
            )
    return kind
