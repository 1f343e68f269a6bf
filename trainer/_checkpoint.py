"""The checkpoint format: one safetensors file, with all that is not a tensor as JSON in its header.

In the JSON, every object is a tag that says what it stands for: a dict, a tuple, a set, or the name
of a tensor or an array. A checksum covers the JSON and every tensor.
"""

from __future__ import annotations

import collections
import json
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe.record import RecordError, SafetensorsRecorder

VERSION = 1
_VERSION_KEY = "singe_checkpoint"
_SEQUENCES = {"tuple": tuple, "set": set}


class NewerCheckpointError(RecordError):
    """The file is sound, but this release can't read it."""


def write(path: Path, state: Mapping[str, Any]) -> None:
    """Save nested plain data, tensors and arrays atomically."""
    arrays: dict[str, np.ndarray] = {}
    text = json.dumps(_encoded(state, "", arrays), separators=(",", ":"))
    metadata = {_VERSION_KEY: str(VERSION), "state": text, "crc32": _checksum(text, arrays)}
    SafetensorsRecorder().save(arrays, path, metadata)


def read(path: Path, device: str) -> dict[str, Any]:
    """What `write` was given. Tensors that were on a GPU go to `device`."""
    record = SafetensorsRecorder().load(path)
    version, text = record.metadata.get(_VERSION_KEY, ""), record.metadata.get("state", "")
    if not version.isdecimal():
        raise RecordError(f"{path}: it is not a Learner's checkpoint")
    if int(version) > VERSION:
        raise NewerCheckpointError(
            f"{path} is a checkpoint of version {version}, and this singe reads up to {VERSION}; "
            "upgrade singe"
        )
    arrays = {name: record.numpy(name) for name in record}
    if _checksum(text, arrays) != record.metadata.get("crc32"):
        raise RecordError(f"{path}: the file is damaged: its checksum doesn't match")
    return _decoded(json.loads(text), arrays, device)


def is_checkpoint(path: Path) -> bool:
    """Whether its header says that a Learner wrote it."""
    try:
        return _VERSION_KEY in SafetensorsRecorder().load(path).metadata
    except (RecordError, OSError):
        return False


def can_hold(value: Any) -> bool:
    """Whether `value` is made only of what a checkpoint can hold."""
    if isinstance(value, Mapping):
        return all(map(can_hold, value.items()))
    if isinstance(value, list | tuple | set):
        return all(map(can_hold, value))
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biufcV"
    return isinstance(value, Tensor | bool | int | float | str | None)


def _checksum(text: str, arrays: Mapping[str, np.ndarray]) -> str:
    checksum = zlib.crc32(text.encode())
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name}{array.dtype}{array.shape}".encode(), checksum)
        checksum = zlib.crc32(np.ravel(array).view(np.uint8).data, checksum)
    return f"{checksum:08x}"


def _encoded(value: Any, name: str, arrays: dict[str, np.ndarray]) -> Any:
    """`value` for JSON. Its tensors and arrays are added to `arrays`, by their dotted names."""

    def child(key: Any, item: Any) -> Any:
        return _encoded(item, f"{name}.{key}" if name else str(key), arrays)

    if isinstance(value, Mapping):
        tag = "counter" if isinstance(value, collections.Counter) else "dict"
        return {tag: [[child("key", key), child(key, item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | set):
        items = [child(position, item) for position, item in enumerate(value)]
        if isinstance(value, list):
            return items
        return {"tuple" if isinstance(value, tuple) else "set": items}
    if not can_hold(value):
        raise TypeError(
            f"a checkpoint can't hold the {type(value).__name__} at {name!r}; a state_dict() may "
            "have tensors, arrays, numbers, strings, and lists and dicts of them"
        )
    if not isinstance(value, Tensor | np.ndarray | np.generic):
        return value
    while name in arrays:  # as "a.b" and "a" then "b" would be
        name += "_"
    arrays[name] = np.asarray(value)
    if isinstance(value, Tensor):
        return {"gpu_tensor" if value.device.is_accelerator else "tensor": name}
    return {"array" if isinstance(value, np.ndarray) else "scalar": name}


def _decoded(value: Any, arrays: dict[str, np.ndarray], device: str) -> Any:
    if isinstance(value, list):
        return [_decoded(item, arrays, device) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag in _SEQUENCES:
        return _SEQUENCES[tag](_decoded(content, arrays, device))
    if tag in ("dict", "counter"):
        items = dict(_decoded(content, arrays, device))
        return items if tag == "dict" else collections.Counter(items)
    array = arrays.pop(content)
    if tag in ("array", "scalar"):
        return np.array(array) if tag == "array" else array[()]
    return singe.tensor(array, device=device if tag == "gpu_tensor" else "cpu")
