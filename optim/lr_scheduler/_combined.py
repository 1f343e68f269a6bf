"""Schedules made of other schedules."""

from __future__ import annotations

import bisect
from collections.abc import Mapping, Sequence
from typing import Any

from singe.optim._optimizer import Optimizer
from singe.optim.lr_scheduler._base import LRScheduler
from singe.optim.lr_scheduler._plateau import ReduceLROnPlateau


class _CombinedLR(LRScheduler):
    _unsaved = ("_schedulers",)

    def __init__(self, optimizer: Optimizer | None, schedulers: Sequence[LRScheduler]) -> None:
        if not schedulers:
            raise ValueError(f"{type(self).__name__} needs at least one scheduler")
        self._attach(optimizer or schedulers[0].optimizer)
        if any(isinstance(each, ReduceLROnPlateau) for each in schedulers):
            raise ValueError("ReduceLROnPlateau needs a metric, so step it on its own")
        if any(each.optimizer is not self.optimizer for each in schedulers):
            raise ValueError("the schedulers must all belong to one optimizer")
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_schedulers": [s.state_dict() for s in self._schedulers]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)


class ChainedScheduler(_CombinedLR):
    """Steps several schedulers every epoch, so that their factors multiply.

    Args:
        schedulers: They are stepped in this order.
        optimizer: The one that they all belong to; by default the first's.
    """

    def __init__(
        self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None
    ) -> None:
        super().__init__(optimizer, schedulers)

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._rates()


class SequentialLR(_CombinedLR):
    """Follows one scheduler at a time, such as a warm-up and then a decay.

    Args:
        optimizer: The one that they all belong to.
        schedulers: Each counts its epochs from its own start.
        milestones: The epoch at which each but the first starts.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        schedulers: Sequence[LRScheduler],
        milestones: Sequence[int],
        last_epoch: int = -1,
    ) -> None:
        super().__init__(optimizer, schedulers)
        if len(milestones) != len(schedulers) - 1 or sorted(milestones) != list(milestones):
            raise ValueError(
                f"{len(schedulers)} schedulers need {len(schedulers) - 1} rising milestones, "
                f"not {list(milestones)}"
            )
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        # Making each scheduler took its first step. Undo them all, and take only the first one's.
        self._set_rates([group["initial_lr"] for group in optimizer.param_groups])
        for scheduler in schedulers:
            _rewind(scheduler)
        schedulers[bisect.bisect_right(milestones, 0)]._start()
        self._last_lr = self._rates()

    def step(self, epoch: Any = None) -> None:
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        phase = bisect.bisect_right(self._milestones, self.last_epoch)
        within = self.last_epoch - [0, *self._milestones][phase]
        if within == 0 or epoch is not None:
            self._schedulers[phase].step(within)
        else:
            self._schedulers[phase].step()
        self._last_lr = self._rates()


def _rewind(scheduler: LRScheduler) -> None:
    """Take back one step's count. A ChainedScheduler has none of its own."""
    if hasattr(scheduler, "last_epoch"):
        scheduler.last_epoch -= 1
    for inner in getattr(scheduler, "_schedulers", ()):
        _rewind(inner)
