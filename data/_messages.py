"""Messages between a loader and its workers, each passed as an open, nameless file.

However large a message is, its sender doesn't wait for the reader. Nothing is left behind after a
kill, and a container's small /dev/shm sets no limit.
"""

import io
import mmap
import os
import pickle
import socket
import struct
import tempfile
from typing import IO, Any

import numpy as np

import singe
from singe._engine.reading import read
from singe._ops.creation import adopt

# A mapping saves the training loop a copy, but holds a file descriptor while its tensor lives.
_SMALLEST_MAPPED_BYTES = 2**23
_PICKLE_OFFSET = struct.Struct("q")


def send(channel: socket.socket, message: Any) -> None:
    """Send anything that pickles. The file holds large tensors' bytes, and then the pickle."""
    with _nameless_file() as file:
        pickled = io.BytesIO()
        _Pickler(pickled, file).dump(message)
        offset = _PICKLE_OFFSET.pack(file.tell())
        file.write(pickled.getbuffer())
        file.flush()
        socket.send_fds(channel, [offset], [file.fileno()])


def receive(channel: socket.socket) -> Any:
    """Wait for the next message. Raises EOFError once the other end has gone."""
    offset, descriptors, _, _ = socket.recv_fds(channel, _PICKLE_OFFSET.size, 1)
    if not offset:
        raise EOFError
    if not descriptors:
        raise OSError("too many open files: keep fewer large batches, or raise `ulimit -n`")
    with open(descriptors[0], "rb") as file:
        file.seek(*_PICKLE_OFFSET.unpack(offset))
        return _Unpickler(file).load()


def _nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):  # Linux, unless Python was built for an old one
        return open(os.memfd_create("singe-batch"), "w+b")
    return tempfile.TemporaryFile()


class _Pickler(pickle.Pickler):
    def __init__(self, pickled: IO[bytes], file: IO[bytes]) -> None:
        super().__init__(pickled, protocol=5)
        self._file = file

    def persistent_id(self, value: Any) -> Any:
        if type(value) is not singe.Tensor or value.requires_grad or value.device.type != "cpu":
            return None
        if value.numel() * value.dtype.itemsize < _SMALLEST_MAPPED_BYTES:
            return None
        start = self._file.seek(-self._file.tell() % mmap.ALLOCATIONGRANULARITY, os.SEEK_CUR)
        size = self._file.write(read(value).ravel().view(np.uint8).data)
        return start, size, value.dtype, tuple(value.shape)


class _Unpickler(pickle.Unpickler):
    def __init__(self, file: IO[bytes]) -> None:
        super().__init__(file)
        self._descriptor = file.fileno()

    def persistent_load(self, place: Any) -> singe.Tensor:
        start, size, dtype, shape = place
        memory = mmap.mmap(self._descriptor, size, offset=start, access=mmap.ACCESS_COPY)
        return adopt(np.frombuffer(memory, dtype).reshape(shape))
