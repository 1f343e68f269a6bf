"""A local folder of pictures, clips or scans as splits of rows, which only point to the files."""

from collections.abc import Collection, Mapping
from typing import Any

import datasets
import pyarrow as pa
import pyarrow.parquet

from singe.data._huggingface._layout import (
    Place,
    Splits,
    find_classes,
    find_splits,
    given_splits,
    warn_of,
)
from singe.data._huggingface._listing import Listing, kind_of, unzipped
from singe.data._huggingface._metadata import Metadata, read_metadata
from singe.data._huggingface._tables import CSV_OPTIONS

FOLDER_OPTIONS = ("drop_labels", "drop_metadata", "filters", "metadata_filenames")

_SOURCE_OPTIONS = {
    "cache_dir", "data_dir", "data_files", "download_config", "download_mode", "features",
    "revision", "storage_options", "token",
}  # fmt: skip


def read_folder(
    kind: str, listings: Mapping[str, Listing], options: Mapping[str, Any]
) -> dict[str, datasets.Dataset]:
    """Each split's rows. A listing under the key "" is divided as its names suggest."""
    if unknown := options.keys() - {*FOLDER_OPTIONS, *CSV_OPTIONS, *_SOURCE_OPTIONS}:
        raise ValueError(f"a folder of {kind} files has no option {sorted(unknown)}")
    listings = {key: unzipped(each, options.get("cache_dir")) for key, each in listings.items()}
    files = {place: file for listing in listings.values() for place, file in listing.items()}
    metadata = [] if options.get("drop_metadata") else read_metadata(kind, files, options)
    named = {place for each in metadata for row in each.named for place in row}
    kinds = {place: kind_of(place[-1]) for place in files if place not in named}
    loose = {place: file for place, file in files.items() if kinds.get(place) == kind}
    if not loose and not named:
        raise FileNotFoundError(f"there is no {kind} among the dataset's {len(files)} files")
    others = [files[place] for place in kinds if kinds[place] not in (kind, None)]
    warn_of(others, f"left out of this dataset of {kind} files; choose others with data_files=")

    if "" in listings:
        splits = find_splits(sorted({*loose, *named, *(each.place for each in metadata)}))
    else:
        splits = given_splits(listings)
    folders = {place: split[place] for split in splits.values() for place in split.keys() & loose}
    classes = {} if options.get("drop_labels") else find_classes(folders)
    if options.get("drop_labels") is False and not classes:
        classes = {place: place[-2] for place in loose if len(place) > 1}

    features = {kind: getattr(datasets, kind.title())()}
    features |= {name: feature for each in metadata for name, feature in each.features.items()}
    label = {"label": datasets.ClassLabel(names=sorted(set(classes.values())))}
    result = {}
    for split, members in splits.items():
        own = {place: loose[place] for place in members if place in loose}
        if parts := [rows for each in metadata if len(rows := _rows_in(members, each, splits))]:
            warn_of(list(own.values()), "left out, since no metadata names it")
            table = pa.concat_tables(parts, promote_options="permissive")
            result[split] = _dataset(table, features, options)
        elif own:
            result[split] = _dataset(_labelled(kind, own, classes), features | label, options)
    return result


def _rows_in(split: Collection[Place], metadata: Metadata, splits: Splits) -> pa.Table:
    """The rows whose file is in the split. One that `data_files` omits goes with its metadata."""

    def is_inside(place: Place) -> bool:
        is_listed = any(place in each for each in splits.values())
        return (place if is_listed else metadata.place) in split

    inside = [bool(named) and is_inside(named[0]) for named in metadata.named]
    return metadata.table.filter(pa.array(inside, pa.bool_()))


def _labelled(kind: str, files: Listing, classes: Mapping[Place, str]) -> pa.Table:
    unsorted = [file for place, file in files.items() if place not in classes]
    if len(unsorted) == len(files):
        return pa.table({kind: unsorted})
    warn_of(unsorted, "in no class's folder, so the label is None")
    return pa.table({kind: list(files.values()), "label": [classes.get(place) for place in files]})


def _dataset(
    table: pa.Table, special: Mapping[str, Any], options: Mapping[str, Any]
) -> datasets.Dataset:
    if (filters := options.get("filters")) is not None:
        table = table.filter(pyarrow.parquet.filters_to_expression(filters))
    features = datasets.Features.from_arrow_schema(table.schema.remove_metadata())
    known = {**special, **(options.get("features") or {})}
    features.update({name: known[name] for name in features if name in known})
    table = datasets.table.table_cast(table, features.arrow_schema)
    return datasets.Dataset(table, datasets.DatasetInfo(features=features))
