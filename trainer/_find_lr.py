"""The learning-rate range test: train briefly at a rising rate, and put everything back."""

from __future__ import annotations

import contextlib
import copy
import os
from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from singe._engine.aliasing import overwrite
from singe.data._seeding import random_state_kept
from singe.trainer._parts import Parts
from singe.trainer._passes import own_epoch, watched
from singe.trainer._snapshots import Snapshot, TensorSnapshot
from singe.trainer._state import TrainingState, optimized, optimizers, param_groups

_SMOOTHING = 0.8  # of the running mean of the losses
_DIVERGED = 3  # the sweep ends once the loss has risen by so many times its first size


@dataclass(frozen=True)
class LearningRates:
    """What `find_lr` found.

    Attributes:
        suggestion: A tenth of the rate at which the smoothed loss was lowest.
        rates: Each rate that was tried.
        losses: The loss at each.
    """

    suggestion: float
    rates: list[float] = field(repr=False)
    losses: list[float] = field(repr=False)

    def plot(self, path: str | os.PathLike[str]) -> None:
        """Draw the loss against the rate, in the format that the file's name ends in."""
        from matplotlib.figure import Figure

        figure = Figure(layout="constrained")
        axes = figure.subplots()
        axes.plot(self.rates, self.losses, alpha=0.3)
        axes.plot(self.rates, _smoothed(self.losses), color="C0")
        axes.axvline(self.suggestion, color="C1", label=f"suggestion: {self.suggestion:.2g}")
        axes.set(xscale="log", xlabel="learning rate", ylabel="loss")
        axes.legend()
        figure.savefig(path)


def find_lr(
    state: TrainingState, parts: Parts, loader: Iterable[Any], rates: list[float]
) -> LearningRates:
    losses: list[float] = []
    with _all_put_back(state), contextlib.closing(_losses(state, parts, loader, rates)) as sweep:
        for loss in sweep:
            losses.append(loss)
            if _has_diverged(losses):
                break
    if len(losses) < 2:
        raise FloatingPointError(
            f"the loss or a gradient is not finite even at a rate of {rates[0]:g}; look for NaN in "
            "the data, or use singe.autograd.detect_anomaly()"
        )
    settled = len(losses) // 10  # until then the mean is of too few batches
    lowest = settled + int(_smoothed(losses)[settled:].argmin())
    return LearningRates(max(rates[lowest] / 10, rates[0]), rates[: len(losses)], losses)


def _losses(
    state: TrainingState, parts: Parts, loader: Iterable[Any], rates: list[float]
) -> Generator[float, None, None]:
    """The loss of a step at each rate, until one is not finite. Groups keep their proportions."""
    trial = copy.copy(state)
    trial.callbacks, trial.averaging, trial.log_every, trial.step = [], None, 1, 0
    trial.scaler = copy.deepcopy(state.scaler)
    training, groups = parts.training, param_groups(state)
    step = type(training)(trial, training.function, type(training.metrics)(()))
    own = [float(group.get("initial_lr", group["lr"])) for group in groups]
    shares = [rate / own[0] if own[0] else 1.0 for rate in own]
    feed, epoch = parts.feed(loader, state.accumulate), own_epoch(loader) or 0
    place = feed.state_dict()
    state.model.train()
    step.prepare()
    try:
        with watched(parts.display, "finding a rate", 0, len(rates), step) as tick:
            for rate in rates:
                while not (batches := feed.next_group(epoch)):
                    feed.rewind()
                    epoch += 1
                for group, share in zip(groups, shares):
                    group["lr"] = rate * share
                step(batches)
                if step.guard.read():
                    return
                trial.step += 1
                yield step.figures.read()["loss"]
                tick()
    finally:
        feed.load_state_dict(place)


@contextlib.contextmanager
def _all_put_back(state: TrainingState) -> Iterator[None]:
    """After this block the model, the optimizers and the generators are as they were before it."""
    model, modules = state.model, list(state.model.modules())
    tensors = TensorSnapshot({*model.parameters(), *model.buffers(), *optimized(state)})
    tables = Snapshot([*map(vars, modules), *(module._buffers for module in modules)])
    saved = [(each, copy.deepcopy(each.state_dict())) for each in optimizers(state)]
    try:
        with random_state_kept():
            yield
    finally:
        tables.restore()
        for tensor, old in tensors.written().items():
            overwrite(tensor, old)
        for optimizer, content in saved:
            optimizer.load_state_dict(content)


def _has_diverged(losses: list[float]) -> bool:
    smooth = _smoothed(losses)
    size = max(abs(smooth[0]), abs(smooth.min()))
    return len(losses) > 5 and smooth[-1] - smooth.min() > _DIVERGED * size


def _smoothed(losses: list[float]) -> np.ndarray:
    """A running mean, in which the first few losses have their full share. NaN is of no weight."""
    decay, is_known = _SMOOTHING ** np.arange(len(losses)), np.isfinite(losses)
    total, weight = (np.convolve(each, decay) for each in (np.nan_to_num(losses), is_known))
    return (total / np.maximum(weight, 1e-300))[: len(losses)]
