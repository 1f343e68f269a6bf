"""Writing a command's output without losing a file that is there."""

import argparse
import filecmp
import tempfile
from collections.abc import Callable
from pathlib import Path


def add_overwrite(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--overwrite", action="store_true", help="replace an existing file that differs"
    )


def write_output(target: Path, save: Callable[[Path], None], overwrite: bool) -> None:
    """Call `save` with `target`. Without `overwrite`, a file that is there has to be the same."""
    if overwrite or not target.is_file() or not target.stat().st_size:
        save(target)
        return
    with tempfile.TemporaryDirectory(prefix=".singe-", dir=target.parent) as folder:
        save(new := Path(folder, target.name))
        if not filecmp.cmp(new, target, shallow=False):
            raise FileExistsError(
                f"{target} exists and differs, so it was kept; pass --overwrite to replace it"
            )
