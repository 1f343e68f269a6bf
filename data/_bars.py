"""Progress bars that redraw one line and then vanish, in a terminal or a notebook."""

import sys
from typing import Any

# A kernel reports the width of its server's terminal, which would cut the line short. Nor can a
# notebook move the cursor up, so a bar within another takes the same line.
_IN_NOTEBOOK = {"bar_format": "{l_bar}{bar:20}{r_bar}", "ncols": 1000, "position": 0}


def can_show_bars() -> bool:
    """False where the output goes to a log."""
    return _is_notebook() or sys.stderr.isatty()


def progress_bar(**options: Any) -> Any:
    """A `tqdm` with these options, which is disabled in a log.

    It is text in a notebook too, since tqdm's widget needs ipywidgets and stays there, red, unless
    its last update is the total. It goes to standard output there, which is not shown as an error.
    """
    from tqdm import tqdm

    place = {"file": sys.stdout, **_IN_NOTEBOOK} if _is_notebook() else {"dynamic_ncols": True}
    return tqdm(**{"leave": False, "disable": not can_show_bars(), **place, **options})


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules
