"""Local CSV files go through singe's reader: `datasets` reads a spreadsheet's as one column."""

import itertools
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import datasets
import pyarrow
import pyarrow.parquet

from singe.data._cache import building, cache_path, file_stamps
from singe.data._csv import CsvFile

_CACHE_VERSION = 1
_ARROW_TYPES = {int: "int64", float: "float64", bool: "bool", str: "string"}
_OUR_OPTIONS = {  # from the names that `datasets` has to CsvFile's
    "sep": "delimiter",
    "delimiter": "delimiter",
    "decimal": "decimal",
    "encoding": "encoding",
}
_UNRELATED_OPTIONS = {"cache_dir", "data_dir", "data_files", "download_mode", "token"}


def with_our_csv_reader(builder: Any, options: dict[str, Any]) -> Any:
    """A builder of the same rows. Options that only `datasets` has leave the reading to it."""
    if hasattr(builder, "_read_metadata"):  # an imagefolder or an audiofolder
        if builder.config.features is None and builder.config.filters is None:
            builder._read_metadata = _MetadataReader(builder._read_metadata)
        return builder
    if builder.name != "csv" or options.keys() - _UNRELATED_OPTIONS - _OUR_OPTIONS.keys():
        return builder
    splits = builder.config.data_files
    if builder.info.features or not all(map(_is_local_csv, itertools.chain(*splits.values()))):
        return builder
    reading = {_OUR_OPTIONS[key]: value for key, value in options.items() if key in _OUR_OPTIONS}
    cache_dir = options.get("cache_dir")
    return datasets.load_dataset_builder(
        "parquet", data_files=_as_parquet(splits, reading, cache_dir), cache_dir=cache_dir
    )


def _is_local_csv(file: str) -> bool:
    return os.path.isfile(file) and file.lower().endswith((".csv", ".tsv"))


def _as_parquet(
    splits: dict[str, list[str]], reading: dict[str, Any], cache_dir: Any
) -> dict[str, list[str]]:
    """Rewrite the files once, with one set of types for all of them."""
    paths = sorted({path for files in splits.values() for path in files})
    stamps = file_stamps(map(Path, paths))
    folder = cache_path(cache_dir, "csv", _CACHE_VERSION, stamps, sorted(reading.items()))
    if not folder.exists():
        files = [CsvFile(path, **reading) for path in paths]
        types = _common_types(files)
        with building(folder) as draft:
            draft.mkdir()
            for number, file in enumerate(files):
                if file.types != types:
                    file = CsvFile(file.path, types=types, **reading)
                _write_parquet(file, draft / f"{number}.parquet")
    return {
        str(split): [str(folder / f"{paths.index(path)}.parquet") for path in files]
        for split, files in splits.items()
    }


def _common_types(files: list[CsvFile]) -> dict[str, type]:
    for file in files:
        if file.types.keys() != files[0].types.keys():
            raise ValueError(
                f"{file.path} has the columns {list(file.types)}, but {files[0].path} has "
                f"{list(files[0].types)}: load them apart, with data_files="
            )
    return {name: _widest({file.types[name] for file in files}) for name in files[0].types}


def _widest(kinds: set[type]) -> type:
    if len(kinds) == 1:
        return kinds.pop()
    return float if kinds == {int, float} else str


def _write_parquet(file: CsvFile, path: Path) -> None:
    with pyarrow.parquet.ParquetWriter(path, _schema(file)) as writer:
        for table in _tables(file):
            writer.write_table(table)


def _schema(file: CsvFile) -> Any:
    return pyarrow.schema({name: _ARROW_TYPES[kind] for name, kind in file.types.items()})


def _tables(file: CsvFile) -> Iterator[Any]:
    return (pyarrow.table(chunk, schema=_schema(file)) for chunk in file.chunks())


class _MetadataReader:
    """Stands in for a folder builder's reader of metadata.csv."""

    def __init__(self, original: Any) -> None:
        self._original = original

    def __call__(self, path: str, metadata_ext: str = "") -> Iterator[Any]:
        if _is_local_csv(path):
            return _tables(CsvFile(path))
        return self._original(path, metadata_ext=metadata_ext)
