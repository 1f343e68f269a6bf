"""How often the right class is first, or among the first few."""

from __future__ import annotations

import math
from typing import Any

import singe
from singe import Tensor
from singe.trainer._metrics.labels import LabelMetric, Reading
from singe.trainer._output import Output


class Accuracy(LabelMetric):
    """The fraction of labels that are predicted right."""

    name = "accuracy"

    def update(self, output: Output) -> None:
        prediction, target, reading = self._read(output)
        self._count(_matches, prediction, target, reading, [(), ()])

    def _figure(self, *sums: Any) -> Any:
        hits, count = self._chosen(sums, 2)
        if math.isnan(hits):
            raise ValueError(
                "Accuracy read each score as a yes or no, but met targets that are neither 0 nor "
                "1; give a score for each class or integer labels, or pass ignore_index="
            )
        return hits / count


def _matches(prediction: Tensor, target: Tensor, reading: Reading) -> tuple[Tensor, Tensor]:
    """The hits, and the labels that count. The hits are NaN if a yes or no has another target."""
    predicted, true, counted = reading.labels(prediction, target)
    hits = ((predicted == true) & counted).sum()
    if reading.cut is not None:
        is_stray = counted & (true != 0) & (true != 1)
        hits = singe.where(is_stray.any(), math.nan, hits.double())
    return hits, counted.sum()


class TopKAccuracy(LabelMetric):
    """The fraction of labels among the `k` highest scores. Ties go to the lower class.

    Args:
        k: How many classes count as predicted.
        options: Those of `Accuracy`.
    """

    def __init__(self, k: int = 5, **options: Any) -> None:
        if k < 1:
            raise ValueError(f"k must be 1 or more, not {k}")
        self.k = k
        self.name = f"top{k}_accuracy"
        super().__init__(**options)

    def update(self, output: Output) -> None:
        prediction, target, reading = self._read(output)
        if reading.axis is None:
            raise self._mismatch(prediction, target, "it needs a score for each class")
        self._add(_within_top, prediction, target, reading=reading, k=self.k)


def _within_top(scores: Tensor, target: Tensor, reading: Any, k: int) -> tuple[Tensor, Tensor]:
    """Counts the classes ahead of the true one, which needs no sort."""
    axis, size = reading.axis, scores.shape[reading.axis]
    target = target.reshape(*scores.shape[:axis], 1, *scores.shape[axis + 1 :]).long()
    classes = singe.arange(size, device=scores.device).reshape(-1, *[1] * (scores.ndim - axis - 1))
    own = scores.gather(axis, target.clamp(0, size - 1))
    ahead = ~((scores < own) | ((scores == own) & (classes >= target)))  # any NaN is ahead
    counted = reading.counted(target)
    is_hit = (ahead.sum(axis, keepdim=True) < k) & (target >= 0) & (target < size) & ~own.isnan()
    return (is_hit & counted).sum(), counted.sum()
