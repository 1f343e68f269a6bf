"""The files of a pretrained model, from a folder or from the Hugging Face Hub."""

from __future__ import annotations

import json
import os
import re
from pathlib import Path
from typing import Any

from singe.record import PyTorchRecorder, Record, SafetensorsRecorder

Source = str | os.PathLike[str]

_SHARD_INDEX = "model.safetensors.index.json"  # transformers saves large models in shards


def find_file(source: Source, *names: str) -> Path:
    """The first of `names` that `source` holds. A Hub file is downloaded once, into its cache."""
    folder = Path(source).expanduser()
    if folder.is_dir():
        found = next((folder / name for name in names if (folder / name).is_file()), None)
    elif isinstance(source, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
        found = _download(source, names)
    else:
        raise FileNotFoundError(f"{source} is neither a folder nor a Hub name like 'owner/model'")
    if found is None:
        raise FileNotFoundError(f"{source} has no {' or '.join(names)}")
    return found


def read_json(source: Source, name: str = "config.json") -> Any:
    """The content of one of the model's JSON files."""
    path = find_file(source, name)
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None


def read_weights(source: Source, **options: Any) -> Record:
    """The model's weights, under the names that the Hub gives them. Options go to the recorder."""
    path = find_file(source, "model.safetensors", "pytorch_model.bin", _SHARD_INDEX)
    if path.name == _SHARD_INDEX:
        for shard in set(read_json(source, _SHARD_INDEX).get("weight_map", {}).values()):
            find_file(source, shard)  # from the Hub, this fetches it to lie beside the index
    recorder = PyTorchRecorder() if path.suffix == ".bin" else SafetensorsRecorder()
    return recorder.load(path, **options)


def _download(repository: str, names: tuple[str, ...]) -> Path | None:
    from huggingface_hub import errors, hf_hub_download

    failure: Exception | None = None
    for name in names:
        try:
            return Path(hf_hub_download(repository, name))
        except errors.LocalEntryNotFoundError as error:  # offline: a later name may be cached
            failure = error
        except errors.EntryNotFoundError:
            continue
        except errors.HfHubHTTPError as error:
            failure = error
            break
    if failure is not None:
        raise FileNotFoundError(
            f"{repository} is no folder here, and fetching it from the Hub failed; "
            f"check the name, the network and `hf auth login`. The Hub's client said: {failure}"
        ) from failure
    return None
