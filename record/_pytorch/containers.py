"""The three containers that torch.save has used: zip (since 1.6), legacy and tar."""

import io
import struct
import tarfile
import zipfile
from functools import cache
from pathlib import PurePosixPath
from typing import IO, Any

from singe.record._errors import MAX_AXES, MAX_PICKLE_BYTES, RecordError, listing
from singe.record._pytorch import tensors, torchscript
from singe.record._pytorch.blobs import CHUNK_BYTES, Blob, ZipReader
from singe.record._pytorch.dtypes import STORAGE_ELEMENTS
from singe.record._pytorch.unpickler import Unpickler
from singe.record._pytorch.values import Global, as_key
from singe.record._source import CUT_SHORT, Source
from singe.record._stored import StoredTensor, checked_sizes

_LEGACY_MAGIC = 0x1950A86A20F9469CFC6C
_LEGACY_VERSION = 1001
_MAX_PICKLE_GROWTH = 100


def is_checkpoint(head: bytes) -> bool:
    """Whether a file that starts so is in one of the three containers."""
    return head.startswith(b"PK") or _is_tar(head) or _is_legacy(head)


def parse(source: Source, check_crc: bool) -> Any:
    """A checkpoint's nested content."""
    head = source.bytes_at(0, min(source.size, 512))
    if _is_legacy(head):
        return _parse_legacy(source)
    return _parse_tar(source) if _is_tar(head) else _parse_zip(source, check_crc)


def _is_tar(head: bytes) -> bool:
    return head[257:262] == b"ustar" and not head.startswith(b"PK\3\4")


def _is_legacy(head: bytes) -> bool:
    spellings = _LEGACY_MAGIC.to_bytes(10, "little"), str(_LEGACY_MAGIC).encode()
    return any(magic in head[:32] for magic in spellings)


def _parse_zip(source: Source, check_crc: bool) -> Any:
    """A folder with data.pkl, and a file in data/ for each storage."""
    try:
        reader = ZipReader(source, check_crc)
    except zipfile.BadZipFile as error:
        raise RecordError(f"its zip directory is missing or damaged; likely {CUT_SHORT}") from error
    members = {member.filename: member for member in reader.archive.infolist()}
    pickles = [name for name in members if PurePosixPath(name).name == "data.pkl"]
    if len(pickles) != 1:
        raise RecordError(
            f"a PyTorch checkpoint has one data.pkl, but this zip archive has {len(pickles)}; "
            f"it holds {listing(members, 8)}"
        )
    folder = pickles[0].removesuffix("data.pkl")

    def read(name: str) -> bytes:
        if (member := members.get(folder + name)) is None:
            return b""
        most = min(MAX_PICKLE_BYTES, max(CHUNK_BYTES, _MAX_PICKLE_GROWTH * member.compress_size))
        if member.file_size > most:
            raise RecordError(
                f"{name} takes {member.file_size:,} bytes, past the limit of {most:,}"
            )
        data = io.BytesIO(bytes(member.file_size))
        with data.getbuffer() as buffer:
            reader.blob(member).fill(buffer, 0)
        return data.getvalue()

    @cache
    def blob(key: str) -> Blob:
        if f"{folder}data/{key}" not in members:
            raise RecordError(f"the file is damaged: its storage data/{key:.40} is missing")
        found = reader.blob(members[f"{folder}data/{key}"])
        found.big_endian = big_endian
        return found

    def resolve(persistent_id: tuple[Any, ...]) -> StoredTensor:
        _, kind, key, location, _ = persistent_id
        return tensors.storage(blob(str(as_key(key))), kind, location)

    big_endian = read("byteorder") == b"big"
    pickled = read("data.pkl")
    unpickler = Unpickler(io.BytesIO(pickled), len(pickled), resolve)
    root = unpickler.load()
    torchscript.sort_attributes(unpickler.stand_ins, lambda name: read(name).decode())
    return root


def _parse_legacy(source: Source) -> Any:
    """Three pickles of header, the content's, a list of storages, then each storage's bytes."""
    blobs: dict[Any, tuple[Blob, Global]] = {}

    def resolve(persistent_id: tuple[Any, ...]) -> Any:
        if persistent_id[0] == "module":  # A class, with its source code.
            return persistent_id[1]
        _, kind, key, location, count, *part = persistent_id
        size = checked_sizes([count], "size")[0] * _element_size(kind)
        blob, _ = blobs.setdefault(as_key(key), (Blob(source, -1, size), kind))
        whole = tensors.storage(blob, kind, location)
        if not part or part[0] is None:
            return whole
        _, offset, length = part[0]
        return tensors.strided(whole, offset, [length], [1])

    stream = _stream(source)
    unpickler = Unpickler(stream, source.size, resolve)
    if (unpickler.load(), unpickler.load()) != (_LEGACY_MAGIC, _LEGACY_VERSION):
        raise RecordError("the file is damaged: its header is not PyTorch's")
    unpickler.load()  # Facts about the machine that saved it. The bytes are little-endian anyway.
    root = unpickler.load()
    for key in unpickler.load():
        blob, kind = blobs.pop(as_key(key))
        found = _skip_storage(source, stream, kind)
        if found.size != blob.size:
            raise RecordError("the file is damaged: a storage is not the size that its tensors say")
        blob.offset = found.offset
    if blobs:
        raise RecordError("the file is damaged: a storage is missing")
    return root


def _parse_tar(source: Source) -> Any:
    """The members "storages", "tensors" and "pickle", which refer to each other by number."""
    with tarfile.open(fileobj=source, mode="r:") as archive:
        starts = {member.name: member.offset_data for member in archive}
    if not starts.keys() >= {"storages", "tensors", "pickle"}:
        raise RecordError(
            f"this tar archive is cut short, or is no checkpoint and must be unpacked first; it "
            f"holds {listing(starts, 8)}"
        )
    objects: dict[int, StoredTensor] = {}

    def resolve(persistent_id: Any) -> Any:
        is_class = isinstance(persistent_id, tuple)  # With its source code.
        return persistent_id[0] if is_class else objects[int(persistent_id)]

    stream = _stream(source)
    unpickler = Unpickler(stream, source.size, resolve)

    stream.seek(starts["storages"])
    for _ in range(unpickler.load()):
        key, location, kind = unpickler.load()
        objects[int(key)] = tensors.storage(_skip_storage(source, stream, kind), kind, location)
    for key, whole, offset, length in unpickler.load():
        objects[int(key)] = tensors.strided(objects[int(whole)], offset, [length], [1])

    stream.seek(starts["tensors"])
    for _ in range(unpickler.load()):
        key, storage_key, _ = unpickler.load()
        (axes,) = struct.unpack("<i4x", stream.read(8))
        if not 0 <= axes <= MAX_AXES:
            raise RecordError(f"a tensor has {axes} axes, past the limit of {MAX_AXES}")
        *sizes, offset = struct.unpack(f"<{2 * axes + 1}q", stream.read(16 * axes + 8))
        shape, strides = (sizes[:axes], sizes[axes:]) if axes else ([0], [1])  # No axes was empty.
        objects[int(key)] = tensors.strided(objects[int(storage_key)], offset, shape, strides)

    stream.seek(starts["pickle"])
    return unpickler.load()


class _Borrowed(io.BufferedReader):
    """Buffers a source that outlives it."""

    def close(self) -> None:
        pass


def _stream(source: Source) -> IO[bytes]:
    source.seek(0)
    return _Borrowed(source)


def _skip_storage(source: Source, stream: IO[bytes], kind: Global) -> Blob:
    """Note where the next storage lies: after its count of elements."""
    start = stream.tell()
    size = int.from_bytes(source.bytes_at(start, 8), "little") * _element_size(kind)
    source.require(start + 8, size)
    stream.seek(start + 8 + size)
    return Blob(source, start + 8, size)


def _element_size(kind: Global) -> int:
    return STORAGE_ELEMENTS[kind.last].itemsize if kind.last in STORAGE_ELEMENTS else 1
