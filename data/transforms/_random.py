"""What random transforms draw, all from singe's global generator."""

from collections.abc import Sequence
from typing import Any

import singe


def uniform(low: float, high: float) -> float:
    """A number from [low, high)."""
    return low + (high - low) * float(singe.rand(()).item())


def random_below(count: int) -> int:
    """An integer from [0, count)."""
    return int(singe.randint(0, count, ()).item())


def shuffled(items: Sequence[Any]) -> list[Any]:
    """`items` in random order."""
    return sorted(items, key=lambda _: uniform(0, 1))


class Sometimes:
    """A transform that acts with probability `p`."""

    p: float

    def __post_init__(self) -> None:
        if not 0 <= self.p <= 1:
            raise ValueError(f"p must be between 0 and 1, but got {self.p}")

    def __call__(self, img: Any) -> Any:
        return self._apply(img) if uniform(0, 1) < self.p else img

    def _apply(self, img: Any) -> Any:
        raise NotImplementedError
