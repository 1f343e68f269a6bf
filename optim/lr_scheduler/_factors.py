"""Schedules that scale the rate by a known factor. They step by its ratios, so they chain."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

from singe.optim._optimizer import Optimizer, check_range
from singe.optim.lr_scheduler._base import LRScheduler


class _FactorLR(LRScheduler):
    """rate = floor + (base rate - floor) * factor(epoch), unless another changes it too."""

    _moves_on_resuming = False  # when made with `last_epoch`; PyTorch's differ in this

    def _factor(self, epoch: int) -> float:
        raise NotImplementedError

    def _floor(self) -> float:
        return 0.0

    def get_lr(self) -> list[float]:
        epoch, floor = self.last_epoch, self._floor()
        if epoch and self._is_initial and not self._moves_on_resuming:
            return self._rates()
        before = self._factor(epoch - 1) if epoch else 1.0
        now = self._factor(epoch)
        if now == before:
            return self._rates()
        if before == 0:  # no ratio leads up from there
            pairs = zip(self._rates(), self.base_lrs, strict=True)
            return [rate + (base - floor) * now for rate, base in pairs]
        return [floor + (rate - floor) * (now / before) for rate in self._rates()]

    def _get_closed_form_lr(self) -> list[float]:
        factor, floor = self._factor(self.last_epoch), self._floor()
        return [floor + (base - floor) * factor for base in self.base_lrs]


class StepLR(_FactorLR):
    """Lowers the rate at even intervals:

        rate = base_rate * gamma ** (epoch // step_size)

    Args:
        optimizer: Whose rates to set.
        step_size: The epochs between two changes.
        gamma: What each change multiplies the rate by.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    _moves_on_resuming = True

    def __init__(
        self, optimizer: Optimizer, step_size: int, gamma: float = 0.1, last_epoch: int = -1
    ) -> None:
        check_range(1, math.inf, step_size=step_size)
        self.step_size, self.gamma = step_size, gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma ** (epoch // self.step_size)


class MultiStepLR(_FactorLR):
    """Lowers the rate at chosen epochs:

        rate = base_rate * gamma ** (the number of milestones reached)

    Args:
        optimizer: Whose rates to set.
        milestones: The epochs of the changes. Fractions are rounded down.
        gamma: What each change multiplies the rate by.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    _moves_on_resuming = True

    def __init__(
        self,
        optimizer: Optimizer,
        milestones: Iterable[int],
        gamma: float = 0.1,
        last_epoch: int = -1,
    ) -> None:
        self.milestones, self.gamma = dict(Counter(map(int, milestones))), gamma
        super().__init__(optimizer, last_epoch)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        self.milestones = {int(at): n for at, n in self.milestones.items()}  # JSON's keys are text

    def _factor(self, epoch: int) -> float:
        return self.gamma ** sum(count for at, count in self.milestones.items() if at <= epoch)


class ExponentialLR(_FactorLR):
    """Lowers the rate every epoch:

        rate = base_rate * gamma**epoch

    Args:
        optimizer: Whose rates to set.
        gamma: What each epoch multiplies the rate by.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(self, optimizer: Optimizer, gamma: float, last_epoch: int = -1) -> None:
        self.gamma = gamma
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.gamma**epoch


class ConstantLR(_FactorLR):
    """Holds the rate lower at first:

        rate = base_rate * (factor if epoch < total_iters else 1)

    Args:
        optimizer: Whose rates to set.
        factor: From 0 to 1.
        total_iters: How many epochs it applies to.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    _moves_on_resuming = True

    def __init__(
        self,
        optimizer: Optimizer,
        factor: float = 1 / 3,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not 0 <= factor <= 1:
            raise ValueError(f"factor must be in [0, 1], not {factor}")
        self.factor, self.total_iters = factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return self.factor if epoch < self.total_iters else 1.0


class LinearLR(_FactorLR):
    """Moves the rate along a line, as for a warm-up, and then holds it:

        progress = min(epoch / total_iters, 1)
        rate = base_rate * (start_factor + (end_factor - start_factor) * progress)

    Args:
        optimizer: Whose rates to set.
        start_factor: Above 0, and at most 1.
        end_factor: From 0 to 1.
        total_iters: How many epochs the move takes.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        start_factor: float = 1 / 3,
        end_factor: float = 1.0,
        total_iters: int = 5,
        last_epoch: int = -1,
    ) -> None:
        if not (0 < start_factor <= 1 and 0 <= end_factor <= 1):
            raise ValueError(
                "start_factor must be in (0, 1] and end_factor in [0, 1], "
                f"not {start_factor} and {end_factor}"
            )
        check_range(1, math.inf, total_iters=total_iters)
        self.start_factor, self.end_factor, self.total_iters = start_factor, end_factor, total_iters
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        progress = min(epoch / self.total_iters, 1)
        return self.start_factor + (self.end_factor - self.start_factor) * progress


class PolynomialLR(_FactorLR):
    """Lowers the rate to 0:

        rate = base_rate * max(1 - epoch / total_iters, 0) ** power

    Args:
        optimizer: Whose rates to set.
        total_iters: How many epochs that takes.
        power: 1 gives a line; a higher one falls sooner.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self, optimizer: Optimizer, total_iters: int = 5, power: float = 1.0, last_epoch: int = -1
    ) -> None:
        check_range(1, math.inf, total_iters=total_iters)
        self.total_iters, self.power = total_iters, power
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return max(1 - epoch / self.total_iters, 0) ** self.power


class CosineAnnealingLR(_FactorLR):
    """Lowers the rate along half a cosine. After `T_max`, it rises again:

        rate = eta_min + (base_rate - eta_min) * (1 + cos(pi * epoch / T_max)) / 2

    Args:
        optimizer: Whose rates to set.
        T_max: How many epochs the fall takes.
        eta_min: The rate that it falls to.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self, optimizer: Optimizer, T_max: int, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        check_range(1, math.inf, T_max=T_max)
        self.T_max, self.eta_min = T_max, eta_min
        super().__init__(optimizer, last_epoch)

    def _factor(self, epoch: int) -> float:
        return (1 + math.cos(math.pi * epoch / self.T_max)) / 2

    def _floor(self) -> float:
        return self.eta_min
