"""What a batch is made of, and how it is loaded.

The main process lists an epoch's tasks, in order. Any process may then load a task, and gets the
same batch: nothing here depends on the number of workers.
"""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from singe.data._checks import failure
from singe.data._collate import default_collate
from singe.data._dataset import Subset, take
from singe.data._samplers import BatchSampler, RandomSampler, SequentialSampler
from singe.data._seeding import seeded, start_epoch
from singe.data._shares import Part, Share
from singe.data._streams import MappedStream


@dataclass
class Position:
    """A place in a run: `batches` of `epoch` come before it."""

    seed: int
    epoch: int = 0
    batches: int = 0


class Task(NamedTuple):
    """One batch to load.

    `content` holds its indices or its unfinished samples. For `StreamBatches`, whose samples are
    not read yet, it is whether the task is the first of a pass.
    """

    seed: int
    epoch: int
    number: int
    content: Any
    part: Part | None = None  # of the batch, if ranks divide it


class EndOfStream(Exception):
    """A task asked for a batch past the last."""


def list_tasks(groups: Iterable[Any], start: Position) -> Iterator[Task]:
    """Number an epoch's groups of indices or samples, and skip those before `start`."""
    seed, epoch, skipped = start.seed, start.epoch, start.batches
    with seeded(seed, epoch, "order"):
        start_epoch(groups, epoch)
        iterator = iter(groups)
    # Our own samplers draw everything for the first batch. Anything else may draw at any time.
    sampler = groups.sampler if type(groups) is BatchSampler else None
    draws_once = type(sampler) in (RandomSampler, SequentialSampler)
    for number in itertools.count():
        try:
            if draws_once and number:
                content = next(iterator)
            else:
                with seeded(seed, epoch, number, "order"):
                    content = next(iterator)
        except StopIteration:
            return
        if number >= skipped:
            yield Task(seed, epoch, number, content)


@dataclass
class Batches:
    """The recipe for a loader's batches; workers get a copy of it."""

    dataset: Any
    groups: Any  # an iterable of what each batch is made of
    collate: Callable[[Any], Any]
    batched: bool

    def tasks(self, start: Position) -> Iterator[Task]:
        """The tasks from `start` to the end of its epoch."""
        return list_tasks(self.groups, start)

    def load(self, task: Task) -> Any:
        """The batch of one task, or its `Share` if it has a part."""
        if task.part is None:
            return self._load(task)
        own, is_spare = task.part.of(len(task.content))
        return Share(self._load(task._replace(content=task.content[own])), is_spare)

    def _load(self, task: Task) -> Any:
        rank = [task.part.rank] if task.part else []
        with seeded(task.seed, task.epoch, task.number, *rank):
            return self._assemble(task)

    def _assemble(self, task: Task) -> Any:
        raise NotImplementedError


class IndexedBatches(Batches):
    """Batches of a dataset with indices."""

    def _load(self, task: Task) -> Any:
        if self.batched and self.collate is default_collate and type(task.content[0]) is int:
            # A lookup in arrays runs none of the user's code, so it needs no seeding.
            with contextlib.suppress(IndexError):  # the long way names the index
                batch = take(self.dataset, np.array(task.content))
                if batch is not None:
                    return batch
        return super()._load(task)

    def _assemble(self, task: Task) -> Any:
        indices = task.content
        if not self.batched:
            return self.collate(self._sample(indices))
        if hasattr(self.dataset, "__getitems__"):
            try:
                samples = self.dataset.__getitems__(indices)
            except Exception as error:
                raise failure(f"one of the samples {indices}", error) from error
        else:
            samples = [self._sample(index) for index in indices]
        return self.collate(samples)

    def _sample(self, index: Any) -> Any:
        try:
            return self.dataset[index]
        except Exception as error:
            raise failure(_describe(self.dataset, index), error) from error


def _describe(dataset: Any, index: Any) -> str:
    subject = f"sample {index} of {type(dataset).__name__}"
    if isinstance(dataset, Subset) and isinstance(index, int) and 0 <= index < len(dataset):
        return f"{subject} ({_describe(dataset.dataset, dataset.indices[index])})"
    return subject


class NumberedStream:
    """A stream of (index, sample), whose errors name the index."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream

    def set_epoch(self, epoch: int) -> None:
        start_epoch(self.stream, epoch)

    def __len__(self) -> int:
        return len(self.stream)

    def __iter__(self) -> Iterator[tuple[int, Any]]:
        index = 0
        try:
            for sample in self.stream:
                yield index, sample
                index += 1
        except Exception as error:
            raise failure(f"sample {index} of the stream", error) from error


class MappedStreamBatches(Batches):
    """Batches of a stream that the main process reads, and whose samples any process finishes."""

    dataset: MappedStream

    def _assemble(self, task: Task) -> Any:
        samples = [self._finish(index, sample) for index, sample in task.content]
        return self.collate(samples if self.batched else samples[0])

    def _finish(self, index: int, sample: Any) -> Any:
        try:
            return self.dataset.finish(sample)
        except Exception as error:
            raise failure(f"sample {index} of the stream", error) from error


class StreamBatches(Batches):
    """Batches of a stream whose work can't be shared: the one process that loads them reads it."""

    _reader: Iterator[Task]

    def tasks(self, start: Position) -> Iterator[Task]:
        seed, epoch, first = start.seed, start.epoch, start.batches
        return (Task(seed, epoch, number, number == first) for number in itertools.count(first))

    def load(self, task: Task) -> Any:
        if task.content:  # a pass begins
            self._reader = list_tasks(self.groups, Position(task.seed, task.epoch, task.number))
        group = next(self._reader, None)
        if group is None:
            raise EndOfStream
        return super().load(task._replace(content=group.content))

    def _assemble(self, task: Task) -> Any:
        samples = [sample for _, sample in task.content]
        return self.collate(samples if self.batched else samples[0])
