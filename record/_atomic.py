"""Writes that leave either the old file or the whole new one, even after a power cut."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

File: TypeAlias = str | os.PathLike[str] | IO[bytes]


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
            with suppress(FileNotFoundError):
                shutil.copymode(path, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)
    sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    """Make the renames done in `folder` survive a power cut."""
    if os.name == "posix":  # Windows can't open a folder.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
