"""What a metric is, the sums on the device that most are made of, and the loss."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.aliasing import overwrite
from singe._engine.composite import composite
from singe._engine.dispatch import fresh_handle
from singe.trainer._output import Output


class Metric:
    """A figure gathered over many batches. Anything with these five members serves as well.

    Checkpoints hold a metric's attributes, or its `state_dict()` if it defines one. On several
    ranks, an optional `merge(state)` adds in that state of another rank's copy; a metric without
    it is sent every rank's outputs, which is slower.
    """

    name: str
    higher_is_better: bool
    is_live = False
    """Whether `compute` is cheap enough for the progress bar to call it several times a second."""

    def reset(self) -> None:
        """Forget all that was seen."""
        raise NotImplementedError

    def update(self, output: Output) -> None:
        """Take in one batch. It runs inside the jitted step, so reading a value slows the step."""
        raise NotImplementedError

    def compute(self) -> float:
        """The figure for all that was seen since `reset`."""
        raise NotImplementedError


class SummedMetric(Metric):
    """A function of a few sums, which stay on the device and cost the step one tape entry."""

    is_live = True
    _sums: Sequence[Tensor] = ()
    _zeros: Sequence[Tensor] = ()  # what new sums began as, until the step has asked

    def reset(self) -> None:
        self._sums = ()

    def compute(self) -> float:
        if not self._sums:
            return math.nan
        with np.errstate(all="ignore"):
            return float(self._figure(*(each.numpy() for each in self._sums)))

    def state_dict(self) -> dict[str, Any]:
        """What has been counted so far, for a checkpoint or another rank."""
        return {"sums": list(self._sums)}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Go on from a `state_dict`."""
        self._sums = [each.clone() for each in state["sums"]]

    def merge(self, state: Mapping[str, Any]) -> None:
        """Add in the `state_dict` of another rank's copy."""
        for own, theirs in zip(self._sums, state["sums"]):
            overwrite(own, own + theirs)
        self._sums = self._sums or state["sums"]

    def _as_of_now(self) -> SummedMetric:
        """A copy that later updates leave alone. Reading it waits for no later step."""
        twin = copy.copy(self)
        twin._sums = list(map(fresh_handle, self._sums))
        return twin

    def _figure(self, *sums: Any) -> Any:
        total, count = sums
        return total / count

    def _add(
        self,
        terms: Callable[..., Sequence[Any]],
        *operands: Any,
        shapes: Sequence[tuple[int, ...]] = ((), ()),
        **options: Any,
    ) -> None:
        """Add to the sums the results of the pure function `terms(*operands, **options)`."""
        if not self._sums:
            # Copied from the host, off the tape, so that the first step needs no plan of its own.
            device = operands[0].device
            self._sums = [singe.tensor(np.zeros(each), singe.float64, device) for each in shapes]
            self._zeros = [singe.tensor(each) for each in self._sums]
        sums, hashable = self._sums, tuple(options.items())
        _added.into(sums, [*sums, *operands], count=len(sums), terms=terms, options=hashable)

    def _pair(self, output: Output) -> tuple[Tensor, Tensor]:
        if not (isinstance(output.prediction, Tensor) and isinstance(output.target, Tensor)):
            raise TypeError(
                f"{type(self).__name__} needs tensors to compare: "
                "make the step return Output(loss, prediction, target), or, if only valid_step "
                "does, move the metric to valid_metrics"
            )
        return output.prediction, output.target

    def _mismatch(self, prediction: Tensor, target: Tensor, fix: str) -> ValueError:
        return ValueError(
            f"{type(self).__name__} can't compare a prediction of shape {tuple(prediction.shape)} "
            f"with a target of shape {tuple(target.shape)}: {fix}"
        )


@composite
def _added(*operands: Any, count: int, terms: Any, options: Any) -> tuple[Tensor, ...]:
    """The first `count` operands are the sums, and the rest are those of `terms`."""
    found = terms(*operands[count:], **dict(options))
    return tuple(total + term for total, term in zip(operands[:count], found, strict=True))


class Loss(SummedMetric):
    """The mean of the losses, by their weights. A Learner always has it."""

    name = "loss"
    higher_is_better = False

    def update(self, output: Output) -> None:
        self._add(_weighted, output.loss, 1.0 if output.weight is None else output.weight)

    def total(self) -> Tensor | float:
        """The weighted sum so far, unread. Once it is not finite, it stays so."""
        return self._sums[0] if self._sums else 0.0

    def is_finite(self) -> bool:
        """Whether every loss that had any weight was."""
        return math.isfinite(float(self.total()))


def _weighted(loss: Tensor, weight: Any) -> tuple[Tensor, Tensor]:
    loss = loss.double()
    weight = singe.zeros_like(loss) + weight
    return singe.where(weight == 0, 0.0, loss * weight), weight  # a mean of nothing is NaN


class Logged(Loss):
    """The mean of one figure of the step's `log`, by the batches' weights.

    The history has each such figure anyway. Among the metrics, it can be the `monitor`.

    Args:
        name: Its key in the `log`.
        higher_is_better: Which way is best.
    """

    def __init__(self, name: str, *, higher_is_better: bool = False) -> None:
        self.name, self.higher_is_better = name, higher_is_better

    def update(self, output: Output) -> None:
        if self.name in output.log:
            weight = 1.0 if output.weight is None else output.weight
            self._add(_weighted_figure, output.loss, output.log[self.name], weight)


def _weighted_figure(loss: Tensor, figure: Any, weight: Any) -> tuple[Tensor, Tensor]:
    return _weighted(singe.zeros_like(loss, dtype=singe.float64) + figure, weight)


class Perplexity(Loss):
    """exp(mean loss), for a cross-entropy whose Output has its count of tokens as `weight`."""

    name = "perplexity"

    def _figure(self, *sums: Any) -> Any:
        return np.exp(super()._figure(*sums))
