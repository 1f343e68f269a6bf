"""Finding a dataset and opening one split of it with the `datasets` library."""

import os
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import datasets

from singe.data._huggingface import _scripts, _tables

_BUILDERS = {
    ".arrow": "arrow",
    ".csv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".parquet": "parquet",
    ".tsv": "csv",
    ".txt": "text",
}
_PREPARE_OPTIONS = ("num_proc", "verification_mode")
_ENCODE_AUDIO_WITH_TORCH = datasets.Audio.encode_example


def load_split(
    path: str,
    name: str | None,
    split: str,
    trust_remote_code: bool,
    script_requirements: list[str],
    streaming: bool,
    options: dict[str, Any],
) -> Any:
    """A `datasets.Dataset`, or a `datasets.IterableDataset` if `streaming`."""
    if not isinstance(split, str | datasets.NamedSplit):
        raise TypeError(f"split must name one split, such as 'train', but got {split!r}")
    if not isinstance(trust_remote_code, bool | None):  # the string "False" is true
        raise TypeError(f"trust_remote_code must be True or False, but got {trust_remote_code!r}")
    path, split = os.path.expanduser(path), str(split)
    script = _scripts.local_script(path)
    if script is None and _is_saved(path):
        if name is not None or options.keys() - {"cache_dir"}:
            raise ValueError(f"{path} was written by save_to_disk, so it takes no name or options")
        return _open_saved(path, split, streaming)
    if script is None:
        try:
            with audio_without_torch():
                return _open_with_builder(path, name, split, streaming, options)
        except Exception as error:
            script = _scripts.hub_script(path, error, options)
            if script is None:
                raise
    if not trust_remote_code:
        raise ValueError(
            f"the dataset {path} is defined by the Python script {script.name}, which would run "
            f"on this machine with your rights. Read it, at {script}, and if you trust it pass "
            "trust_remote_code=True."
        )
    saved = _scripts.run_once(path, script, name, script_requirements, options)
    return _open_saved(str(saved), split, streaming)


def _open_with_builder(
    path: str, name: str | None, split: str, streaming: bool, options: dict[str, Any]
) -> Any:
    options = dict(options)
    if os.path.isfile(path):
        suffix = Path(path).suffix.lower()
        if suffix not in _BUILDERS or "data_files" in options:
            raise ValueError(f"a single file must end in one of {list(_BUILDERS)}, unlike {path}")
        path, options["data_files"] = _BUILDERS[suffix], path
    in_memory = options.pop("keep_in_memory", False)
    preparing = {key: options.pop(key) for key in _PREPARE_OPTIONS if key in options}
    # `datasets` reports each use of a builder over the network; only a Hub dataset has a count.
    counted = datasets.config.HF_UPDATE_DOWNLOAD_COUNTS and "/" in path and not os.path.isdir(path)
    with _replaced(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", counted):
        builder = datasets.load_dataset_builder(path, name, **options)
        builder = _tables.with_our_csv_reader(builder, options)
    if streaming:
        return _stream(builder, split)
    downloading = {key: options.get(key) for key in ("download_config", "download_mode")}
    builder.download_and_prepare(**downloading, **preparing)
    return builder.as_dataset(split=split, in_memory=in_memory)


def _stream(builder: Any, split: str) -> Any:
    builder.config.decode_num_threads = 0  # or `datasets` itself decodes a remote folder's files
    stream = builder.as_streaming_dataset(split=split)
    # Arrow reads ahead to the end of a Parquet shard, so make each row group a shard. That opens
    # every file first, which is too slow for the Hub; its files are of bounded size anyway.
    if builder.name == "parquet" and hasattr(stream, "reshard"):
        files = builder.config.data_files[split]
        return stream.reshard() if all(map(os.path.isfile, files)) else stream
    return stream


def _is_saved(path: str) -> bool:
    """Whether `save_to_disk` wrote this folder."""
    marks = (["dataset_dict.json"], ["state.json", "dataset_info.json"])
    return any(all(Path(path, file).is_file() for file in files) for files in marks)


def _open_saved(folder: str, split: str, streaming: bool) -> Any:
    splits = datasets.load_from_disk(folder)
    if isinstance(splits, datasets.Dataset):
        splits = {"train": splits, str(splits.split or "train"): splits}
    parts = [_slice(splits, part.strip()) for part in split.split("+")]
    source = parts[0] if len(parts) == 1 else datasets.concatenate_datasets(parts)
    source = source.with_format(None)
    return source.to_iterable_dataset() if streaming else source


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


def audio_without_torch() -> AbstractContextManager[Any]:
    """Let `datasets` store an audio file's path or bytes, for which it would import PyTorch."""
    return _replaced(datasets.Audio, "encode_example", _encode_audio)


def _encode_audio(feature: Any, value: Any) -> dict[str, Any]:
    if isinstance(value, str | Path):
        return {"bytes": None, "path": os.fspath(value)}
    if isinstance(value, bytes | bytearray):
        return {"bytes": value, "path": None}
    if isinstance(value, dict) and "array" not in value:
        return {"bytes": value.get("bytes"), "path": value.get("path")}
    return _ENCODE_AUDIO_WITH_TORCH(feature, value)


@contextmanager
def _replaced(owner: Any, attribute: str, value: Any) -> Iterator[None]:
    original = getattr(owner, attribute)
    setattr(owner, attribute, value)
    try:
        yield
    finally:
        setattr(owner, attribute, original)
