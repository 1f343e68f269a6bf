"""Finding a dataset and opening one split of it with the `datasets` library."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import datasets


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
    with audio_without_torch():
        return datasets.load_dataset(path, name, split=split, streaming=streaming, **options)


@contextmanager
def audio_without_torch() -> Iterator[None]:
    """Let `datasets` store an audio file's path or bytes, for which it would import PyTorch."""
    original = datasets.Audio.encode_example

    def encode_example(feature: Any, value: Any) -> dict[str, Any]:
        if isinstance(value, str | Path):
            return {"bytes": None, "path": os.fspath(value)}
        if isinstance(value, bytes | bytearray):
            return {"bytes": value, "path": None}
        if isinstance(value, dict) and "array" not in value:
            return {"bytes": value.get("bytes"), "path": value.get("path")}
        return original(feature, value)

    datasets.Audio.encode_example = encode_example
    try:
        yield
    finally:
        datasets.Audio.encode_example = original
