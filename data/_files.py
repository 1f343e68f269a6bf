"""Datasets read from CSV and JSON Lines files."""

import json
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from singe.data._memory import InMemoryDataset


class CSVDataset(InMemoryDataset):
    """The rows of a CSV file, in memory, as dicts of ints, floats, bools and strings.

    A title may stand above the header. A missing number is NaN.

    Args:
        path: The file.
        delimiter: By default the one that the header shows.
        decimal: "," or ".", which also allows grouped thousands. By default a decimal comma is
            taken only from a file with semicolons.
        encoding: By default UTF-8.
        columns: The names, for a file with no header.
        skip_rows: How many lines to pass over first.
        types: Maps column names to int, float, bool or str.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        *,
        delimiter: str | None = None,
        decimal: str | None = None,
        encoding: str = "utf-8-sig",
        columns: Sequence[str] | None = None,
        skip_rows: int = 0,
        types: Mapping[str, type] | None = None,
    ) -> None:
        from singe.data._csv import CsvFile, column_types  # Arrow is slow to import

        file = CsvFile(path, delimiter, decimal, encoding, columns, skip_rows)
        table = file.values(column_types([file], types or {}))
        super().__init__({name: table[name].to_numpy() for name in table.column_names})


class JSONLinesDataset(InMemoryDataset):
    """The values of a file that has one JSON value a line, in memory. Blank lines are skipped.

    Args:
        path: The file.
        encoding: By default UTF-8.
    """

    def __init__(self, path: str | os.PathLike[str], *, encoding: str = "utf-8-sig") -> None:
        try:
            super().__init__(_json_lines(path, encoding))
        except UnicodeError as error:
            raise ValueError(
                f"{path} is not {encoding.removesuffix('-sig')} text ({error}): give its encoding"
            ) from None


def _json_lines(path: str | os.PathLike[str], encoding: str) -> Iterator[Any]:
    with open(path, encoding=encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            try:
                yield json.loads(line)
            except (ValueError, RecursionError) as error:
                cause = getattr(error, "msg", error)
                raise ValueError(
                    f"{path}: line {number} is not one whole JSON value ({cause})"
                ) from None
