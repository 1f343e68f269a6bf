"""Schedules that follow a formula of the epoch: yours, or the Transformer's."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from singe.optim._optimizer import Optimizer, check_range
from singe.optim.lr_scheduler._base import LRScheduler, per_group, restore, state_of

Formula = Callable[[int], float]


class _FormulaLR(LRScheduler):
    _unsaved = ("lr_lambdas",)

    def __init__(
        self, optimizer: Optimizer, lr_lambda: Formula | Sequence[Formula], last_epoch: int = -1
    ) -> None:
        self.lr_lambdas: list[Formula] = per_group("lr_lambda", lr_lambda, optimizer)
        if not all(map(callable, self.lr_lambdas)):
            raise TypeError(f"lr_lambda must be a function of the epoch, not {lr_lambda!r}")
        super().__init__(optimizer, last_epoch)

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "lr_lambdas": [state_of(f) for f in self.lr_lambdas]}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for formula, state in zip(self.lr_lambdas, state_dict["lr_lambdas"], strict=True):
            restore(formula, state)

    def _scaled(self, rates: Sequence[float]) -> list[float]:
        return [rate * f(self.last_epoch) for rate, f in zip(rates, self.lr_lambdas, strict=True)]


class LambdaLR(_FormulaLR):
    """Follows a formula of yours:

        rate = base_rate * lr_lambda(epoch)

    Args:
        optimizer: Whose rates to set.
        lr_lambda: One function, or one for each group. `state_dict` saves the attributes of a
            callable object, but no code.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def get_lr(self) -> list[float]:
        return self._scaled(self.base_lrs)


class MultiplicativeLR(_FormulaLR):
    """Scales the last rate by a formula of yours, in each epoch but the first:

        rate *= lr_lambda(epoch)

    Args:
        optimizer: Whose rates to set.
        lr_lambda: One function, or one for each group.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def get_lr(self) -> list[float]:
        return self._rates() if self._is_initial else self._scaled(self._rates())


class NoamLR(LRScheduler):
    """The schedule of "Attention Is All You Need": a linear warm-up, then 1 / sqrt(step):

        rate = base_rate * model_size**-0.5 * min(step**-0.5, step * warmup_steps**-1.5)

    Args:
        optimizer: Whose rates to set. The paper's base rate, the optimizer's `lr`, is 1.
        model_size: The width of the model.
        warmup_steps: The step of the peak. Steps are counted from 1.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        model_size: int = 512,
        warmup_steps: int = 4000,
        last_epoch: int = -1,
    ) -> None:
        check_range(1, math.inf, model_size=model_size, warmup_steps=warmup_steps)
        self.model_size, self.warmup_steps = model_size, warmup_steps
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step = self.last_epoch + 1
        factor = self.model_size**-0.5 * min(step**-0.5, step * self.warmup_steps**-1.5)
        return [base * factor for base in self.base_lrs]
