"""Metrics of each class's hits, predictions and members: from precision to IoU."""

from __future__ import annotations

from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe.trainer._metrics.labels import LabelMetric, Reading
from singe.trainer._output import Output

_AVERAGES = ("macro", "micro", "weighted")


class OverlapMetric(LabelMetric):
    """A ratio of counts over the whole epoch. For a yes or no, it is that of the yeses."""

    def __init__(
        self,
        *,
        average: str = "macro",
        include_background: bool = True,
        num_classes: int | None = None,
        **options: Any,
    ) -> None:
        """Say which classes count, and how much.

        Args:
            average: "macro" is the mean over the classes that occur or are predicted, "weighted"
                weighs them by their members, and "micro" pools their counts.
            include_background: Whether class 0 counts.
            num_classes: Needed only when the prediction holds labels, and not scores.
            options: Those of `Accuracy`.
        """
        if average not in _AVERAGES:
            raise ValueError(f"average is one of {_AVERAGES}, not {average!r}")
        super().__init__(**options)
        self.average, self.include_background = average, include_background
        self.num_classes = num_classes

    def update(self, output: Output) -> None:
        prediction, target, reading = self._read(output)
        classes = self._classes(prediction, reading)
        columns = classes or self._columns(prediction)
        shapes = [(columns,)] * 3 + [()]
        self._count(_counts, prediction, target, reading, shapes, classes=classes, columns=columns)

    def _classes(self, prediction: Tensor, reading: Reading) -> int | None:
        """How many classes exclude each other; None if each element is a yes or no."""
        if reading.axis is not None:
            return prediction.shape[reading.axis]
        if reading.cut is not None or prediction.dtype == singe.bool or self.multilabel:
            return None
        if self.num_classes is None:
            raise ValueError(f"{type(self).__name__} needs scores, or labels and num_classes=")
        return self.num_classes

    def _figure(self, *sums: Any) -> Any:
        *counts, strays = self._chosen(sums, 4)
        self._refuse_strays(strays)
        first = 0 if self.include_background or len(counts[0]) == 1 else 1
        hits, predicted, members = (each[first:] for each in counts)
        numerator, denominator = self._ratio(hits, predicted, members)
        occurs = predicted + members > 0
        if not occurs.any():
            return np.nan
        if self.average == "micro":
            return np.nan_to_num(numerator.sum() / denominator.sum())
        weights = members if self.average == "weighted" else occurs
        by_class = np.nan_to_num(numerator / denominator)
        return np.nan_to_num((by_class * weights).sum() / weights.sum())

    def _ratio(self, hits: Any, predicted: Any, members: Any) -> tuple[Any, Any]:
        raise NotImplementedError


def _counts(
    prediction: Tensor, target: Tensor, reading: Reading, classes: int | None, columns: int
) -> tuple[Tensor, ...]:
    """Each column's hits, predictions and members; and how many targets are of no class."""
    predicted, true, counted = reading.labels(prediction, target)
    strays = (counted & ((true < 0) | (true >= (classes or 2)))).sum()
    # A column is a class, or else a question whose yes is 1. Either way it is the middle axis.
    wanted = 1 if classes is None else singe.arange(classes, device=true.device).reshape(-1, 1)
    shape = (true.shape[0], columns, -1) if classes is None and columns > 1 else (1, 1, -1)
    counted = counted.reshape(shape)
    said, member = ((each.reshape(shape) == wanted) & counted for each in (predicted, true))
    return (said & member).sum((0, 2)), said.sum((0, 2)), member.sum((0, 2)), strays


class Precision(OverlapMetric):
    """The fraction of a class's predictions that are right."""

    name = "precision"

    def _ratio(self, hits: Any, predicted: Any, members: Any) -> tuple[Any, Any]:
        return hits, predicted


class Recall(OverlapMetric):
    """The fraction of a class's members that are found."""

    name = "recall"

    def _ratio(self, hits: Any, predicted: Any, members: Any) -> tuple[Any, Any]:
        return hits, members


class FScore(OverlapMetric):
    """The harmonic mean of precision and recall:

        (1 + beta**2) * precision * recall / (beta**2 * precision + recall)

    Args:
        beta: How many times as important recall is.
        options: Those of `Precision`.
    """

    def __init__(self, beta: float = 1.0, **options: Any) -> None:
        if not beta > 0:
            raise ValueError(f"beta must be above 0, not {beta}")
        self.beta = beta
        self.name = f"f{beta:g}"
        super().__init__(**options)

    def _ratio(self, hits: Any, predicted: Any, members: Any) -> tuple[Any, Any]:
        return (1 + self.beta**2) * hits, self.beta**2 * members + predicted


class Dice(OverlapMetric):
    """Twice the overlap of a predicted region and the true one, over their two sizes."""

    name = "dice"

    def _ratio(self, hits: Any, predicted: Any, members: Any) -> tuple[Any, Any]:
        return 2 * hits, predicted + members


class IoU(OverlapMetric):
    """The overlap of a predicted region and the true one, over their union."""

    name = "iou"

    def _ratio(self, hits: Any, predicted: Any, members: Any) -> tuple[Any, Any]:
        return hits, predicted + members - hits
