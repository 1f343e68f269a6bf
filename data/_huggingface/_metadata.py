"""A folder's metadata files, whose rows each name a file."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Mapping
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.json
import pyarrow.parquet

from singe.data._csv import CsvFile, column_types
from singe.data._huggingface._layout import METADATA_NAMES, Place, warn_of
from singe.data._huggingface._listing import Listing, kind_of
from singe.data._huggingface._tables import CSV_OPTIONS

_FILE_COLUMN = re.compile(r"(?:(.+)_)?file[_ ]name(s?)", re.IGNORECASE)
# What is said or written may be all digits, and is text nonetheless.
_TEXT_COLUMN = re.compile(
    r"(^|[\W_])(file[_ ]name|text|sentence|transcript|transcription|translation|caption|prompt"
    r"|description|utterance|phrase)s?$",
    re.IGNORECASE,
)


class Metadata:
    """One file's rows. Its `file_name` becomes the column `kind`, and `mask_file_name` `mask`."""

    def __init__(
        self, place: Place, table: pa.Table, kind: str, files: Listing, by_name: Mapping[str, Place]
    ) -> None:
        self.place, self._path, self._files, self._by_name = place, files[place], files, by_name
        self.features: dict[str, Any] = {}  # of the columns of files
        self.named: list[list[Place]] = [[] for _ in range(len(table))]  # by each row
        columns = {}
        for name in table.column_names:
            if match := _FILE_COLUMN.fullmatch(name):
                column = match[1] or kind + match[2].lower()
                columns[column] = self._paths(table[name].to_pylist(), column, kind)
            else:
                columns.setdefault(name, table[name])
        if not self.features:
            raise ValueError(
                f"{self._path} needs a column file_name, but has {table.column_names}. "
                "Rename the column that names the files, or pass drop_metadata=True."
            )
        self.table = pa.table(columns)
        blank = [f"row {row}" for row, named in enumerate(self.named, 1) if not named]
        warn_of(blank, f"in {self._path}, but names no file, so left out")

    def _paths(self, cells: list[Any], column: str, kind: str) -> list[Any]:
        """A column's names as paths. A cell may hold a list of them."""
        is_list = any(isinstance(cell, list) for cell in cells)
        rows = []
        for named, cell in zip(self.named, cells):
            found = [
                self._find(str(name)) for name in (cell if is_list and cell else [cell]) if name
            ]
            named += [place for place, _ in found]
            rows.append([path for _, path in found])
        paths = [path for row in rows for path in row]
        warn_of([p for p in paths if not os.path.isfile(p)], f"in {self._path}, but not there")
        feature = getattr(datasets, (kind_of("".join(paths[:1])) or kind).title())()
        self.features[column] = datasets.List(feature) if is_list else feature
        return rows if is_list else [row[0] if row else None for row in rows]

    def _find(self, name: str) -> tuple[Place, str]:
        relative = posixpath.normpath(name.replace("\\", "/"))
        if re.search("://|::", name) or re.match(r"/|\w:/|\.\.(/|$)", relative):
            raise ValueError(f"{self._path} names {name!r}, which is not below its folder")
        place = (*self.place[:-1], *relative.split("/"))
        if place not in self._files:
            place = self._by_name.get(_comparable(place), place)
        return place, self._files.get(place) or os.path.join(os.path.dirname(self._path), relative)


def read_metadata(kind: str, files: Listing, options: Mapping[str, Any]) -> list[Metadata]:
    """The metadata files among `files`. A CSV column has one type in all of them."""
    names = [name.lower() for name in options.get("metadata_filenames") or METADATA_NAMES]
    found = {place: file for place, file in files.items() if place[-1].lower() in names}
    reading = {key: options[key] for key in CSV_OPTIONS if key in options}
    csv_files = {
        place: CsvFile(file, **reading)
        for place, file in found.items()
        if file.lower().endswith(".csv")
    }
    declared = options.get("features") or {}
    texts = {
        name: str
        for file in csv_files.values()
        for name in file.cells.column_names
        if _TEXT_COLUMN.search(name) or declared.get(name) == datasets.Value("string")
    }
    types = column_types(list(csv_files.values()), texts)
    tables = {place: file.values(types) for place, file in csv_files.items()}
    tables |= {place: _read_typed(found[place]) for place in found.keys() - csv_files.keys()}
    by_name = {_comparable(place): place for place in files} if found else {}
    return [Metadata(place, tables[place], kind, files, by_name) for place in sorted(tables)]


def _read_typed(file: str) -> pa.Table:
    """JSON Lines or Parquet. JSON is read as one block, so that all of its rows shape the types."""
    whole = pyarrow.json.ReadOptions(block_size=min(os.path.getsize(file) + 1, 2**30))
    try:
        if file.lower().endswith(".jsonl"):
            return pyarrow.json.read_json(file, whole)
        return pyarrow.parquet.read_table(file)
    except pa.ArrowInvalid as error:
        raise ValueError(f"{file}: {error}") from None


def _comparable(place: Place) -> str:
    """Windows and macOS open a file whatever the case of its name, or the form of its accents."""
    return unicodedata.normalize("NFC", "/".join(part.strip() for part in place)).casefold()
