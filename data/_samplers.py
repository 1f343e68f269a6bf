"""Samplers: the order in which a dataset's indices are visited."""

import itertools
from collections.abc import Iterable, Iterator, Sized
from typing import Any, Generic, TypeVar

import numpy as np

import singe
from singe._ranks import world
from singe.data._checks import whole_number
from singe.data._seeding import derive_seed, draw_seed, start_epoch

Index = TypeVar("Index", covariant=True)


class Sampler(Generic[Index]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __iter__(self) -> Iterator[Index]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")


class SequentialSampler(Sampler[int]):
    """Every index, in order.

    Args:
        data_source: Anything with a length.
    """

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __len__(self) -> int:
        return len(self.data_source)

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self)))


class _RandomOrder(Sampler[int]):
    """A sampler whose order is a function of a seed and the epoch, so that a run can resume.

    A generator is asked for that seed once, and again if it is replaced or seeded anew. Without
    one, each pass asks the global generator, which a loader has seeded.
    """

    def __init__(self, generator: singe.Generator | None) -> None:
        self.generator = self._asked = generator
        self._seed = None if generator is None else draw_seed(generator)
        self._epoch = self._passes = 0  # as last set, and the passes since then

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's order. A DataLoader calls this."""
        self._epoch, self._passes = epoch, 0

    def __iter__(self) -> Iterator[int]:
        generator = self.generator
        if generator is not None and (generator is not self._asked or not generator._draws):
            self._asked, self._seed, self._passes = generator, draw_seed(generator), 0
        seed: Any = draw_seed() if generator is None else [self._seed, self._epoch + self._passes]
        self._passes += 1
        return iter(self._draw(np.random.default_rng(seed)).tolist())

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        raise NotImplementedError


class RandomSampler(_RandomOrder):
    """Indices in a random order.

    Args:
        data_source: Anything with a length.
        replacement: Whether an index may come again before all others have come.
        num_samples: How many indices a pass gives; by default that length.
        generator: Gives the seed; by default singe's global one does.
    """

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: singe.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        if not len(data_source):
            raise ValueError("can't shuffle an empty dataset")
        self.data_source = data_source
        self.replacement = replacement
        self._num_samples = (
            None if num_samples is None else whole_number("num_samples", num_samples, 1)
        )

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return self._num_samples or len(self.data_source)

    def __len__(self) -> int:
        return self.num_samples

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        size = len(self.data_source)
        if self.replacement:
            return rng.integers(size, size=len(self))
        rounds = [rng.permutation(size) for _ in range(0, len(self), size)]
        return np.concatenate(rounds)[: len(self)]


class SubsetRandomSampler(_RandomOrder):
    """Some indices, in a random order.

    Args:
        indices: Those that each pass gives.
        generator: Gives the seed; by default singe's global one does.
    """

    def __init__(self, indices: Any, generator: singe.Generator | None = None) -> None:
        super().__init__(generator)
        self.indices = indices

    def __len__(self) -> int:
        return len(self.indices)

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        return rng.permutation(np.asarray(self.indices))


class WeightedRandomSampler(_RandomOrder):
    """Random indices: i is drawn with the chance weights[i] / sum(weights).

    Args:
        weights: One for each sample, not for each class.
        num_samples: How many indices a pass gives.
        replacement: Whether an index may come more than once.
        generator: Gives the seed; by default singe's global one does.
    """

    def __init__(
        self,
        weights: Any,
        num_samples: int,
        replacement: bool = True,
        generator: singe.Generator | None = None,
    ) -> None:
        super().__init__(generator)
        self.weights = np.array(weights, dtype=np.float64)
        self.num_samples = whole_number("num_samples", num_samples, 1)
        self.replacement = replacement
        if self.weights.ndim != 1:
            raise ValueError(f"weights must have one axis, but have shape {self.weights.shape}")
        if not (0 < self.weights.sum() < np.inf and self.weights.min() >= 0):
            raise ValueError("weights must be finite and not negative, and not all zero")
        available = np.count_nonzero(self.weights)
        if not replacement and available < num_samples:
            raise ValueError(
                f"can't draw {num_samples} samples without replacement "
                f"when only {available} have a weight above zero"
            )

    def __len__(self) -> int:
        return self.num_samples

    def _draw(self, rng: np.random.Generator) -> np.ndarray:
        chances = np.asarray(self.weights, dtype=np.float64)
        return rng.choice(len(chances), len(self), self.replacement, chances / chances.sum())


class DistributedSampler(Sampler[int]):
    """One of `num_replicas` equal shares of a dataset's indices, for a loop of your own.

    A Learner needs none: it divides each batch among the ranks itself.

    Args:
        dataset: Anything with a length.
        num_replicas: The number of shares; by default, of the ranks that `mpiexec` started.
        rank: This process's share.
        shuffle: Whether each epoch has a random order of its own.
        seed: With the epoch, it chooses the order, so it must be the same on every rank.
        drop_last: Whether the shares are made equal by dropping indices, or by repeating some.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        shares = world().size if num_replicas is None else num_replicas
        self.num_replicas = whole_number("num_replicas", shares, 1)
        self.rank = whole_number("rank", world().rank if rank is None else rank, 0)
        if self.rank >= shares:
            raise ValueError(f"rank must be below num_replicas, {shares}, but got {self.rank}")
        self.dataset, self.shuffle, self.seed, self.drop_last = dataset, shuffle, seed, drop_last
        self.num_samples = len(dataset) // shares if drop_last else -(-len(dataset) // shares)
        self.total_size = self.num_samples * shares
        self.epoch = 0

    def set_epoch(self, epoch: int) -> None:
        """Choose the next pass's order. A DataLoader calls this."""
        self.epoch = epoch

    def __len__(self) -> int:
        return self.num_samples

    def __iter__(self) -> Iterator[int]:
        indices = np.arange(len(self.dataset))
        if self.shuffle:
            np.random.default_rng(derive_seed(self.seed, self.epoch)).shuffle(indices)
        return iter(np.resize(indices, self.total_size)[self.rank :: self.num_replicas].tolist())


class BatchSampler(Sampler[list[Any]]):
    """Another sampler's indices, in lists.

    Args:
        sampler: Any iterable of indices.
        batch_size: The length of a list.
        drop_last: Whether to leave out a last list that is short.
    """

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool) -> None:
        self.sampler = sampler
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.drop_last = drop_last

    def set_epoch(self, epoch: int) -> None:
        """Pass the epoch on to the sampler."""
        start_epoch(getattr(self, "sampler", None), epoch)  # a subclass may have none

    def __len__(self) -> int:
        samples = len(self.sampler)  # type: ignore[arg-type]
        return samples // self.batch_size if self.drop_last else -(-samples // self.batch_size)

    def __iter__(self) -> Iterator[list[Any]]:
        indices = iter(self.sampler)
        while batch := list(itertools.islice(indices, self.batch_size)):
            if len(batch) == self.batch_size or not self.drop_last:
                yield batch
