"""DataLoader: its arguments, and its place in a run."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic

import singe
from singe._ranks import World
from singe.data._batches import (
    Batches,
    EndOfStream,
    IndexedBatches,
    MappedStreamBatches,
    NumberedStream,
    Position,
    StreamBatches,
)
from singe.data._checks import whole_number
from singe.data._collate import default_collate, default_convert
from singe.data._dataset import Sample, is_stream
from singe.data._samplers import BatchSampler, RandomSampler, SequentialSampler
from singe.data._seeding import derive_seed, draw_seed
from singe.data._shares import Part, Share
from singe.data._streams import MappedStream
from singe.data._workers import WorkerPool

_STATE_VERSION = 1
_PREFETCH_FACTOR = 2
_FIXED = ("dataset", "batch_size", "sampler", "batch_sampler", "drop_last", "seed")


class DataLoader(Generic[Sample]):
    """Batches of a dataset. Each pass is the next epoch.

    While a batch loads, singe's, NumPy's and Python's generators are seeded from (seed, epoch,
    batch) and then put back, so batches don't depend on `num_workers`.

    Args:
        dataset: Anything with `__len__` and `__getitem__`, or an iterable.
        batch_size: How many samples a batch has, or None for single samples. Under `mpiexec`, a
            Learner divides each batch among the ranks, so it is that of all ranks together.
        shuffle: Whether each epoch has a random order of its own.
        sampler: In its place, an iterable of indices.
        batch_sampler: An iterable of lists of indices, which decides the batches alone.
        num_workers: How many processes load batches ahead. With 0, the loop itself loads them.
        collate_fn: Makes a batch of a list of samples; by default `default_collate`, which stacks
            each field along a new first axis.
        drop_last: Whether to leave out a last batch that is short.
        timeout: The most seconds to wait for a worker's batch, or 0 for no limit.
        worker_init_fn: Called with its number in each worker, before it loads.
        multiprocessing_context: How workers start, such as "spawn". On Linux they are forked.
        prefetch_factor: How many batches each worker keeps ready; by default 2.
        persistent_workers: Whether workers live on between epochs.
        seed: Decides the order, and what transforms draw.
        generator: Without a `seed`, one is drawn now from this, or else from singe's global one.
        pin_memory, pin_memory_device, in_order: No effect: `Tensor.to` always copies through
            pinned memory, and batches always come in order.
    """

    def __init__(
        self: "DataLoader[Any]",  # so that a type checker asks for no annotation
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], None] | None = None,
        multiprocessing_context: Any = None,
        generator: singe.Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
        seed: int | None = None,
    ) -> None:
        self.dataset = dataset
        self.batch_size = None if batch_sampler is not None else batch_size
        self.drop_last = drop_last
        self.sampler, self.batch_sampler = _choose_samplers(
            dataset, batch_size, bool(shuffle), sampler, batch_sampler, drop_last
        )
        self._batched = batch_size is not None
        self._shuffle = bool(shuffle)
        self.collate_fn = collate_fn or (default_collate if self._batched else default_convert)
        self.pin_memory = pin_memory

        self.num_workers = whole_number("num_workers", num_workers, 0)
        if timeout < 0:
            raise ValueError(f"timeout must not be negative, but got {timeout}")
        if not num_workers and (
            timeout or persistent_workers or multiprocessing_context or prefetch_factor is not None
        ):
            raise ValueError(
                "timeout, prefetch_factor, persistent_workers and multiprocessing_context "
                "need num_workers > 0"
            )
        if prefetch_factor is not None:
            prefetch_factor = whole_number("prefetch_factor", prefetch_factor, 1)
        self.prefetch_factor = prefetch_factor or (_PREFETCH_FACTOR if num_workers else None)
        self.timeout = timeout
        self.worker_init_fn = worker_init_fn
        self.multiprocessing_context = multiprocessing_context
        self.persistent_workers = persistent_workers
        self._idle_pool: WorkerPool | None = None

        if seed is not None and generator is not None:
            raise ValueError("give a DataLoader either a seed or a generator, not both")
        self.generator = generator
        self.seed = None if seed is None else whole_number("seed", seed, 0)
        self._position = Position(draw_seed(generator) if self.seed is None else self.seed)
        self._begun = False  # whether a pass has already set out from `_position`
        self._known_epoch = self._epoch_of_order()  # any other is the user's choice

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _FIXED and hasattr(self, name):
            raise ValueError(f"a DataLoader's {name} can't be changed: make a new DataLoader")
        super().__setattr__(name, value)

    def __len__(self) -> int:
        return len(self._batches().groups)

    def __iter__(self) -> Iterator[Any]:
        return self._run(self._set_out(World()))

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass this epoch. A position just loaded within that epoch is kept."""
        if self._begun or epoch != self._position.epoch:
            self._position = Position(self._position.seed, whole_number("epoch", epoch, 0))
            self._begun = False
        self._known_epoch = self._epoch_of_order()

    def state_dict(self) -> dict[str, int]:
        """The seed, the epoch and how many of its batches have been yielded, ready for JSON."""
        return {"version": _STATE_VERSION, **dataclasses.asdict(self._position)}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        """Make the next pass go on from where `state_dict` was called."""
        if state.get("version") != _STATE_VERSION:
            raise ValueError(
                f"expected a DataLoader state of version {_STATE_VERSION}, but got {dict(state)}; "
                "if a later singe wrote it, upgrade"
            )
        fields = ("seed", "epoch", "batches")
        self._position = Position(*(whole_number(name, state.get(name), 0) for name in fields))
        self._begun, self._known_epoch = False, self._epoch_of_order()

    def settings(self) -> dict[str, Any]:
        """What must be equal for a saved position to mean the same batches, ready for JSON."""
        return {
            "length": _length_or_none(self.dataset),
            "batch_size": self.batch_size,
            "shuffle": self._shuffle,
            "drop_last": bool(self.drop_last),
            "seed": self.seed,
            "sampler": _class_name(self.sampler),
            "batch_sampler": _class_name(self.batch_sampler),
            "batches": _length_or_none(self),
        }

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_idle_pool": None}

    def _batches(self) -> Batches:
        if not is_stream(self.dataset):
            groups = self.batch_sampler if self._batched else self.sampler
            return IndexedBatches(self.dataset, groups, self.collate_fn, self._batched)
        mapped = isinstance(self.dataset, MappedStream)
        samples = NumberedStream(self.dataset.source if mapped else self.dataset)
        groups = BatchSampler(samples, self.batch_size or 1, self.drop_last)
        kind = MappedStreamBatches if mapped else StreamBatches
        return kind(self.dataset, groups, self.collate_fn, self._batched)

    def _epoch_of_order(self) -> Any:
        """The `epoch` that the sampler or the stream shows, which a PyTorch loop sets itself."""
        order = self.sampler if self.batch_sampler is None else self.batch_sampler
        order = self.dataset if order is None else getattr(order, "sampler", order)
        return epoch if type(epoch := getattr(order, "epoch", None)) is int else None

    def _set_out(self, ranks: World) -> Position:
        """Where the pass that now begins does so. All of `ranks` follow rank 0."""
        if (chosen := self._epoch_of_order()) not in (None, self._known_epoch):
            self.set_epoch(chosen)
        elif self._begun:
            self.set_epoch(self._position.epoch + 1)
        self._begun = True
        self._position = ranks.from_first("starting a pass", lambda: self._position)
        return self._position

    def _shares(self, ranks: World) -> Iterator[Share]:
        """A pass that loads only this rank's share of each batch."""
        return self._run(self._set_out(ranks), Part(ranks.rank, ranks.size, self.batch_size))

    def _run(self, position: Position, part: Part | None = None) -> Iterator[Any]:
        batches = self._batches()
        tasks = batches.tasks(position)
        if part is not None:
            tasks = (task._replace(part=part) for task in tasks)
        with contextlib.ExitStack() as cleanup, contextlib.suppress(EndOfStream):
            if self.num_workers:
                pool = cleanup.enter_context(self._workers(batches, position))
                loaded = pool.load(tasks, self.prefetch_factor or _PREFETCH_FACTOR, self.timeout)
            else:
                loaded = (batches.load(task) for task in tasks)
            for batch in loaded:
                position.batches += 1
                self._known_epoch = self._epoch_of_order()
                yield batch
        if position is self._position:
            self.set_epoch(position.epoch + 1)

    @contextlib.contextmanager
    def _workers(self, batches: Batches, position: Position) -> Iterator[WorkerPool]:
        pool, self._idle_pool = self._idle_pool, None
        pool = pool or WorkerPool(
            batches,
            1 if isinstance(batches, StreamBatches) else self.num_workers,
            derive_seed(position.seed, position.epoch, "workers"),
            self.worker_init_fn,
            self.multiprocessing_context,
        )
        sound = False
        try:
            yield pool
            sound = True
        except GeneratorExit:  # the user's loop ended early
            sound = True
            raise
        finally:
            if sound and self.persistent_workers:
                self._idle_pool = pool
            else:
                pool.close()


