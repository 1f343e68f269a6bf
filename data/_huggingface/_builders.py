"""The builders of `datasets`, which find a dataset's files and read the formats singe doesn't."""

import glob
import os
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets
from datasets.data_files import get_data_patterns

from singe.data._huggingface._layout import is_split_name, warn_of
from singe.data._huggingface._listing import Listing

_BY_EXTENSION = {
    ".arrow": "arrow",
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".parquet": "parquet",
    ".tsv": "csv",
    ".txt": "text",
}
_BUILT_IN = {module.name for module in pkgutil.iter_modules(datasets.packaged_modules.__path__)}
_NOT_DATA = {"config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json"}


def load_builder(
    path: str, name: str | None, options: Mapping[str, Any]
) -> datasets.DatasetBuilder:
    """The builder for a Hub name, a folder, a file, or a format such as "csv"."""
    if os.path.isfile(path):
        suffix = Path(path).suffix.lower()
        if suffix not in _BY_EXTENSION or "data_files" in options:
            raise ValueError(f"a single file must end in one of {list(_BY_EXTENSION)}: {path}")
        tabs = {"sep": "\t"} if suffix == ".tsv" and "delimiter" not in options else {}
        options = {**tabs, **options, "data_files": _literal(path)}
        return _built_in(_BY_EXTENSION[suffix], name, options)
    if path in _BUILT_IN and (options.get("data_files") or options.get("data_dir")):
        return _built_in(path, name, options)
    return datasets.load_dataset_builder(path, name, **options)


def with_all_files(
    builder: datasets.DatasetBuilder, listing: Listing, options: Mapping[str, Any]
) -> datasets.DatasetBuilder:
    """`datasets` takes `a train.txt` for a split, and then passes over the files beside it."""
    taken = {os.path.realpath(file) for each in builder.config.data_files.values() for file in each}
    suffixes = {Path(file).suffix.lower() for file in taken}
    files = {
        place: file
        for place, file in listing.items()
        if Path(file).suffix.lower() in suffixes and place[-1] not in _NOT_DATA
    }
    missed = [file for file in files.values() if os.path.realpath(file) not in taken]
    if not missed:
        return builder
    names = {name.partition(".")[0] for place in files for name in place}
    if len(builder.config.data_files) > 1 or any(map(is_split_name, names)):
        warn_of(missed, "in no split, so left out; choose the files with data_files=")
        return builder
    all_files = [_literal(file) for file in files.values()]
    return _built_in(builder.name, None, {**options, "data_dir": None, "data_files": all_files})


def build_split(
    builder: datasets.DatasetBuilder, split: str, streaming: bool, options: Mapping[str, Any]
) -> datasets.Dataset | datasets.IterableDataset:
    """One split, as `datasets.load_dataset` gives it."""
    if builder.name in ("audiofolder", "webdataset"):
        builder.as_streaming_dataset()  # which finds the features
        features = datasets.Features(_without_torch(builder.info.features))
        builder.info.features = builder.config.features = features
    if streaming:
        return _stream(builder, split)
    keys = ("download_config", "download_mode", "num_proc", "verification_mode")
    builder.download_and_prepare(**{key: options.get(key) for key in keys})
    return builder.as_dataset(split=split, in_memory=options.get("keep_in_memory", False))


def _built_in(kind: str, name: str | None, options: Mapping[str, Any]) -> datasets.DatasetBuilder:
    """Made directly, since `datasets` reports each use of its name over the network."""
    unused = ("download_config", "download_mode", "revision", "data_dir")
    arguments = {key: value for key, value in options.items() if key not in unused}
    if folder := options.get("data_dir"):
        base = Path(folder).expanduser().resolve().as_posix()
        patterns = options.get("data_files") or get_data_patterns(base)
        arguments |= {"base_path": base, "data_files": patterns}
    builder_class = datasets.load.import_main_class(f"datasets.packaged_modules.{kind}.{kind}")
    return builder_class(config_name=name, **arguments)


def _literal(file: str) -> str:
    """A pattern that matches only this file, whose name may hold brackets."""
    return glob.escape(os.path.abspath(file))


def _stream(builder: datasets.DatasetBuilder, split: str) -> datasets.IterableDataset:
    builder.config.decode_num_threads = 0  # or `datasets` itself decodes a remote folder's files
    stream = builder.as_streaming_dataset(split=split)
    # Arrow reads ahead to the end of a Parquet shard, so make each row group a shard. That opens
    # every file first, which is too slow for the Hub; its files are of bounded size anyway.
    if builder.name == "parquet":
        files = builder.config.data_files[split]
        return stream.reshard() if all(map(os.path.isfile, files)) else stream
    return stream


class _StoredAudio(datasets.Audio):
    """Takes a file's path or bytes as they are, for which `datasets.Audio` imports PyTorch."""

    def encode_example(self, value: str | dict[str, Any]) -> dict[str, Any]:
        return {"bytes": None, "path": None} | (
            {"path": value} if isinstance(value, str) else value
        )


def _without_torch(feature: Any) -> Any:
    if isinstance(feature, dict):
        return {name: _without_torch(child) for name, child in feature.items()}
    if isinstance(feature, datasets.List):
        return datasets.List(_without_torch(feature.feature), feature.length)
    is_audio = isinstance(feature, datasets.Audio)
    return _StoredAudio(feature.sampling_rate, decode=feature.decode) if is_audio else feature
