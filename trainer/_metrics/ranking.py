"""The area under the ROC curve."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._types.dtypes import wide
from singe.trainer._metrics.labels import LabelMetric, Reading
from singe.trainer._output import Output

_STRAY = 2**31 - 1  # no class's number; it stands for a negative target that is not ignored


class AUROC(LabelMetric):
    """How likely a member of a class is to outscore a non-member, averaged over the classes.

    It is exact, so it keeps every score until the epoch ends.

    Args:
        options: Those of `Accuracy`.
    """

    name = "auroc"
    is_live = False
    _batches: list[Any]  # scores and labels

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.reset()

    def reset(self) -> None:
        self._batches = []

    def update(self, output: Output) -> None:
        prediction, target, reading = self._read(output)
        if not prediction.is_floating_point():
            raise self._mismatch(prediction, target, "it needs scores, not labels")
        with singe.no_grad():
            columns = self._columns(prediction)
            self._batches.append(_table(prediction, target, reading=reading, columns=columns))

    def compute(self) -> float:
        if not self._batches:
            return math.nan
        scores, labels = self._on_host()
        if np.isnan(scores).any():
            return math.nan
        is_one_of_many = labels.shape != scores.shape
        self._refuse_strays((labels >= (scores.shape[1] if is_one_of_many else 2)).sum())
        if is_one_of_many and self._are_logits(scores[labels[:, 0] >= 0]):
            scores = scores - np.logaddexp.reduce(scores.astype(np.float64), 1, keepdims=True)
        areas = []
        for column in range(scores.shape[1]):
            own = labels[:, 0 if is_one_of_many else column]
            is_member = own == (column if is_one_of_many else 1)
            members, others = scores[is_member, column], scores[~is_member & (own >= 0), column]
            if (area := self._area(members, others)) is not None:
                areas.append(area)
        return float(np.mean(areas)) if areas else math.nan

    def state_dict(self) -> dict[str, Any]:
        """What has been counted so far, for a checkpoint or another rank."""
        return {"batches": [self._on_host()] if self._batches else []}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self._batches = list(state["batches"])

    def merge(self, state: Mapping[str, Any]) -> None:
        self._batches += state["batches"]

    def _area(self, members: np.ndarray, others: np.ndarray) -> float | None:
        """The fraction of pairs that are in order, if there are any. A tie counts half."""
        if not (len(members) and len(others)):
            return None
        others = np.sort(others)
        below, up_to = others.searchsorted(members, "left"), others.searchsorted(members, "right")
        return float((below + up_to).sum() / (2 * len(members) * len(others)))

    def _are_logits(self, scores: np.ndarray) -> bool:
        if self.from_logits is None:
            return bool(((scores < 0) | (scores > 1)).any())
        return self.from_logits

    def _on_host(self) -> list[np.ndarray]:
        """All scores and all labels, which are then kept as one batch."""
        joined = [np.concatenate([*map(np.asarray, parts)]) for parts in zip(*self._batches)]
        self._batches = [joined]
        return joined


@composite
def _table(
    scores: Tensor, target: Tensor, *, reading: Reading, columns: int
) -> tuple[Tensor, Tensor]:
    """A row of scores for each sample, and its labels: -1 if they don't count."""
    _, true, counted = reading.labels(scores, target)
    true = singe.where(true < 0, _STRAY, true)
    labels, scores = singe.where(counted, true, -1), scores.to(wide(scores.dtype))
    if reading.axis is not None:
        return _rows(scores, reading.axis), labels.reshape(-1, 1)
    if columns > 1:
        return _rows(scores, 1), _rows(labels, 1)
    return scores.reshape(-1, 1), labels.reshape(-1, 1)


def _rows(tensor: Tensor, axis: int) -> Tensor:
    return tensor.movedim(axis, -1).reshape(-1, tensor.shape[axis])
