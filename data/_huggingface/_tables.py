"""Local CSV files go through singe's reader, once, into Arrow files of singe's own."""

import itertools
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import datasets
import pyarrow as pa

from singe.data._cache import cache_path, file_stamps, publish, scratch_beside
from singe.data._csv import CsvFile, column_types

CSV_OPTIONS = ("delimiter", "decimal", "encoding")

_CACHE_VERSION = 2
_BATCH_ROWS = 50_000
_OTHER_OPTIONS = ("sep", "cache_dir", "data_dir", "data_files", "download_mode", "token")


def can_read_tables(builder: datasets.DatasetBuilder, options: Mapping[str, Any]) -> bool:
    """Compressed files, and options that only `datasets` has, leave the reading to it."""
    if builder.name != "csv" or builder.info.features:
        return False
    files = itertools.chain(*builder.config.data_files.values())
    are_plain = all(file.lower().endswith((".csv", ".tsv")) for file in files)
    return are_plain and options.keys() <= {*CSV_OPTIONS, *_OTHER_OPTIONS}


def read_tables(
    splits: Mapping[str, Sequence[str]], options: Mapping[str, Any]
) -> dict[str, datasets.Dataset]:
    """Each split's rows. A column has one type in all of the files."""
    reading: dict[str, Any] = {"delimiter": options.get("sep")}
    reading |= {key: options[key] for key in CSV_OPTIONS if key in options}
    paths = sorted(set(map(str, itertools.chain(*splits.values()))))
    key = (_CACHE_VERSION, file_stamps(map(Path, paths)), reading)
    folder = cache_path(options.get("cache_dir"), "csv", *key)
    if options.get("download_mode") == datasets.DownloadMode.FORCE_REDOWNLOAD:
        shutil.rmtree(folder, ignore_errors=True)
    if not folder.exists():
        _convert(paths, reading, folder)
    tables = {path: datasets.Dataset.from_file(f"{folder}/{n}") for n, path in enumerate(paths)}
    for first, other in itertools.chain(*map(itertools.pairwise, splits.values())):
        if tables[other].features != tables[first].features:
            raise ValueError(
                f"{other} has the columns {tables[other].column_names}, but {first} has "
                f"{tables[first].column_names}: load them apart, with data_files="
            )
    return {
        str(split): datasets.concatenate_datasets([tables[path] for path in files])
        for split, files in splits.items()
    }


def _convert(paths: Sequence[str], reading: Mapping[str, Any], folder: Path) -> None:
    with scratch_beside(folder) as scratch:
        files = [CsvFile(path, spill=scratch / str(n), **reading) for n, path in enumerate(paths)]
        types = column_types(files, {})
        (scratch / "typed").mkdir()
        for number, file in enumerate(files):
            schema = file.values(types, slice(0)).schema
            with pa.ipc.new_stream(f"{scratch}/typed/{number}", schema) as writer:
                for start in range(0, len(file.cells), _BATCH_ROWS):
                    writer.write_table(file.values(types, slice(start, start + _BATCH_ROWS)))
        publish(scratch / "typed", folder)
