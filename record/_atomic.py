"""Writes that leave either the old file or the whole new one, even after a power cut."""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[bytes]

# How network and FUSE file systems say that they don't do something. A failing disk says EIO.
_REFUSALS = (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP, errno.EBADF, errno.EPERM, errno.EACCES)


@contextmanager
def atomic_write(target: File) -> Iterator[IO[bytes]]:
    """Open a binary file that replaces `target`, synced, once the block ends without an error.

    Missing folders are made, a symbolic link is followed and permissions are kept. Whoever has
    the old file open goes on reading the old content. An open file, a pipe or a device can't be
    replaced, and is written directly.
    """
    if not isinstance(target, str | os.PathLike):
        yield target
        target.flush()
    elif os.path.exists(target) and not os.path.isfile(target):
        with open(target, "wb") as file:
            yield file
    else:
        yield from _replace(Path(os.path.realpath(target)))


def _replace(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:50]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(temporary, "xb") as file:
            with suppress(FileNotFoundError), _where_supported():
                shutil.copymode(path, temporary)
            yield file
            sync(file)
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def unfinished_writes(folder: Path, pattern: str) -> list[Path]:
    """What killed processes left in `folder` of files whose names match a regular expression."""
    temporary = re.compile(rf"\.(?:{pattern})\.[0-9a-f]{{8}}\.tmp")
    return [path for path in folder.glob(".*.tmp") if temporary.fullmatch(path.name)]


def sync(file: IO[bytes]) -> None:
    """Put what was written on the disk, where the system can. A full disk shows by now."""
    file.flush()
    with _where_supported():
        os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """Make the renames done in `folder` survive a power cut, where the system can."""
    with _where_supported():  # Windows can't even open a folder
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def _where_supported() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _REFUSALS:
            raise
