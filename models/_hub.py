"""The files of a pretrained model, from a folder or from the Hugging Face Hub."""

from __future__ import annotations

import functools
import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from singe.record import PyTorchRecorder, Record, RecordError, SafetensorsRecorder
from singe.record._select import Filter, KeyRemap

Source = str | os.PathLike[str]

_WEIGHTS = (
    "model.safetensors",
    "model.safetensors.index.json",  # transformers saves large models in shards
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)


class ModelFiles:
    """A folder, or a repository on the Hub at a `revision`: a branch, a tag or a commit.

    A Hub file is downloaded once, into the Hub's cache, which serves alone while the Hub fails.
    """

    def __init__(self, source: Source, revision: str | None = None) -> None:
        self.name, self.revision = os.fspath(source), revision
        folder = Path(source).expanduser()
        self._folder = folder if folder.is_dir() else None
        if self._folder:
            refuse_revision(source, revision)
        elif not (isinstance(source, str) and re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source)):
            raise FileNotFoundError(
                f"{source} is neither a folder nor a Hub name like 'owner/model'"
            )

    def find(self, *names: str) -> Path:
        """The first of `names` that the model has."""
        # With nothing at hand, the Hub's client gets its retries, and says what is wrong.
        found = self.find_optional(*names) or (None if self._folder else self._download(names))
        if found is None:
            raise FileNotFoundError(f"{self.name} has no {' or '.join(names)}")
        return found

    def find_optional(self, *names: str) -> Path | None:
        """The first of `names` that the model has, or None."""
        if self._folder:
            paths = (self._folder / name for name in names)
            return next((path for path in paths if path.is_file()), None)
        return self._download(names) if self._hub_answers else self._cached(names)

    def read_json(self, name: str = "config.json", optional: bool = False) -> dict[str, Any]:
        """The content of a JSON file. An optional one that is missing is empty."""
        path = self.find_optional(name) if optional else self.find(name)
        return {} if path is None else read_json(path)

    def read_weights(
        self, key_remap: KeyRemap | None = None, exclude: Filter | None = None
    ) -> Record:
        """The weights, under the names that the Hub gives them. Options are a recorder's."""
        path = self.find(*_WEIGHTS)
        if path.suffix == ".json" and not self._folder:
            shards = read_json(path).get("weight_map")
            for shard in set(shards.values()) if isinstance(shards, dict) else ():
                self.find(shard)  # which fetches it to lie beside the index
        recorder = PyTorchRecorder() if ".bin" in path.suffixes else SafetensorsRecorder()
        return recorder.load(path, key_remap=key_remap, exclude=exclude)

    @functools.cached_property
    def _hub_answers(self) -> bool:
        """Asked once and with no retries, of which a download makes half a minute for each file."""
        from huggingface_hub import constants, errors, get_hf_file_metadata, hf_hub_url

        url = hf_hub_url(self.name, "config.json", revision=self.revision)
        try:
            get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT)
        except Exception as error:  # their classes depend on the client's HTTP library
            return isinstance(error, errors.EntryNotFoundError)
        return True

    def _cached(self, names: Iterable[str]) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        paths = (try_to_load_from_cache(self.name, name, revision=self.revision) for name in names)
        return next((Path(path) for path in paths if isinstance(path, str)), None)

    def _download(self, names: tuple[str, ...]) -> Path | None:
        from huggingface_hub import errors, hf_hub_download

        for name in names:
            try:
                path = hf_hub_download(self.name, name, revision=self.revision)
            except errors.RevisionNotFoundError:
                raise FileNotFoundError(
                    f"{self.name} has no revision {self.revision!r}; name a branch, tag or commit"
                ) from None
            except (errors.LocalEntryNotFoundError, errors.HfHubHTTPError) as error:
                if _is_absent(error):
                    continue
                if cached := self._cached(names):
                    return cached
                raise FileNotFoundError(
                    f"{self.name} is no folder here, and fetching its {name} from the Hub failed; "
                    "check the name, the network and `hf auth login`. "
                    f"The Hub's client said: {error}"
                ) from error
            self._hub_answers = True
            return Path(path)
        return None


def _is_absent(error: Exception) -> bool:
    """The Hub itself said that there is no such file."""
    from huggingface_hub.errors import EntryNotFoundError, LocalEntryNotFoundError

    return isinstance(error, EntryNotFoundError) and not isinstance(error, LocalEntryNotFoundError)


def read_json(path: Path) -> dict[str, Any]:
    """A JSON file that holds an object."""
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not valid JSON: {error}") from None
    if not isinstance(content, dict):
        raise ValueError(f"{path} must hold a JSON object, not a {type(content).__name__}")
    return content


def refuse_revision(source: Source, revision: str | None) -> None:
    """Files on this machine have none, and the caller would get other weights than were meant."""
    if revision is not None:
        raise ValueError(f"{source} is on this machine, and only a Hub name takes a revision")


def check_shapes(
    source: Source, weights: Record, expected: Iterable[tuple[str, tuple[int, ...]]]
) -> None:
    """Hold a model's stated sizes to its tensors, before a model that large is built."""
    for name, shape in expected:
        found = tuple(weights.info(name).shape) if name in weights else "none"
        if found != shape:
            raise RecordError(f"{source}: its sizes call for {name} {shape}, but it has {found}")
