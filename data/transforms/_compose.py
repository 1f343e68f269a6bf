"""Random draws, and the transforms that combine others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import singe

Transform = Callable[[Any], Any]


def uniform(low: float, high: float) -> float:
    """A number from [low, high), by singe's global generator."""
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


@dataclass
class Compose:
    """Apply `transforms` one after another."""

    transforms: Sequence[Transform]

    def __call__(self, img: Any) -> Any:
        for transform in self.transforms:
            img = transform(img)
        return img


@dataclass
class Lambda:
    """Apply a function."""

    lambd: Transform

    def __call__(self, img: Any) -> Any:
        return self.lambd(img)


@dataclass
class RandomApply(Sometimes):
    """Apply all of `transforms` with probability `p`, or else none."""

    transforms: Sequence[Transform]
    p: float = 0.5

    def _apply(self, img: Any) -> Any:
        return Compose(self.transforms)(img)


@dataclass
class RandomChoice:
    """Apply one of `transforms`, chosen evenly or by the weights `p`."""

    transforms: Sequence[Transform]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        if self.p is not None and (
            len(self.p) != len(self.transforms) or min(self.p) < 0 or not sum(self.p)
        ):
            raise ValueError(f"p must give each transform a weight of 0 or more, but is {self.p}")

    def __call__(self, img: Any) -> Any:
        bounds = np.cumsum([1] * len(self.transforms) if self.p is None else self.p)
        return self.transforms[int(bounds.searchsorted(uniform(0, bounds[-1]), "right"))](img)


@dataclass
class RandomOrder:
    """Apply all of `transforms`, in random order."""

    transforms: Sequence[Transform]

    def __call__(self, img: Any) -> Any:
        return Compose(shuffled(self.transforms))(img)