def _choose_samplers(
    dataset: Any,
    batch_size: int | None,
    shuffle: bool,
    sampler: Any,
    batch_sampler: Any,
    drop_last: bool,
) -> tuple[Any, Any]:
    """Check that the arguments about order agree, and return (sampler, batch_sampler)."""
    if batch_size is not None:
        whole_number("batch_size", batch_size, 1)
    elif drop_last:
        raise ValueError("drop_last needs a batch_size")
    if is_stream(dataset):
        if shuffle or sampler is not None or batch_sampler is not None:
            raise ValueError(
                "a stream has no indices, so it takes no shuffle, sampler or batch_sampler; "
                "an IterableDataset is mixed with dataset.shuffle(buffer_size)"
            )
        return None, None
    if not hasattr(dataset, "__getitem__"):
        raise TypeError(
            "a dataset needs __len__ and __getitem__, or __iter__, "
            f"but got a {type(dataset).__name__}"
        )
    if batch_sampler is not None:
        if batch_size != 1 or shuffle or sampler is not None or drop_last:
            raise ValueError("batch_sampler excludes batch_size, shuffle, sampler and drop_last")
        return None, batch_sampler
    if sampler is None:
        sampler = RandomSampler(dataset) if shuffle else SequentialSampler(dataset)
    elif shuffle:
        raise ValueError("a sampler sets the order, so it excludes shuffle=True")
    return sampler, None if batch_size is None else BatchSampler(sampler, batch_size, drop_last)


def _length_or_none(sized: Any) -> int | None:
    try:
        return len(sized)
    except TypeError:
        return None


def _class_name(value: Any) -> str | None:
    return None if value is None else type(value).__name__
