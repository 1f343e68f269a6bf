"""Listing the files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path


def is_visible(name: str) -> bool:
    """False for hidden names, and for the folder that macOS adds to a zip."""
    return not name.startswith(".") and name != "__MACOSX"


def files_under(top: str | os.PathLike[str]) -> Iterator[str]:
    """The visible files at any depth, by name. Links are followed, unless they lead back up."""
    for folder, subfolders, files in os.walk(top, onerror=_raise, followlinks=True):
        here = Path(folder).resolve()
        subfolders[:] = [
            name
            for name in sorted(filter(is_visible, subfolders))
            if not here.is_relative_to(Path(folder, name).resolve())
        ]
        yield from (os.path.join(folder, name) for name in sorted(filter(is_visible, files)))


def _raise(error: OSError) -> None:
    raise error  # or a folder that can't be read would pass for an empty one
