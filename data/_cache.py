"""Where derived data is kept, and how it gets there whole."""

import hashlib
import os
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


def cache_path(cache_dir: str | os.PathLike[str] | None, kind: str, *key: Any) -> Path:
    """A place for what is derived from `key`, inside the cache of the `datasets` library."""
    import datasets

    root = Path(cache_dir or datasets.config.HF_DATASETS_CACHE).expanduser().absolute()
    return root / "singe" / kind / hashlib.sha256(repr(key).encode()).hexdigest()[:32]


def file_stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """A part of a key that changes when one of the files does."""
    stats = {str(file.absolute()): file.stat() for file in files}
    return sorted((name, stat.st_size, stat.st_mtime_ns) for name, stat in stats.items())


@contextmanager
def scratch_beside(target: Path) -> Iterator[Path]:
    """A temporary folder from which a finished file or folder can be renamed to `target`."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix="partial-") as scratch:
        yield Path(scratch)


def publish(draft: Path, target: Path) -> None:
    """Rename `draft` to `target`, unless another process has built that folder meanwhile."""
    try:
        draft.replace(target)
    except OSError:
        if not target.is_dir():
            raise


@contextmanager
def building(target: Path) -> Iterator[Path]:
    """Give a path at which to make a file or folder; it becomes `target` only if all goes well."""
    with scratch_beside(target) as scratch:
        yield scratch / target.name
        publish(scratch / target.name, target)
