"""An open file that a Record reads from for as long as it lives."""

import io
import os
import threading
from contextlib import ExitStack
from typing import IO, Any

from singe.record._atomic import File
from singe.record._errors import RecordError

CUT_SHORT = "the file is cut short, as by an unfinished download or save; fetch it again"


def name_of(file: File) -> str:
    """What messages call a path or an open file."""
    if isinstance(file, str | os.PathLike):
        return os.fspath(file)
    if not hasattr(file, "read"):
        raise TypeError(f"expected a path or an open binary file, got {type(file).__name__}")
    return str(getattr(file, "name", "the open file"))


class Source(io.RawIOBase):
    """Reads at any offset, safely from threads and forked workers.

    The descriptor stays open, so an atomic save over the path doesn't disturb it. A memory map
    would crash the process if another program truncated the file; this raises instead.
    """

    def __init__(self, file: File) -> None:
        self._to_close = ExitStack()
        self.name = name_of(file)
        self._lock = threading.Lock()
        self._position = 0
        self._owned = isinstance(file, str | os.PathLike)
        if isinstance(file, str | os.PathLike):
            if os.path.isdir(file):
                raise RecordError("this is a folder; name the checkpoint or *.index.json in it")
            self._file: IO[bytes] = self.close_with(io.FileIO(file))
        elif isinstance(file, io.TextIOBase):
            raise RecordError('the file is open as text; open it with "rb"')
        else:
            self._file = file
        if not self._file.seekable():
            raise RecordError("it can't seek; read it into an io.BytesIO first")
        self._start = self._file.tell()
        self.size = self._file.seek(0, os.SEEK_END) - self._start
        self._opened_as = self._version()

    def fill(self, buffer: Any, offset: int) -> None:
        """Fill a writable buffer of bytes from `offset`."""
        rest = memoryview(buffer)
        self.require(offset, len(rest))
        if self.closed or self._file.closed:
            raise RecordError("the file was closed before this was read")
        while rest and (count := self._read_some(rest, self._start + offset)):
            rest, offset = rest[count:], offset + count
        if rest or self._version() != self._opened_as:
            raise RecordError("the file was rewritten after it was opened; load it again")

    def bytes_at(self, offset: int, count: int) -> bytes:
        """Exactly `count` bytes from `offset`."""
        self.require(offset, count)
        buffer = bytearray(count)
        self.fill(buffer, offset)
        return bytes(buffer)

    def require(self, offset: int, count: int) -> None:
        """Raise unless the file holds `count` bytes at `offset`."""
        if offset < 0 or count < 0 or offset + count > self.size:
            raise RecordError(CUT_SHORT)

    def close_with(self, file: IO[bytes]) -> IO[bytes]:
        """Have `file` closed when this source is."""
        return self._to_close.enter_context(file)

    def _read_some(self, buffer: memoryview, offset: int) -> int:
        buffer = buffer[: 1 << 30]
        if self._owned and hasattr(os, "preadv"):  # Forked workers share a seek position.
            return os.preadv(self._file.fileno(), [buffer], offset)
        with self._lock:
            self._file.seek(offset)
            chunk = self._file.read(min(len(buffer), 1 << 24))
        buffer[: len(chunk)] = chunk
        return len(chunk)

    def _version(self) -> tuple[int, int] | None:
        if not self._owned:
            return None
        status = os.fstat(self._file.fileno())
        return status.st_size, status.st_mtime_ns

    # The file interface, for zipfile, tarfile and buffering.

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self.size)[whence] + offset)
        return self._position

    def read(self, size: int = -1) -> bytes:
        left = max(0, self.size - self._position)
        return super().read(left if size < 0 else min(size, left)) or b""

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self.size - self._position)]
        if wanted:
            self.fill(wanted, self._position)
        self._position += len(wanted)
        return len(wanted)

    def close(self) -> None:
        self._to_close.close()
        super().close()
