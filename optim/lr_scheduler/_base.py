"""What all schedulers share: counting steps, setting rates, and saving where they stand."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from singe.optim._optimizer import Optimizer


class LRScheduler:
    """The base of every schedule: define `get_lr`, which reads `last_epoch` and `base_lrs`.

    An "epoch" is one call of `step`. Making a scheduler sets the rates for the first.

    Args:
        optimizer: Whose rates to set. Each group's `lr` so far is its base rate.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    _is_initial = False
    _unsaved: tuple[str, ...] = ()  # attributes that hold code, not data

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for group in optimizer.param_groups:
            if last_epoch != -1 and "initial_lr" not in group:
                raise KeyError(
                    "last_epoch needs each group's initial_lr; load the optimizer's state first"
                )
            group.setdefault("initial_lr", _as_rate(group["lr"]))
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._start()

    def get_lr(self) -> list[float]:
        """Each group's rate for `last_epoch`."""
        raise NotImplementedError

    def get_last_lr(self) -> list[float]:
        """The rates that the last step set."""
        return self._last_lr

    def step(self, epoch: Any = None) -> None:
        """Move to the next epoch, or jump to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def state_dict(self) -> dict[str, Any]:
        """The settings and the position. The rates in use are in the optimizer's state."""
        unsaved = ("optimizer", *self._unsaved)
        return copy.deepcopy({k: v for k, v in vars(self).items() if k not in unsaved})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Continue from `state_dict`."""
        vars(self).update(
            copy.deepcopy({k: v for k, v in state_dict.items() if k not in self._unsaved})
        )

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler takes a singe optimizer, not {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._last_lr = self._rates()

    def _start(self) -> None:
        self._step_count, self._is_initial = 0, True
        self.step()
        self._is_initial = False

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch`, whatever they were before."""
        return self.get_lr()

    def _rates(self) -> list[float]:
        return [_as_rate(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Sequence[float]) -> None:
        self._last_lr = [_as_rate(rate) for rate in rates]
        for group, rate in zip(self.optimizer.param_groups, self._last_lr, strict=True):
            group["lr"] = rate


def _as_rate(rate: Any) -> Any:
    """A float, or the None of an optimizer that chooses its own rate."""
    return None if rate is None else float(rate)


def per_group(name: str, value: Any, optimizer: Optimizer) -> list[Any]:
    """An option that is given once, or once for each group."""
    count = len(optimizer.param_groups)
    if not isinstance(value, list | tuple):
        return [value] * count
    if len(value) != count:
        raise ValueError(f"{name} has {len(value)} values, but the optimizer has {count} groups")
    return list(value)


def state_of(function: Callable[..., float] | None) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function has none to save."""
    if function is None or inspect.isroutine(function):
        return None
    return copy.deepcopy(vars(function))


def restore(function: Callable[..., float] | None, state: dict[str, Any] | None) -> None:
    """The inverse of `state_of`."""
    if state is not None:
        vars(function).update(copy.deepcopy(state))
