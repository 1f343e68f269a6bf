"""Listing the files in a folder."""

import os
from collections.abc import Iterator
from pathlib import Path


def is_visible(name: str) -> bool:
    """False for hidden names, and for the folder that macOS adds to a zip."""
    return not name.startswith(".") and name != "__MACOSX"


def files_under(top: str | os.PathLike[str], within: tuple[Path, ...] = ()) -> Iterator[str]:
    """The visible files at any depth, by name.

    Links are followed, unless they lead to a folder that the walk is `within`, or above one.
    """
    here = Path(top).resolve()
    if any(folder.is_relative_to(here) for folder in within):
        return
    with os.scandir(top) as entries:
        visible = sorted((each.path, each.is_dir()) for each in entries if is_visible(each.name))
    yield from (path for path, is_folder in visible if not is_folder)
    for path, is_folder in visible:
        if is_folder:
            yield from files_under(path, (*within, here))
