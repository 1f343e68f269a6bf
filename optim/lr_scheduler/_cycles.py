"""Schedules whose rate rises as well as falls."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from singe.nn._functions.checks import check_choice
from singe.optim._optimizer import Group, Optimizer, check_range
from singe.optim.lr_scheduler._base import LRScheduler, per_group, restore, state_of

PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Falls along half a cosine, again and again. At epoch t of a fall that takes T:

        rate = eta_min + (base_rate - eta_min) * (1 + cos(pi * t / T)) / 2

    `step(epoch)` takes fractions of an epoch.

    Args:
        optimizer: Whose rates to set.
        T_0: The epochs of the first fall.
        T_mult: How many times longer each fall is than the last.
        eta_min: The rate that each falls to.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        T_0: int,
        T_mult: int = 1,
        eta_min: float = 0.0,
        last_epoch: int = -1,
    ) -> None:
        check_range(1, math.inf, T_0=T_0, T_mult=T_mult)
        self.T_0, self.T_mult, self.eta_min = T_0, T_mult, eta_min
        super().__init__(optimizer, last_epoch)

    def step(self, epoch: Any = None) -> None:
        epoch = self.last_epoch + 1 if epoch is None else epoch
        check_range(0, math.inf, epoch=epoch)
        self.T_i = self.T_0  # the length of the current cosine, and below, the position in it
        self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur, self.T_i = self.T_cur - self.T_i, self.T_i * self.T_mult
        super().step(math.floor(epoch))

    def get_lr(self) -> list[float]:
        return [
            _between(base, self.eta_min, _eased(self.T_cur / self.T_i)) for base in self.base_lrs
        ]


class CyclicLR(LRScheduler):
    """Smith's triangles. Step it after every batch. As the height goes from 0 to 1 and back:

        rate = base_lr + (max_lr - base_lr) * height * amplitude

    Args:
        optimizer: Whose rates to set.
        base_lr, max_lr: The foot and the peak; each is one rate, or one for each group.
        step_size_up: The steps from foot to peak.
        step_size_down: The steps back; by default as many.
        mode: The amplitude is 1 for "triangular", halves with each cycle for "triangular2", and
            is gamma**step for "exp_range".
        gamma: For "exp_range".
        scale_fn: A function that gives the amplitude, in place of `mode`.
        scale_mode: What that is given: the "cycle", from 1, or the "iterations" so far.
        cycle_momentum: Whether momentum, or Adam's beta1, falls as the rate rises.
        base_momentum, max_momentum: Momentum at `max_lr`, and at `base_lr`.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    _unsaved = ("_scale_fn_custom",)

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: PerGroup,
        max_lr: PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.8,
        max_momentum: PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        check_range(1, math.inf, step_size_up=step_size_up)
        check_choice("scale_mode", scale_mode, "cycle", "iterations")
        if scale_fn is None:
            check_choice("mode", mode, "triangular", "triangular2", "exp_range")
        down = step_size_up if step_size_down is None else step_size_down
        self.total_size = float(step_size_up + down)
        self.step_ratio = step_size_up / self.total_size
        self.mode, self.gamma, self.scale_mode = mode, gamma, scale_mode
        self._scale_fn_custom, self.cycle_momentum = scale_fn, cycle_momentum
        self.max_lrs = per_group("max_lr", max_lr, optimizer)
        if last_epoch == -1:
            _set_options(optimizer, lr=base_lr)
            if cycle_momentum:
                _set_momentum_range(optimizer, base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)
        # An earlier scheduler, such as a warm-up, may have set another `initial_lr`, and keeps it.
        self.base_lrs = per_group("base_lr", base_lr, optimizer)
        self._set_rates(self.get_lr())

    def get_lr(self) -> list[float]:
        cycle, phase = divmod(self.last_epoch / self.total_size, 1)
        turn = self.step_ratio
        height = phase / turn if phase <= turn else (1 - phase) / (1 - turn)
        height *= self._amplitude(int(cycle) + 1)
        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, height)
        return [_between(*ends, height) for ends in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return {**super().state_dict(), "_scale_fn_custom": state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        restore(self._scale_fn_custom, state_dict["_scale_fn_custom"])

    def _amplitude(self, cycle: int) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(cycle if self.scale_mode == "cycle" else self.last_epoch)
        if self.mode == "exp_range":
            return self.gamma**self.last_epoch
        return 0.5 ** (cycle - 1) if self.mode == "triangular2" else 1.0


class OneCycleLR(LRScheduler):
    """Smith's one cycle. Step it after every batch. The rate goes:

        max_lr / div_factor -> max_lr -> max_lr / div_factor / final_div_factor

    Args:
        optimizer: Whose rates to set. Its own `lr` is not used.
        max_lr: The peak: one rate, or one for each group.
        total_steps: The optimizer steps of the whole run. Stepping past them raises.
        epochs, steps_per_epoch: In its place, two numbers whose product it is.
        pct_start: The share of the steps in which the rate rises.
        anneal_strategy: The shape of each phase, "cos" or "linear".
        cycle_momentum: Whether momentum, or Adam's beta1, falls as the rate rises.
        base_momentum, max_momentum: Momentum at the peak, and at both ends.
        div_factor: How many times lower the start is than the peak.
        final_div_factor: How many times lower the end is than the start.
        three_phase: Whether the rate first falls back to its start, as fast as it rose.
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: PerGroup = 0.85,
        max_momentum: PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        if total_steps is None:
            if epochs is None or steps_per_epoch is None:
                raise ValueError("OneCycleLR needs total_steps, or epochs and steps_per_epoch")
            total_steps = epochs * steps_per_epoch
        check_range(1, math.inf, total_steps=total_steps)
        check_choice("anneal_strategy", anneal_strategy, "cos", "linear")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be in [0, 1], not {pct_start}")
        self.total_steps, self.cycle_momentum = total_steps, cycle_momentum
        self._anneal_func_type = anneal_strategy
        self._schedule_phases = _phases(pct_start * total_steps - 1, total_steps - 1, three_phase)
        if last_epoch == -1:
            _set_options(optimizer, max_lr=max_lr)
            for group in optimizer.param_groups:
                group["initial_lr"] = group["max_lr"] / div_factor
                group["min_lr"] = group["initial_lr"] / final_div_factor
            if cycle_momentum:
                _set_momentum_range(optimizer, base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        if self.last_epoch > self.total_steps:
            raise ValueError(
                f"OneCycleLR was stepped {self.last_epoch} times, but total_steps is "
                f"{self.total_steps}; it must count every optimizer step of the run"
            )
        phase, progress = self._position()
        first, last = phase["start_lr"], phase["end_lr"]
        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, _between(first == "max_lr", last == "max_lr", progress))
        return [_between(g[first], g[last], progress) for g in self.optimizer.param_groups]

    def _position(self) -> tuple[dict[str, Any], float]:
        """The current phase, and how far along it the rate is."""
        phases = self._schedule_phases
        number = sum(self.last_epoch > phase["end_step"] for phase in phases[:-1])
        start = phases[number - 1]["end_step"] if number else 0
        end = phases[number]["end_step"]
        progress = (self.last_epoch - start) / (end - start) if end != start else 1.0
        return phases[number], _eased(progress) if self._anneal_func_type == "cos" else progress


def _phases(peak: float, last_step: int, three_phase: bool) -> list[dict[str, Any]]:
    """When each phase of one cycle ends, and the options of a group that it runs between."""
    if three_phase:
        falls = [(2 * peak, "max_lr", "initial_lr"), (last_step, "initial_lr", "min_lr")]
    else:
        falls = [(last_step, "max_lr", "min_lr")]
    phases = [(peak, "initial_lr", "max_lr"), *falls]
    return [{"end_step": end, "start_lr": first, "end_lr": last} for end, first, last in phases]


def _between(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _eased(progress: float) -> float:
    return (1 - math.cos(math.pi * progress)) / 2


def _set_options(optimizer: Optimizer, **options: PerGroup) -> None:
    for name, values in options.items():
        for group, value in zip(optimizer.param_groups, per_group(name, values, optimizer)):
            group[name] = value


def _set_momentum_range(optimizer: Optimizer, low: PerGroup, high: PerGroup) -> None:
    if not {"momentum", "betas"} & set(optimizer.defaults):
        raise ValueError(f"{type(optimizer).__name__} has no momentum; pass cycle_momentum=False")
    _set_options(optimizer, base_momentum=low, max_momentum=high)


def _set_momentum(group: Group, height: float) -> None:
    """Momentum is lowest where the rate is highest, at a height of 1."""
    momentum = _between(group["max_momentum"], group["base_momentum"], height)
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum
