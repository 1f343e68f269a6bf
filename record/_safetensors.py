"""The safetensors format: the length of a JSON header, the header, then the tensors' bytes.

The library of that name (0.8) is only the tests' oracle. It reads lazily only from a path, can't
give float8 to NumPy, forgets the order of names, lets a repeated name replace the first in silence,
and writes only with every tensor in memory at once.
"""

import json
from collections.abc import Mapping
from typing import IO, Any

import ml_dtypes
import numpy as np

from singe.record._errors import MAX_JSON_BYTES, RecordError
from singe.record._source import Source
from singe.record._stored import (
    Content,
    StoredTensor,
    TensorInfo,
    bytes_of,
    checked_sizes,
    unreadable,
)

_METADATA = "__metadata__"
_DTYPES: dict[str, np.dtype] = {
    "BOOL": np.dtype(np.bool_),
    **{f"U{bits}": np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{f"I{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"F{bits}": np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "C64": np.dtype(np.complex64),
    "BF16": np.dtype(ml_dtypes.bfloat16),
    "F8_E4M3": np.dtype(ml_dtypes.float8_e4m3fn),
    "F8_E4M3FNUZ": np.dtype(ml_dtypes.float8_e4m3fnuz),
    "F8_E5M2": np.dtype(ml_dtypes.float8_e5m2),
    "F8_E5M2FNUZ": np.dtype(ml_dtypes.float8_e5m2fnuz),
    "F8_E8M0": np.dtype(ml_dtypes.float8_e8m0fnu),
}
_CODES = {dtype: code for code, dtype in _DTYPES.items()}


def parse(source: Source) -> Content:
    """Read and check the header."""
    length = int.from_bytes(source.bytes_at(0, 8), "little")
    header = read_json(source, 8, length)
    metadata = header.pop(_METADATA, None) or {}
    start = end = 8 + length
    spans = (checked_sizes(entry["data_offsets"], "offset") for entry in header.values())
    for first, last in sorted(spans):
        if start + first != end:
            raise RecordError("the file is damaged: its tensors overlap or leave gaps")
        end = start + last
    source.require(start, end - start)
    if end != source.size:
        raise RecordError("the file is damaged: there are bytes after its last tensor")
    tensors = {name: _stored(source, start, name, entry) for name, entry in header.items()}
    return Content(tensors, [source], dict(metadata))


def read_json(source: Source, offset: int, length: int) -> dict[str, Any]:
    """Parse a JSON object of a bounded size, whose keys don't repeat."""
    if length > MAX_JSON_BYTES:
        raise RecordError(f"its JSON is past the limit of {MAX_JSON_BYTES:,} bytes")
    return json.loads(source.bytes_at(offset, length), object_pairs_hook=_without_repeats)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    unique = dict(pairs)
    if len(unique) != len(pairs):
        raise RecordError("the file is damaged: its JSON gives a name twice")
    return unique


def _stored(source: Source, start: int, name: str, entry: dict[str, Any]) -> StoredTensor:
    if entry["dtype"] not in _DTYPES:
        return unreadable(f"has the dtype {entry['dtype']!r:.40}, which singe can't read")
    info = TensorInfo(checked_sizes(entry["shape"], "shape"), _DTYPES[entry["dtype"]])
    first, last = entry["data_offsets"]
    if last - first != info.nbytes:
        raise RecordError(f"the file is damaged: the shape of {name!r} doesn't match its bytes")

    def read() -> np.ndarray:
        array = info.empty()
        source.fill(bytes_of(array), start + first)
        return array

    return StoredTensor(info, read)


def write(file: IO[bytes], tensors: Mapping[str, StoredTensor], metadata: dict[str, str]) -> None:
    """Write the tensors, holding one in memory at a time."""
    if _METADATA in tensors:
        raise RecordError(f"safetensors reserves the name {_METADATA!r}; rename that tensor")
    # The header keeps the caller's order. The bytes go widest first, which aligns every tensor.
    widest_first = sorted(tensors, key=lambda name: -tensors[name].info.dtype.itemsize)
    header: dict[str, Any] = dict.fromkeys(tensors)
    end = 0
    for name in widest_first:
        info = tensors[name].info
        if info.dtype not in _CODES:
            raise RecordError(f"safetensors has no {info.dtype}: cast {name!r}, or save a .pt file")
        offsets = [end, end + info.nbytes]
        header[name] = {"dtype": _CODES[info.dtype], "shape": info.shape, "data_offsets": offsets}
        end += info.nbytes
    if metadata:
        header = {_METADATA: metadata, **header}
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_JSON_BYTES:
        raise RecordError(f"the names and metadata are past the limit of {MAX_JSON_BYTES:,} bytes")
    file.write(len(text).to_bytes(8, "little") + text)
    for name in widest_first:
        file.write(bytes_of(tensors[name].read()))
