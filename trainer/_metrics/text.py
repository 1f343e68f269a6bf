"""Word and character error rates."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from singe import Tensor
from singe.trainer._metrics.base import Metric
from singe.trainer._output import Output


class _ErrorRate(Metric):
    """The edits that turn all predictions into their targets, over the targets' length.

    Ids stay on the device until the figure is wanted.
    """

    higher_is_better = False

    def __init__(
        self,
        decode: Callable[[list[int]], str] | None = None,
        *,
        normalize: Callable[[str], str] | None = None,
        ignore_index: int = -100,
        name: str | None = None,
    ) -> None:
        """The prediction and the target are each a list of strings, or (samples, tokens) ids.

        A prediction may also be (samples, tokens, vocabulary) scores; it is then read wherever the
        target counts.

        Args:
            decode: Turns a list of ids into a string.
            normalize: Applied to each string first, as `str.lower` might be.
            ignore_index: The id that pads.
            name: The metric's name in the history.
        """
        self.decode, self.normalize, self.ignore_index = decode, normalize, ignore_index
        self.name = name or self.name
        self.reset()

    def reset(self) -> None:
        self._edits = self._length = 0
        self._waiting: list[tuple[Any, Any]] = []

    def update(self, output: Output) -> None:
        prediction, target = output.prediction, output.target
        if isinstance(prediction, Tensor) and prediction.ndim == 3:
            prediction = prediction.argmax(-1)
            if isinstance(target, Tensor):
                prediction = prediction.masked_fill(target == self.ignore_index, self.ignore_index)
        prediction, target = self._kept(prediction), self._kept(target)
        if len(prediction) != len(target):
            raise ValueError(
                f"{type(self).__name__} got {len(prediction)} predictions for {len(target)} targets"
            )
        self._waiting.append((prediction, target))

    def compute(self) -> float:
        self._count()
        return self._edits / self._length if self._length else math.nan

    def state_dict(self) -> dict[str, int]:
        self._count()
        return {"edits": self._edits, "length": self._length}

    def load_state_dict(self, state: Mapping[str, int]) -> None:
        self._edits, self._length, self._waiting = state["edits"], state["length"], []

    def merge(self, state: Mapping[str, int]) -> None:
        """Add in the `state_dict` of another rank's copy."""
        self._edits += state["edits"]
        self._length += state["length"]

    def _units(self, text: str) -> Sequence[str]:
        raise NotImplementedError

    def _kept(self, batch: Any) -> Any:
        if isinstance(batch, str):
            return [batch]
        if isinstance(batch, list | tuple) and all(isinstance(text, str) for text in batch):
            return list(batch)
        is_ids = isinstance(batch, Tensor) and batch.ndim == 2 and not batch.is_floating_point()
        if not (is_ids and self.decode):
            raise TypeError(
                f"{type(self).__name__} needs the step's prediction and target to be lists of "
                "strings, or (samples, tokens) ids together with decode="
            )
        return batch.clone()

    def _texts(self, batch: Any) -> list[str]:
        if self.decode and isinstance(batch, Tensor):
            batch = [self.decode(row[row != self.ignore_index].tolist()) for row in batch.numpy()]
        return list(map(self.normalize, batch)) if self.normalize else batch

    def _count(self) -> None:
        while self._waiting:
            for texts in zip(*map(self._texts, self._waiting.pop())):
                said, meant = map(self._units, texts)
                self._edits += edit_distance(said, meant)
                self._length += len(meant)


class WordErrorRate(_ErrorRate):
    """Words replaced, added or dropped, over the words of the targets."""

    name = "wer"

    def _units(self, text: str) -> Sequence[str]:
        return text.split()


class CharErrorRate(_ErrorRate):
    """Characters replaced, added or dropped, over the characters of the targets."""

    name = "cer"

    def _units(self, text: str) -> Sequence[str]:
        return text


def edit_distance(first: Sequence[str], second: Sequence[str]) -> int:
    """Levenshtein's, a row at a time. A running minimum takes in the insertions."""
    ids = {unit: number for number, unit in enumerate(second)}
    others = np.array([ids[unit] for unit in second], np.int64)
    row = columns = np.arange(len(second) + 1)
    for number, unit in enumerate(first, 1):
        best = np.minimum(row[1:] + 1, row[:-1] + (others != ids.get(unit, -1)))
        row = np.minimum.accumulate(np.concatenate([[number], best]) - columns) + columns
    return int(row[-1])
