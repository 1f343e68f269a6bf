"""A loader's batches in groups, and the place among them that a checkpoint holds."""

from __future__ import annotations

import copy
import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import singe
from singe.data import DataLoader, Dataset
from singe.data._seeding import random_state, random_state_kept, set_random_state
from singe.trainer._saving.fingerprints import fingerprints


class Feed:
    """Any iterable of batches. One with no `state_dict` finds its place by being read again."""

    def __init__(self, loader: Iterable[Any], group_size: int = 1) -> None:
        is_a_collection = isinstance(loader, Dataset | singe.Tensor | Mapping | str)
        if is_a_collection and hasattr(loader, "__len__"):
            raise TypeError(
                f"expected a loader of batches, not a {type(loader).__name__}; "
                "use DataLoader(dataset, batch_size=...), or a list of batches"
            )
        self._loader: Any = loader
        self._group_size = group_size
        self._has_state = hasattr(loader, "state_dict") and hasattr(loader, "load_state_dict")
        self._random_at_start: dict[str, Any] | None = None
        self._rest: Iterator[Any] | None = None  # of this epoch's batches, while it is open
        self.is_spent = False
        self.batches = 0
        """How many of this epoch's batches have been handed out."""

    def length(self) -> int | None:
        """The number of groups in an epoch, if it is known."""
        try:
            return math.ceil(len(self._loader) / self._group_size)
        except TypeError:
            return None

    def done(self) -> int:
        return math.ceil(self.batches / self._group_size)

    def settings(self, with_data: bool) -> dict[str, Any]:
        own = self._loader.settings() if isinstance(self._loader, DataLoader) else {}
        data = self._fingerprints if with_data else {}
        return {**own, **data, "steps": self.length(), "has state_dict": self._has_state}

    @functools.cached_property
    def _fingerprints(self) -> dict[str, Any]:
        return {name.strip(): value for name, value in fingerprints(self._loader).items()}

    def next_group(self, epoch: int | None) -> list[Any]:
        """The last of an epoch may be short. After it comes an empty one."""
        if self.is_spent:
            return []
        if self._rest is None:
            self._rest = self._open(epoch)
        group = list(itertools.islice(self._rest, self._group_size))
        self.is_spent = len(group) < self._group_size
        self.batches += len(group)
        if not self.batches:
            raise ValueError(
                "the loader gave no batches: it is empty, drop_last dropped its only batch, or it "
                "is a generator that an earlier epoch used up (pass a list or a DataLoader)"
            )
        return group

    def counted(self, group: list[Any]) -> list[Any]:
        """The batches of a group whose samples are this rank's to count."""
        return group

    def look_for_end(self, epoch: int) -> None:
        """Find out whether the epoch is over, if the loader's length says that it should be."""
        if not self.is_spent and self.done() == self.length():
            rest = self._open(epoch) if self._rest is None else self._rest
            surplus = list(itertools.islice(rest, 1))
            self._rest, self.is_spent = itertools.chain(surplus, rest), not surplus

    def close(self) -> None:
        """Let go of the loader's iterator, and so of its workers."""
        self._rest = None

    def rewind(self) -> None:
        self.close()
        self.batches, self.is_spent = 0, False

    def state_dict(self) -> dict[str, Any]:
        return {
            "batches": self.batches,
            "is_spent": self.is_spent,
            "place": copy.copy(self._loader.state_dict()) if self._has_state else None,
            "random_at_start": self._random_at_start,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.close()
        self.batches, self.is_spent = state["batches"], state["is_spent"]
        self._random_at_start = state["random_at_start"]
        if self._has_state:
            self._loader.load_state_dict(state["place"])

    def _iterate(self) -> Iterator[Any]:
        return iter(self._loader)

    def _open(self, epoch: int | None) -> Iterator[Any]:
        if epoch is not None and isinstance(self._loader, DataLoader):
            # Its own place is not trusted: a callback may have drawn a batch from it.
            place = {"epoch": epoch, "batches": self.batches}
            self._loader.load_state_dict(self._loader.state_dict() | place)
        elif epoch is not None and hasattr(self._loader, "set_epoch"):
            self._loader.set_epoch(epoch)
        if self._has_state:
            return self._iterate()
        if not self.batches or self._random_at_start is None:
            self._random_at_start = random_state()
            return self._iterate()
        with random_state_kept():  # so that a loader which shuffles as it starts does so alike
            set_random_state(self._random_at_start)
            batches = self._iterate()
            skipped = sum(1 for _ in itertools.islice(batches, self.batches))
        if skipped < self.batches:
            raise ValueError(
                f"can't resume after batch {self.batches}, as the loader now ends after {skipped}"
            )
        return batches
