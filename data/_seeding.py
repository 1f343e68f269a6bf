"""Seeds that depend only on where in a run a batch is, so that any process loads it alike."""

import hashlib
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

import singe


def draw_seed(generator: singe.Generator | None = None) -> int:
    """Take a seed from `generator`, or from singe's global one."""
    return int(singe.randint(0, 2**31 - 1, (), generator=generator).item())


def derive_seed(*place: int | str) -> int:
    """Hash a place such as (seed, epoch, batch) to 63 bits."""
    digest = hashlib.blake2b(repr(place).encode(), digest_size=8).digest()
    return int.from_bytes(digest, "little") >> 1


def start_epoch(source: Any, epoch: int) -> None:
    """Tell a sampler or a stream which epoch begins, if it wants to know."""
    if hasattr(source, "set_epoch"):
        source.set_epoch(epoch)


def seed_everything(seed: int) -> None:
    """Seed singe's, NumPy's and Python's global generators."""
    singe.default_generator.manual_seed(seed)
    np.random.seed(seed % 2**32)
    random.seed(seed)


@contextmanager
def seeded(*place: int | str) -> Iterator[None]:
    """Seed the global generators from `place`, then put them back."""
    singe_state = singe.default_generator.get_state()
    algorithm, words, *numpy_rest = np.random.get_state()
    python_state = random.getstate()
    seed_everything(derive_seed(*place))
    try:
        yield
    finally:
        singe.default_generator.set_state(singe_state)
        # NumPy reads the words one by one, three times faster from a list than from an array.
        np.random.set_state((algorithm, words.tolist(), *numpy_rest))  # type: ignore
        random.setstate(python_state)
