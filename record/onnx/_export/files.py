"""Writes a model and its initializers: in one file, or with the large ones in a second."""

from __future__ import annotations

import os
from pathlib import Path
from typing import IO

import numpy as np
import onnx
from onnx import numpy_helper

from singe._engine.reading import read_value
from singe._engine.value import Value
from singe.record._atomic import File, atomic_write, sync
from singe.record.onnx._export.model import Initializers, header

MOST_IN_ONE_FILE = 2**31 - 2**20  # protobuf's limit, less room for names and shapes
_LEAST_EXTERNAL = 1024  # bytes; smaller tensors may be shapes, which a runtime needs inside
_ALIGNMENT = 1 << 16  # of a large tensor, so that a runtime can map it on any system


def write(
    model: onnx.ModelProto, initializers: Initializers, target: File, external_data: bool | None
) -> None:
    """With `external_data` None, there is a second file only if one can't hold it all."""
    size = model.ByteSize() + sum(map(_byte_count, initializers.values()))
    if not external_data and size <= MOST_IN_ONE_FILE:
        for name, contents in initializers.items():
            model.graph.initializer.append(numpy_helper.from_array(_array(contents), name))
        with atomic_write(target) as file:
            file.write(model.SerializeToString())
        return
    if external_data is False:
        raise ValueError(f"one ONNX file holds 2 GB, not {size:,} bytes; allow external_data")
    if not isinstance(target, str | os.PathLike):
        raise ValueError("external data, as a model over 2 GB has, needs a path, not an open file")
    path = Path(target)
    beside = path.with_name(f"{path.name}.data")
    with atomic_write(path) as file, atomic_write(beside) as data:
        for name, contents in initializers.items():
            model.graph.initializer.append(_stored(name, _array(contents), data, beside.name))
        file.write(model.SerializeToString())
        sync(file)  # any failure must come before the data replaces the old


def _stored(name: str, array: np.ndarray, data: IO[bytes], location: str) -> onnx.TensorProto:
    if array.nbytes < _LEAST_EXTERNAL:
        return numpy_helper.from_array(array, name)
    if array.nbytes >= 16 * _ALIGNMENT:
        data.write(bytes(-data.tell() % _ALIGNMENT))
    tensor, offset = header(name, array), data.tell()
    if array.dtype.name == "int4":  # which is packed
        length = data.write(numpy_helper.from_array(array).raw_data)
    else:
        length = data.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    tensor.data_location = onnx.TensorProto.EXTERNAL
    for key, value in {"location": location, "offset": offset, "length": length}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


def _array(contents: Value | np.ndarray) -> np.ndarray:
    return np.asarray(read_value(contents)) if isinstance(contents, Value) else contents


def _byte_count(contents: Value | np.ndarray) -> int:
    return contents.spec.nbytes if isinstance(contents, Value) else contents.nbytes
