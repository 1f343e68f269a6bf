"""The metrics that a Learner updates together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from singe import Tensor
from singe.trainer._metrics.base import Loss, SummedMetric
from singe.trainer._output import Output, detached

_PROTOCOL = ("name", "higher_is_better", "reset", "update", "compute")


class MetricSet:
    """The loss and the user's metrics, for one of training and validation."""

    def __init__(self, metrics: Iterable[Any]) -> None:
        self.loss = Loss()
        self.by_name: dict[str, Any] = {"loss": self.loss}
        for metric in metrics:
            if isinstance(metric, type):
                raise TypeError(f"a metric is an instance: write {metric.__name__}()")
            if missing := [member for member in _PROTOCOL if not hasattr(metric, member)]:
                raise TypeError(f"{metric!r} is not a metric: it lacks {', '.join(missing)}")
            if type(metric) is Loss:
                continue
            if metric.name in self.by_name:
                raise ValueError(
                    f"two metrics are named {metric.name!r}; set another `name` on one"
                )
            self.by_name[metric.name] = metric
        self._summed = [each for each in self.by_name.values() if isinstance(each, SummedMetric)]
        self._may_keep = len(self._summed) < len(self.by_name)

    def reset(self) -> None:
        for metric in self.by_name.values():
            metric.reset()

    def update(self, output: Output) -> None:
        output = detached(output) if self._may_keep else output
        for metric in self.by_name.values():
            metric.update(output)

    def tensors(self) -> Iterator[Tensor]:
        """Those that an update may write to."""
        for metric in self.by_name.values():
            attributes = getattr(metric, "__dict__", {}).values()
            yield from (each for each in attributes if isinstance(each, Tensor))
        for summed in self._summed:
            yield from summed._sums

    def take_new_sums(self) -> dict[Tensor, Tensor]:
        """The sums that updates have made since the last call, and what each began as."""
        new: dict[Tensor, Tensor] = {}
        for summed in self._summed:
            new.update(zip(summed._sums, summed._zeros))
            summed._zeros = ()
        return new

    def collect(self) -> None:
        """Bring what all ranks have seen to rank 0. A process on its own has it already."""

    def reset_other_ranks(self) -> None:
        """Make the other ranks forget what rank 0 holds too."""

    def figures(self) -> dict[str, float]:
        """Like `compute`, but for the samples of all ranks."""
        return self.compute()

    def compute(self, only_live: bool = False) -> dict[str, float]:
        return {
            name: float(metric.compute())
            for name, metric in self.by_name.items()
            if not only_live or getattr(metric, "is_live", False)
        }
