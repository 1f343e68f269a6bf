"""The rows of a `datasets` split as singe gives them, with images and audio decoded here."""

import contextlib
import io
from collections.abc import Iterable, Iterator
from typing import IO, Any

import datasets
import numpy as np
from datasets.utils.file_utils import xopen

from singe.data._audio_files import decode_audio
from singe.data._checks import failure
from singe.data._collate import to_tensor
from singe.data._huggingface._columns import cached_images, is_number, number_column
from singe.data._images import open_image


class Rows:
    """Reads rows, from arrays for the columns that fit one and through `datasets` for the rest."""

    def __init__(
        self, source: Any, streaming: bool, sampling_rate: int | None, options: dict[str, Any]
    ) -> None:
        self.features = source.features
        self._sampling_rate = sampling_rate
        self._download = datasets.DownloadConfig(
            token=options.get("token"), storage_options=options.get("storage_options") or {}
        )
        self._source = source
        for feature in _leaves(source.info.features):  # `self.features` is a copy
            if isinstance(feature, datasets.Image | datasets.Audio):
                feature.decode = False
        self._arrays: dict[str, Any] = {}
        if not streaming:
            for name, feature in self.features.items():
                if (array := self._whole_column(name, feature, options)) is not None:
                    self._arrays[name] = array
        self._rest = source.remove_columns(list(self._arrays)) if self._arrays else source
        self._all_arrays = bool(self._arrays) and len(self._arrays) == len(self.features)

    def __len__(self) -> int:
        return len(self._source)

    def __getitem__(self, index: int) -> dict[str, Any]:
        row = {} if self._all_arrays else self.decode(self._rest[index])
        for name, array in self._arrays.items():
            value = array[index]
            row[name] = value.copy() if value.ndim else _scalar(value)
        return {name: row[name] for name in self.features}

    def take(self, indices: np.ndarray) -> dict[str, Any] | None:
        """A whole batch with one lookup a column, if every column is an array."""
        if not self._all_arrays:
            return None
        return {name: to_tensor(array[indices]) for name, array in self._arrays.items()}

    def stream(self) -> Iterable[dict[str, Any]]:
        """The rows in order, for `decode` to finish."""
        return self._source

    def decode(self, row: dict[str, Any]) -> dict[str, Any]:
        """Finish a row as `datasets` stores it."""
        return self._decode(row, self.features or {})

    def _whole_column(self, name: str, feature: Any, options: dict[str, Any]) -> Any:
        if isinstance(feature, datasets.Image) and feature.decode:
            return cached_images(self._source, name, self._decode, feature, options)
        return number_column(self._source, name, feature)

    def _decode(self, value: Any, feature: Any) -> Any:
        if value is None:
            return None
        if isinstance(feature, datasets.Image | datasets.Audio):
            return self._decode_file(value, feature) if feature.decode else value
        if isinstance(feature, dict):
            return {key: self._decode(item, feature.get(key)) for key, item in value.items()}
        if is_number(feature):
            return np.float32(value) if feature.dtype == "float32" else value
        if isinstance(value, list):
            return self._decode_list(value, feature)
        return value

    def _decode_list(self, items: list[Any], feature: Any) -> Any:
        leaf = feature
        while hasattr(leaf, "feature"):
            leaf = leaf.feature
        if is_number(leaf) or hasattr(leaf, "shape"):  # the latter: Array2D and its kin
            with contextlib.suppress(TypeError, ValueError):  # ragged, or with gaps
                return _as_array(items, leaf.dtype)
        return [self._decode(item, getattr(feature, "feature", None)) for item in items]

    def _decode_file(self, stored: dict[str, Any], feature: Any) -> Any:
        try:
            with self._open(stored) as file:
                if isinstance(feature, datasets.Image):
                    return np.array(open_image(file, feature.mode))
                array, rate = decode_audio(file, self._sampling_rate or feature.sampling_rate)
                return {"array": array, "sampling_rate": rate}
        except (OSError, ValueError) as error:
            raise failure(stored.get("path") or "an embedded file", error) from error

    def _open(self, stored: dict[str, Any]) -> IO[bytes]:
        if stored.get("bytes") is not None:
            return io.BytesIO(stored["bytes"])
        return xopen(stored["path"], "rb", download_config=self._download)


def _leaves(feature: Any) -> Iterator[Any]:
    if isinstance(feature, dict | list):
        for child in feature.values() if isinstance(feature, dict) else feature:
            yield from _leaves(child)
    elif hasattr(feature, "feature"):
        yield from _leaves(feature.feature)
    else:
        yield feature


def _scalar(value: np.generic) -> Any:
    """A Python number; but a float32 stays one, or it would be collated as float64."""
    return value if value.dtype == np.float32 else value.item()


def _as_array(items: list[Any], stored: str) -> np.ndarray:
    """Integers are widened, as ids and labels must be int64; bytes may be pixels, and stay."""
    if stored == "bool":
        return np.array(items, np.int8).astype(bool)  # int8 refuses None; bool makes it False
    is_widened = stored in ("int8", "int16", "int32", "uint16", "uint32")
    return np.array(items, "int64" if is_widened else stored)
