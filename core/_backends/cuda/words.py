"""A kernel's arguments are 64-bit words: addresses, sizes, and the bits of other numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Launcher = Callable[[int, int, Sequence[int], Any], None]  # of blocks, threads, words and a stream


def as_word(number: float | np.uint64) -> int:
    """The int64 with the same bits."""
    return int(np.array(number).view(np.int64))
