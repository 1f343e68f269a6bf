"""The raw bytes of one storage, wherever the container keeps them."""

import os
import shutil
import struct
import tempfile
import threading
import zipfile
import zlib
from functools import cached_property
from typing import IO

from singe.record._errors import MAX_GROWTH, RecordError
from singe.record._source import Source

CHUNK_BYTES = 16 << 20
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_BAD_CRC = (
    "the file is damaged: its bytes don't match their checksum. Fetch it again, or read it as it "
    "is with PyTorchRecorder(check_crc=False)"
)


class Blob:
    """A run of bytes in a file."""

    big_endian = False

    def __init__(self, source: Source, offset: int, size: int) -> None:
        self.source = source
        self.offset = offset
        self.size = size

    def fill(self, buffer: memoryview, start: int) -> None:
        """Fill `buffer` with the blob's bytes from `start` on."""
        self.source.fill(buffer, self.offset + start)


class ZipReader:
    """A zip archive whose members are blobs."""

    def __init__(self, source: Source, check_crc: bool) -> None:
        self.source = source
        self.archive = zipfile.ZipFile(source)
        self._check_crc = check_crc
        self._inflated_at: dict[zipfile.ZipInfo, int] = {}
        self._lock = threading.Lock()

    def blob(self, member: zipfile.ZipInfo) -> Blob:
        """Check the sizes that the archive claims for a member."""
        self.source.require(member.header_offset, member.compress_size)
        if member.flag_bits & 1:
            raise RecordError("the zip archive is encrypted; unpack it first")
        if member.compress_type == zipfile.ZIP_STORED and member.file_size == member.compress_size:
            # With checksums switched off, PyTorch writes zero.
            return _StoredMember(self.source, member, self._check_crc and member.CRC != 0)
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise RecordError("the zip archive is neither stored nor deflated; zip it again")
        if member.file_size > MAX_GROWTH * member.compress_size:
            raise RecordError(f"{member.filename!r} claims to grow past the limit of {MAX_GROWTH}x")
        return _DeflatedMember(self, member)

    def fill_inflated(self, member: zipfile.ZipInfo, buffer: memoryview, start: int) -> None:
        """Read part of a deflated member. It can't seek, so it inflates once, to a scratch file."""
        with self._lock:
            if member not in self._inflated_at:
                offset = self._scratch.seek(0, os.SEEK_END)
                with self.archive.open(member) as stream:
                    shutil.copyfileobj(stream, self._scratch)
                if self._scratch.tell() - offset != member.file_size:
                    raise RecordError(f"the file is damaged: {member.filename!r} ends early")
                self._inflated_at[member] = offset
            self._scratch.seek(self._inflated_at[member] + start)
            self._scratch.readinto(buffer)  # type: ignore[attr-defined]

    @cached_property
    def _scratch(self) -> IO[bytes]:
        return self.source.close_with(tempfile.TemporaryFile())


class _StoredMember(Blob):
    def __init__(self, source: Source, member: zipfile.ZipInfo, check_crc: bool) -> None:
        header = source.bytes_at(member.header_offset, _LOCAL_HEADER.size)
        signature, name_length, extra_length = _LOCAL_HEADER.unpack(header)
        if signature != b"PK\3\4":
            raise RecordError(f"the file is damaged: {member.filename!r} is not where it should be")
        offset = member.header_offset + len(header) + name_length + extra_length
        super().__init__(source, offset, member.file_size)
        self._unchecked_crc = member.CRC if check_crc else None

    def fill(self, buffer: memoryview, start: int) -> None:
        super().fill(buffer, start)
        if self._unchecked_crc is not None:
            crc = zlib.crc32(buffer) if len(buffer) == self.size else self._crc_in_chunks()
            if crc != self._unchecked_crc:
                raise RecordError(_BAD_CRC)
            self._unchecked_crc = None

    def _crc_in_chunks(self) -> int:
        crc = 0
        buffer = memoryview(bytearray(min(self.size, CHUNK_BYTES)))
        for start in range(0, self.size, CHUNK_BYTES):
            chunk = buffer[: self.size - start]
            super().fill(chunk, start)
            crc = zlib.crc32(chunk, crc)
        return crc


class _DeflatedMember(Blob):
    def __init__(self, reader: ZipReader, member: zipfile.ZipInfo) -> None:
        super().__init__(reader.source, member.header_offset, member.file_size)
        self._reader = reader
        self._member = member

    def fill(self, buffer: memoryview, start: int) -> None:
        if len(buffer) < self.size:
            self._reader.fill_inflated(self._member, buffer, start)
            return
        with self._reader.archive.open(self._member) as stream:
            for done in range(0, self.size, CHUNK_BYTES):
                buffer[done : done + CHUNK_BYTES] = stream.read(CHUNK_BYTES)
