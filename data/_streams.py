"""Datasets that are read by iterating."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from singe.data._checks import whole_number
from singe.data._dataset import Dataset, Sample
from singe.data._seeding import draw_seed, start_epoch


class IterableDataset(Dataset[Sample]):
    """A stream of samples. A subclass defines `__iter__`."""

    def __iter__(self) -> Iterator[Sample]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__")

    def __add__(self, other: Any) -> "ChainDataset":
        return ChainDataset([self, other])

    def map(self, function: Callable[[Any], Any]) -> "MappedStream":
        """A stream of `function(sample)`. A loader's workers share the work of `function`."""
        return MappedStream(self, function)

    def shuffle(self, buffer_size: int = 1000) -> "IterableDataset[Any]":
        """A stream mixed through a buffer of `buffer_size` samples, anew on each pass."""
        return ShuffledStream(self, buffer_size)


class ChainDataset(IterableDataset[Any]):
    """Several streams, one after another.

    Args:
        datasets: Iterables of samples.
    """

    def __init__(self, datasets: Iterable[Iterable[Any]]) -> None:
        self.datasets = list(datasets)

    def __iter__(self) -> Iterator[Any]:
        return itertools.chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(len(dataset) for dataset in self.datasets)  # type: ignore[arg-type, misc]

    def set_epoch(self, epoch: int) -> None:
        """Pass the epoch on to the streams."""
        for dataset in self.datasets:
            start_epoch(dataset, epoch)


class _DerivedStream(IterableDataset[Any]):
    """A stream with one sample for each of its source's."""

    source: Any

    def __len__(self) -> int:
        return len(self.source)

    def __bool__(self) -> bool:
        return True  # without this, `if stream:` would ask for a length that it may not have

    def set_epoch(self, epoch: int) -> None:
        """Pass the epoch on to the source."""
        start_epoch(self.source, epoch)


class MappedStream(_DerivedStream):
    """A stream and a function kept apart, so that one process can read and many can compute."""

    def __init__(self, source: Iterable[Any], *functions: Callable[[Any], Any]) -> None:
        self.source = source
        self.functions = functions

    def __iter__(self) -> Iterator[Any]:
        return (self.finish(sample) for sample in self.source)

    def finish(self, sample: Any) -> Any:
        """Turn one sample of the source into one of this stream."""
        for function in self.functions:
            sample = function(sample)
        return sample

    def map(self, function: Callable[[Any], Any]) -> "MappedStream":
        return MappedStream(self.source, *self.functions, function)

    def shuffle(self, buffer_size: int = 1000) -> "MappedStream":
        # Shuffle first: the buffer then holds samples that are not yet decoded.
        return MappedStream(ShuffledStream(self.source, buffer_size), *self.functions)


class ShuffledStream(_DerivedStream):
    """A stream that holds `buffer_size` samples back and gives a random one each time."""

    def __init__(self, source: Iterable[Any], buffer_size: int) -> None:
        self.source = source
        self.buffer_size = whole_number("buffer_size", buffer_size, 1)

    def __iter__(self) -> Iterator[Any]:
        rng = np.random.default_rng(draw_seed())
        samples = iter(self.source)
        buffer = list(itertools.islice(samples, self.buffer_size))
        for sample in samples:
            slot = rng.integers(len(buffer))
            yield buffer[slot]
            buffer[slot] = sample
        for slot in rng.permutation(len(buffer)):
            yield buffer[slot]
