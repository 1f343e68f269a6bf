"""The schedule that follows a metric."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, SupportsFloat

from singe.nn._functions.checks import check_choice
from singe.optim._optimizer import Optimizer, check_range
from singe.optim.lr_scheduler._base import LRScheduler, per_group


class ReduceLROnPlateau(LRScheduler):
    """Lowers the rate when the metric that `step(value)` is given has stopped improving:

        rate = max(rate * factor, min_lr)

    Args:
        optimizer: Whose rates to set.
        mode: Whether the metric is best at its "min" or its "max".
        factor: From 0, and below 1.
        patience: How many epochs in a row may fail to improve. One more lowers the rate.
        threshold: The margin by which a value must beat the best.
        threshold_mode: Whether that is a share of the best, "rel", or an amount, "abs".
        cooldown: How many epochs after a change are not counted.
        min_lr: One floor, or one for each group.
        eps: A change that is no larger is not made.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        check_range(0, 1, factor=factor)
        check_choice("mode", mode, "min", "max")
        check_choice("threshold_mode", threshold_mode, "rel", "abs")
        self._attach(optimizer)
        self.mode, self.threshold, self.threshold_mode = mode, threshold, threshold_mode
        self.factor, self.patience, self.cooldown, self.eps = factor, patience, cooldown, eps
        self.min_lrs = per_group("min_lr", min_lr, optimizer)
        self.default_min_lr = None if isinstance(min_lr, list | tuple) else min_lr
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    def step(self, metrics: SupportsFloat, epoch: Any = None) -> None:  # type: ignore[override]
        """Take this epoch's value of the metric."""
        value = float(metrics)
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self.num_bad_epochs += 1
        if self._improves(value):
            self.best, self.num_bad_epochs = value, 0
        if self.cooldown_counter > 0:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown_counter - 1, 0
        rates = self._rates()
        if self.num_bad_epochs > self.patience:
            self.cooldown_counter, self.num_bad_epochs = self.cooldown, 0
            rates = self._reduced(rates)
        self._set_rates(rates)

    def _improves(self, value: float) -> bool:
        margin = -self.threshold if self.mode == "min" else self.threshold
        bar = self.best * (1 + margin) if self.threshold_mode == "rel" else self.best + margin
        return value < bar if self.mode == "min" else value > bar

    def _reduced(self, rates: list[float]) -> list[float]:
        floors = self.min_lrs if self.default_min_lr is None else self.default_min_lr
        lower = [
            max(rate * self.factor, floor)
            for rate, floor in zip(rates, per_group("min_lr", floors, self.optimizer))
        ]
        return [new if old - new > self.eps else old for old, new in zip(rates, lower)]
