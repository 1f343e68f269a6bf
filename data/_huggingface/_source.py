"""Finding a dataset and opening one split of it."""

import itertools
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import datasets

from singe.data._huggingface._builders import build_split, load_builder, with_all_files
from singe.data._huggingface._folders import FOLDER_OPTIONS, read_folder
from singe.data._huggingface._listing import KINDS, list_folder, main_kind
from singe.data._huggingface._scripts import hub_script, local_script, run_once
from singe.data._huggingface._tables import can_read_tables, read_tables

_FOLDER_BUILDERS = {f"{kind}folder": kind for kind in KINDS}
_RUN_OPTIONS = {"keep_in_memory", "num_proc", "verification_mode"}  # a builder takes none of these


def load_split(
    path: str,
    name: str | None,
    split: str,
    trust_remote_code: bool,
    script_requirements: list[str],
    streaming: bool,
    options: dict[str, Any],
) -> Any:
    """A `datasets.Dataset`, or perhaps a `datasets.IterableDataset` if `streaming`."""
    if not isinstance(split, str | datasets.NamedSplit):
        raise TypeError(f"split must name one split, such as 'train', but got {split!r}")
    if not isinstance(trust_remote_code, bool | None):  # the string "False" is true
        raise TypeError(f"trust_remote_code must be True or False, but got {trust_remote_code!r}")
    path, split = os.path.expanduser(path), str(split)
    script = local_script(path)
    if script is None and _is_saved(path):
        if name is not None or options.keys() - {"cache_dir"}:
            raise ValueError(f"{path} was written by save_to_disk, so it takes no name or options")
        return _open_saved(path, split)
    if script is None:
        try:
            return _open(path, name, split, streaming, options)
        except Exception as error:
            script = hub_script(path, error, options)
            if script is None:
                raise
    if not trust_remote_code:
        raise ValueError(
            f"the dataset {path} is defined by the Python script {script.name}, which would run "
            f"on this machine with your rights. Read it, at {script}, and if you trust it pass "
            "trust_remote_code=True."
        )
    saved = run_once(path, script, name, script_requirements, options)
    return _open_saved(str(saved), split)


def _open(path: str, name: str | None, split: str, streaming: bool, options: dict[str, Any]) -> Any:
    """singe reads local pictures, clips and CSV files; `datasets` reads the rest."""
    building = {key: value for key, value in options.items() if key not in _RUN_OPTIONS}
    if folder := _plain_folder(path, name, options):
        listing = list_folder(folder)
        if kind := _FOLDER_BUILDERS.get(path) or main_kind(listing):
            return _select(read_folder(kind, {"": listing}, building), split)
    builder = load_builder(path, name, building)
    if folder:
        builder = with_all_files(builder, listing, building)
    files = builder.config.data_files or {}
    if files and all(map(os.path.isfile, itertools.chain(*files.values()))):
        if kind := _FOLDER_BUILDERS.get(builder.name):
            listings = {str(key): {Path(file).parts: file for file in files[key]} for key in files}
            on_card = {key: getattr(builder.config, key, None) for key in FOLDER_OPTIONS}
            building = on_card | {"features": builder.info.features} | building
            return _select(read_folder(kind, listings, building), split)
        if can_read_tables(builder, building):
            return _select(read_tables(files, building), split)
    return build_split(builder, split, streaming, options)


def _plain_folder(path: str, name: str | None, options: Mapping[str, Any]) -> str | None:
    """The local folder to look through, unless the user or a dataset card lists the files."""
    inner = os.path.expanduser(options.get("data_dir") or "")
    folder = inner if inner and path in _FOLDER_BUILDERS else os.path.join(path, inner)
    card = Path(path, "README.md")
    has_card = card.is_file() and re.search(rb"(?m)^(configs|dataset_info):", card.read_bytes())
    is_listed = name is not None or options.get("data_files") or has_card
    return folder if os.path.isdir(folder) and not is_listed else None


def _is_saved(path: str) -> bool:
    """Whether `save_to_disk` wrote this folder."""
    marks = (["dataset_dict.json"], ["state.json", "dataset_info.json"])
    return any(all(Path(path, file).is_file() for file in files) for files in marks)


def _open_saved(folder: str, split: str) -> datasets.Dataset:
    splits = datasets.load_from_disk(folder)
    if isinstance(splits, datasets.Dataset):
        splits = {str(splits.split or "train"): splits}
        split = re.sub(r"\btrain\b", next(iter(splits)), split)
    return _select(splits, split).with_format(None)


def _select(splits: Mapping[str, datasets.Dataset], request: str) -> datasets.Dataset:
    """The rows that "all", "test" or "train[:100]+test" asks for."""
    requests = list(splits) if request == "all" else request.split("+")
    parts = [_slice(splits, part.strip()) for part in requests]
    return parts[0] if len(parts) == 1 else datasets.concatenate_datasets(parts)


def _slice(splits: Any, request: str) -> Any:
    """The rows that "train", "train[:100]" or "train[90%:]" asks for."""
    match = re.fullmatch(r"(.+?)(?:\[(-?\d+%?)?:(-?\d+%?)?\])?", request)
    if not match or match[1] not in splits:
        raise ValueError(f"unknown split {request!r}: the dataset has {list(splits)}")
    source = splits[match[1]]

    def row(bound: str | None) -> int | None:
        if bound is None:
            return None
        return round(int(bound[:-1]) * len(source) / 100) if "%" in bound else int(bound)

    rows = range(len(source))[row(match[2]) : row(match[3])]
    return source if len(rows) == len(source) else source.select(rows)
