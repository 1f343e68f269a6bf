"""Whole columns as arrays, from which a batch is one lookup."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import datasets
import numpy as np

from singe.data._bars import progress_bar
from singe.data._cache import building, cache_path, file_stamps

_CACHE_VERSION = 3
_LARGEST_CACHE = 4 * 2**30  # bytes of one decoded column
_LARGEST_NUMBER_COLUMN = 2**24  # rows; these are copied into memory


def is_number(feature: Any) -> bool:
    """Whether a feature is a single number or truth value."""
    is_single = isinstance(feature, datasets.Value | datasets.ClassLabel)
    return is_single and feature.dtype.startswith(("int", "uint", "float", "bool"))


def number_column(source: Any, name: str, feature: Any) -> np.ndarray | None:
    """A column of numbers with no gaps, in the dtype that collating its values would give."""
    if not is_number(feature) or feature.dtype == "uint64" or len(source) > _LARGEST_NUMBER_COLUMN:
        return None
    column = source.select_columns([name]).with_format("arrow")[:][name]
    if column.null_count:
        return None
    array = column.to_numpy()
    if feature.dtype in ("bool", "float32"):
        return array
    return array.astype(np.float64 if array.dtype.kind == "f" else np.int64, copy=False)


class MappedImages:
    """A memory-mapped .npy file that is pickled as its path."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._array = np.asarray(np.load(path, mmap_mode="r"))

    def __getitem__(self, index: Any) -> np.ndarray:
        return self._array[index]

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedImages, (self._path,)


def cached_images(
    source: Any, name: str, decode: Callable[[Any, Any], Any], feature: Any, options: dict[str, Any]
) -> MappedImages | None:
    """An image column, decoded once for all runs; None unless all are sound and of one shape."""
    column = source.select_columns([name])
    # The fingerprint tells which rows these are, but can outlive a change to what they hold.
    stamps = file_stamps(_files_behind(column, name))
    key = (_CACHE_VERSION, source._fingerprint, stamps, name, feature.mode)
    path = cache_path(options.get("cache_dir"), "images", *key).with_suffix(".npy")
    with contextlib.suppress(OSError, ValueError, EOFError):  # absent or cut short
        return MappedImages(path)
    images = (decode(stored, feature) for stored in _stored_values(column, name))
    try:
        with building(path) as draft:
            _write_images(draft, images, len(source))
    except (OSError, ValueError):
        return None  # decode on each read; a damaged image then raises with its index
    return MappedImages(path)


def _stored_values(column: Any, name: str) -> Iterator[Any]:
    return (stored for chunk in column.iter(256) for stored in chunk[name])


def _files_behind(column: Any, name: str) -> Iterator[Path]:
    """The column's Arrow files, and its pictures if it only points to them."""
    names = [file["filename"] for file in column.cache_files]
    if len(column) and not (column[0][name] or {}).get("bytes"):
        names += [stored["path"] for stored in _stored_values(column, name) if stored]
    return (Path(file) for file in names if file and os.path.isfile(file))


def _write_images(path: Path, images: Iterator[np.ndarray | None], count: int) -> None:
    first = next(images, None)
    if first is None or first.nbytes * count > _LARGEST_CACHE:
        raise ValueError("no images, or too many to cache")
    bar = progress_bar(iterable=images, desc="Decoding images", total=count, initial=1, delay=1)
    with open(path, "wb") as file, bar:
        header = {"descr": first.dtype.str, "fortran_order": False, "shape": (count, *first.shape)}
        np.lib.format.write_array_header_1_0(file, header)
        file.write(first.tobytes())
        for image in bar:
            if image is None or image.shape != first.shape:
                raise ValueError("the images differ in shape")
            file.write(image.tobytes())
        file.flush()
        os.fsync(file.fileno())
