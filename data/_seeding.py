"""The global generators' state, and seeds by a batch's place, so any process loads it alike."""

import hashlib
import random
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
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


def random_state() -> dict[str, Any]:
    """The state of singe's, NumPy's and Python's global generators."""
    return {
        "singe": singe.get_rng_state(),
        "numpy": np.random.get_state(legacy=False),
        "python": random.getstate(),
    }


def set_random_state(state: Mapping[str, Any]) -> None:
    singe.set_rng_state(state["singe"])
    numpy_state, inner = state["numpy"], state["numpy"]["state"]
    if "key" in inner:  # NumPy reads its words one by one, three times faster from a list
        numpy_state = {**numpy_state, "state": {**inner, "key": inner["key"].tolist()}}
    np.random.set_state(numpy_state)
    random.setstate(state["python"])


@contextmanager
def random_state_kept(seed: int | None = None) -> Iterator[None]:
    """Whatever the block draws, from `seed` if given, leaves the global generators as they were."""
    state = random_state()
    if seed is not None:
        seed_everything(seed)
    try:
        yield
    finally:
        set_random_state(state)


def seeded(*place: int | str) -> AbstractContextManager[None]:
    """Seed the global generators from `place`, then put them back."""
    return random_state_kept(derive_seed(*place))
