"""How a prediction's scores become labels, for all the metrics of classes."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import singe
from singe import Tensor
from singe.trainer._metrics.base import SummedMetric
from singe.trainer._output import Output


class Reading(NamedTuple):
    """How to read one prediction. With no `axis`, each element is a yes or no of its own."""

    axis: int | None
    cut: float | None  # the score above which that answer is yes; None if it is a label already
    ignore_index: int | None

    def labels(self, prediction: Tensor, target: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The predicted labels, the true ones, and which of them count, all in one shape."""
        if self.axis is not None:
            predicted = prediction.argmax(self.axis)
        else:
            predicted = prediction if self.cut is None else prediction > self.cut
        target = target.reshape(predicted.shape)
        true = (target.round() if target.is_floating_point() else target).long()
        return predicted.long(), true, self.counted(target)

    def counted(self, target: Tensor) -> Tensor:
        if self.ignore_index is None:
            return singe.ones_like(target, dtype=singe.bool)
        return (target if target.is_floating_point() else target.long()) != self.ignore_index


class LabelMetric(SummedMetric):
    """A metric of classes. The prediction has one more axis than the target, or the same shape."""

    higher_is_better = True

    def __init__(
        self,
        *,
        dim: int | None = None,
        ignore_index: int | None = -100,
        threshold: float = 0.5,
        from_logits: bool | None = None,
        multilabel: bool = False,
        name: str | None = None,
    ) -> None:
        """Say how to read a prediction.

        Args:
            dim: The axis of the classes. By default the second or the last, whichever fits.
            ignore_index: The target that doesn't count.
            threshold: The probability above which a score with no axis of classes means yes.
            from_logits: Whether scores are logits. By default they are, unless all of an epoch's
                lie between 0 and 1.
            multilabel: Whether prediction and target are (samples, labels, ...), each a yes or no.
            name: The metric's name in the history.
        """
        if not 0 < threshold < 1:
            raise ValueError(f"threshold is a probability between 0 and 1, not {threshold}")
        self.dim, self.ignore_index, self.multilabel = dim, ignore_index, multilabel
        self.from_logits, self.threshold = from_logits, threshold
        self._cut = threshold if from_logits is False else math.log(threshold / (1 - threshold))
        self.name = name or self.name

    def _read(self, output: Output) -> tuple[Tensor, Tensor, Reading]:
        prediction, target = self._pair(output)
        axis = self._axis(prediction, target)
        cut = self._cut if axis is None and prediction.is_floating_point() else None
        return prediction, target, Reading(axis, cut, self.ignore_index)

    def _count(
        self,
        terms: Callable[..., Sequence[Tensor]],
        prediction: Tensor,
        target: Tensor,
        reading: Reading,
        shapes: Sequence[tuple[int, ...]],
        **options: Any,
    ) -> None:
        """Like `_add`. One batch can't show what kind its scores are, so both readings are kept."""
        has_one_reading = len(self._sums) == len(shapes)  # as from a checkpoint that took logits
        if reading.cut is not None and self.from_logits is None and not has_one_reading:
            options = {"counts": terms, "threshold": self.threshold, **options}
            terms, shapes = _read_both_ways, [*shapes, *shapes, ()]
        self._add(terms, prediction, target, shapes=shapes, reading=reading, **options)

    def _chosen(self, sums: Sequence[Any], count: int) -> Sequence[Any]:
        """The `count` sums of the reading that the scores have borne out."""
        are_logits = len(sums) == count or sums[-1] > 0
        return sums[:count] if are_logits else sums[count:-1]

    def _axis(self, prediction: Tensor, target: Tensor) -> int | None:
        """The axis of the classes; None if each element is a label, or a yes or no."""
        scores, labels = prediction.shape, target.shape
        if scores == labels:
            self._refuse_one_hot(prediction, target)
            return None
        rank = len(scores)
        if self.dim is None:
            axes = {1, rank - 1}
        else:
            axes = {self.dim + rank if self.dim < 0 else self.dim}
        fits = [axis for axis in axes if 0 <= axis < rank and labels in _reduced(scores, axis)]
        if len(fits) != 1:
            fix = "either axis could hold the classes" if fits else "no axis of classes fits"
            raise self._mismatch(prediction, target, f"{fix}; name it with dim=, or reshape")
        return fits[0] if scores[fits[0]] > 1 else None

    def _refuse_one_hot(self, prediction: Tensor, target: Tensor) -> None:
        """A target that has an axis of classes too would pass for many yeses and noes."""
        axis = 1 if self.dim is None and prediction.ndim == 2 else self.dim
        if axis is None or self.multilabel or not prediction.is_floating_point():
            return
        if -prediction.ndim <= axis < prediction.ndim and prediction.shape[axis] > 1:
            fix = f"for one class a sample, give target.argmax({axis}); else pass multilabel=True"
            raise self._mismatch(prediction, target, fix)

    def _refuse_strays(self, count: float) -> None:
        if count:
            raise ValueError(
                f"{type(self).__name__} met {count:.0f} targets that are none of its classes; "
                "if they mark what doesn't count, pass ignore_index="
            )

    def _columns(self, prediction: Tensor) -> int:
        """How many separate yes-or-no questions there are."""
        return prediction.shape[1] if self.multilabel and prediction.ndim > 1 else 1


def _read_both_ways(
    scores: Tensor,
    target: Tensor,
    counts: Callable[..., Sequence[Tensor]],
    reading: Reading,
    threshold: float,
    **options: Any,
) -> tuple[Tensor, ...]:
    """The counts for logits, those for probabilities, and how many scores can't be the latter."""
    as_logits = counts(scores, target, reading, **options)
    as_probabilities = counts(scores, target, reading._replace(cut=threshold), **options)
    is_outside = ((scores < 0) | (scores > 1)) & reading.counted(target.reshape(scores.shape))
    return *as_logits, *as_probabilities, is_outside.sum()


def _reduced(shape: tuple[int, ...], axis: int) -> list[tuple[int, ...]]:
    """The shape without that axis, and with it at length 1."""
    before, after = shape[:axis], shape[axis + 1 :]
    return [(*before, *after), (*before, 1, *after)]
