"""Datasets that are read by index, and those that are made from others."""

import bisect
import itertools
import math
import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Integral
from typing import Any, Generic, TypeVar

import numpy as np

import singe
from singe.data._checks import position_in, whole_number
from singe.data._seeding import draw_seed

Sample = TypeVar("Sample", covariant=True)


class Dataset(Generic[Sample]):
    """Samples by index. A subclass defines `__len__` and `__getitem__`."""

    def __getitem__(self, index: Any) -> Sample:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__")

    def __iter__(self) -> Iterator[Sample]:
        # Python's own way ends at the first IndexError, even one from a transform.
        length = operator.length_hint(self, -1)
        for index in range(length) if length >= 0 else itertools.count():
            try:
                sample = self[index]
            except IndexError:
                if length >= 0:
                    raise
                return
            yield sample

    def __add__(self, other: Any) -> "Dataset[Any]":
        return ConcatDataset([self, other])

    def map(self, function: Callable[[Any], Any]) -> "Dataset[Any]":
        """A dataset of `function(sample)`, computed each time a sample is read."""
        return MappedDataset(self, function)

    def window(self, size: int, stride: int = 1) -> "WindowDataset":
        """A dataset of runs of `size` consecutive samples, one every `stride` samples."""
        return WindowDataset(self, size, stride)

    def _take(self, indices: np.ndarray) -> Any:
        """What `default_collate` would make of these samples, if there is a faster way; or None."""
        return None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # An inherited shortcut would go around a subclass's own way of reading samples.
        reader = next(
            base for base in cls.__mro__ if {"__getitem__", "__getitems__"} & set(vars(base))
        )
        if "_take" not in vars(reader):
            cls._take = Dataset._take  # type: ignore[method-assign]


def is_stream(dataset: Any) -> bool:
    """Whether `dataset` is read by iterating rather than by index."""
    if any(base.__name__ == "IterableDataset" for base in type(dataset).__mro__):
        return True  # ours, and other libraries' too, which all inherit a __getitem__
    indexed = hasattr(dataset, "__getitem__")
    iterates = getattr(type(dataset), "__iter__", Dataset.__iter__) is not Dataset.__iter__
    return iterates and not (indexed and hasattr(dataset, "__len__"))


def take(dataset: Any, indices: np.ndarray) -> Any:
    """The collated samples at `indices`, if the dataset can fetch them at once; or None."""
    return dataset._take(indices) if isinstance(dataset, Dataset) else None


class Subset(Dataset[Sample]):
    """Some of a dataset's samples: sample i is dataset[indices[i]].

    Args:
        dataset: The whole.
        indices: A sequence, array or tensor of integers, which is not a mask.
    """

    def __init__(self, dataset: Any, indices: Any) -> None:
        self.dataset = dataset
        self.indices = indices.tolist() if hasattr(indices, "tolist") else indices
        if len(self.indices) and isinstance(self.indices[0], bool):
            raise TypeError("Subset takes indices, not a mask: use numpy.flatnonzero(mask)")

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: Any) -> Sample:
        if isinstance(index, list):
            return self.dataset[[self.indices[i] for i in index]]
        return self.dataset[self.indices[index]]

    def _take(self, indices: np.ndarray) -> Any:
        return take(self.dataset, np.array([self.indices[i] for i in indices.tolist()]))


class ConcatDataset(Dataset[Sample]):
    """Several datasets, end to end.

    Args:
        datasets: Each has a length. `ChainDataset` joins streams.
    """

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError("ConcatDataset needs at least one dataset")
        if any(map(is_stream, self.datasets)):
            raise TypeError(
                "ConcatDataset needs datasets with a length; ChainDataset joins streams"
            )
        self.cumulative_sizes = list(itertools.accumulate(map(len, self.datasets)))

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]

    def __getitem__(self, index: int) -> Sample:
        index = position_in(self, index)
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]


class StackDataset(Dataset[Any]):
    """Datasets of one length, side by side.

    Args:
        datasets: Given by position, they make each sample a tuple.
        named: Given by name, they make it a dict.
    """

    def __init__(self, *datasets: Any, **named: Any) -> None:
        if bool(datasets) == bool(named):
            raise ValueError("StackDataset takes datasets either by position or by name")
        lengths = [len(dataset) for dataset in datasets or named.values()]
        if len(set(lengths)) > 1:
            raise ValueError(f"StackDataset needs datasets of one length, but got {lengths}")
        self.datasets = datasets or named
        self._length = lengths[0]

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, index: int) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple(dataset[index] for dataset in self.datasets)


class MappedDataset(Dataset[Any]):
    """Sample i is function(dataset[i]), computed each time it is read. `dataset.map` makes one.

    Args:
        dataset: Anything with `__len__` and `__getitem__`.
        function: Takes one sample.
    """

    def __init__(self, dataset: Any, function: Callable[[Any], Any]) -> None:
        self.dataset = dataset
        self.function = function

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, index: int) -> Any:
        return self.function(self.dataset[index])


class WindowDataset(Dataset[Any]):
    """Runs of consecutive samples: sample i is dataset[i * stride : i * stride + size].

    A short last run is left out.

    Args:
        dataset: A window of an array, a tensor or a string is a slice; of anything else, a list.
        size: The length of a run.
        stride: The step between runs.
    """

    def __init__(self, dataset: Any, size: int, stride: int = 1) -> None:
        if is_stream(dataset):
            raise TypeError("windows need a dataset with a length, but got a stream")
        self.dataset = dataset
        self.size = whole_number("size", size, 1)
        self.stride = whole_number("stride", stride, 1)

    def __len__(self) -> int:
        return max(0, (len(self.dataset) - self.size) // self.stride + 1)

    def __getitem__(self, index: int) -> Any:
        start = position_in(self, index) * self.stride
        if isinstance(self.dataset, np.ndarray | singe.Tensor | str):
            return self.dataset[start : start + self.size]
        return [self.dataset[i] for i in range(start, start + self.size)]


def random_split(
    dataset: Any, lengths: Sequence[float], generator: singe.Generator | None = None
) -> list[Subset[Any]]:
    """Split a dataset at random into subsets.

    Args:
        dataset: Anything with `__len__` and `__getitem__`.
        lengths: Each part's count of samples, or fractions that sum to 1.
        generator: Gives the seed; by default singe's global one does.
    """
    total = len(dataset)
    if min(lengths) < 0:
        raise ValueError(f"random_split needs lengths that are not negative, but got {lengths}")
    if math.isclose(sum(lengths), 1):
        counts = [math.floor(total * fraction) for fraction in lengths]
        for leftover in range(total - sum(counts)):
            counts[leftover % len(counts)] += 1
        if 0 in counts:
            warnings.warn(f"part {counts.index(0)} of the split is empty", stacklevel=2)
    elif sum(lengths) == total and all(isinstance(length, Integral) for length in lengths):
        counts = [int(length) for length in lengths]
    else:
        raise ValueError(
            f"random_split needs counts that sum to the dataset's length, {total}, "
            f"or fractions that sum to 1, but got {list(lengths)}"
        )
    order = np.random.default_rng(draw_seed(generator)).permutation(total)
    return [Subset(dataset, part) for part in np.split(order, np.cumsum(counts)[:-1])]
