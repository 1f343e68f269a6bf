"""Compiled code and tuning choices, kept on disk. Processes may share it, and it may be damaged."""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

_DIGEST_BYTES = 32
_UNUSABLE = (OSError, RuntimeError)  # the second is from Path.home(), for a user who has none


def folder() -> Path:
    if chosen := os.environ.get("SINGE_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "singe")


def path_of(kind: str, key: str) -> Path:
    return folder() / kind / hashlib.sha256(key.encode()).hexdigest()[:32]


def read(kind: str, key: str) -> bytes | None:
    """What `write` stored, unless it is missing or fails the checksum at its end."""
    try:
        stored = path_of(kind, key).read_bytes()
    except _UNUSABLE:
        return None
    content, digest = stored[:-_DIGEST_BYTES], stored[-_DIGEST_BYTES:]
    return content if hashlib.sha256(content).digest() == digest else None


def write(kind: str, key: str, content: bytes) -> None:
    """Store `content` atomically. A cache that can't be written only costs time."""
    with contextlib.suppress(*_UNUSABLE):
        path = path_of(kind, key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
            written = Path(scratch, path.name)
            written.write_bytes(content + hashlib.sha256(content).digest())
            written.replace(path)


def cached(kind: str, key: str, make: Callable[[], bytes]) -> bytes:
    content = read(kind, key)
    if content is None:
        write(kind, key, content := make())
    return content
