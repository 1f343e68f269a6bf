"""Averages of a model's weights, for a loop of your own. A Learner has `WeightAveraging`."""

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import singe
from singe import Tensor, nn
from singe._types.device import DeviceLike
from singe.nn._layers.norm import _BatchNorm
from singe.optim._optimizer import Optimizer
from singe.optim.lr_scheduler._base import LRScheduler, per_group

__all__ = [
    "SWALR", "AveragedModel", "get_ema_avg_fn", "get_ema_multi_avg_fn", "get_swa_avg_fn",
    "get_swa_multi_avg_fn", "update_bn",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

Average = Callable[[Tensor, Tensor, Any], Tensor]
MultiAverage = Callable[[Sequence[Tensor], Sequence[Tensor], Any], None]


def _equal_average(average: Tensor, new: Tensor, count: Any) -> Tensor:
    return average + (new - average) / (count + 1)


def _moving_average(decay: float, average: Tensor, new: Tensor, count: Any) -> Tensor:
    if average.is_floating_point():  # exact where the two are equal, as for a frozen weight
        return average.lerp(new.to(average.dtype), 1 - decay)
    return average * decay + new * (1 - decay)


@singe.no_grad()
def _each(
    function: Average, averages: Sequence[Tensor], news: Sequence[Tensor], count: Any
) -> None:
    for average, new in zip(averages, news, strict=True):
        average.copy_(function(average, new, count))


def get_swa_avg_fn() -> Average:
    """An `avg_fn` that gives every update the same weight."""
    return _equal_average


def get_ema_avg_fn(decay: float = 0.999) -> Average:
    """An `avg_fn` that gives decay * average + (1 - decay) * new."""
    if not 0 <= decay <= 1:
        raise ValueError(f"decay must be from 0 to 1, not {decay}")
    return functools.partial(_moving_average, decay)


def get_swa_multi_avg_fn() -> MultiAverage:
    """`get_swa_avg_fn`, as a `multi_avg_fn`."""
    return functools.partial(_each, get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> MultiAverage:
    """`get_ema_avg_fn`, as a `multi_avg_fn`."""
    return functools.partial(_each, get_ema_avg_fn(decay))


class AveragedModel(nn.Module):
    """A copy of a model, as `module`, whose parameters average those that it has been shown.

    Args:
        model: What to copy.
        device: Where the copy is kept.
        avg_fn: `avg_fn(average, new, count)` gives the next average; by default the plain mean.
        multi_avg_fn: In its place, one that takes two lists of tensors, and writes to the first.
        use_buffers: Whether buffers are averaged too, or copied.
    """

    def __init__(
        self,
        model: nn.Module,
        device: DeviceLike | None = None,
        avg_fn: Average | None = None,
        multi_avg_fn: MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise ValueError("pass either avg_fn or multi_avg_fn, and not both")
        self.module = copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", singe.tensor(0, device=device))
        self.avg_fn, self.multi_avg_fn, self.use_buffers = avg_fn, multi_avg_fn, use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @singe.no_grad()
    def update_parameters(self, model: nn.Module) -> None:
        """Add the model's present parameters to the average. It waits for no GPU."""
        pairs = list(zip(self.module.parameters(), model.parameters(), strict=True))
        buffers = list(zip(self.module.buffers(), model.buffers(), strict=True))
        alike = defaultdict(list)
        for ours, theirs in pairs + buffers if self.use_buffers else pairs:
            alike[ours.device, ours.dtype].append((ours.detach(), theirs.detach().to(ours.device)))
        update = self.multi_avg_fn or functools.partial(_each, self.avg_fn or _equal_average)
        for (device, _), group in alike.items():
            count = self.n_averaged.to(device)
            averages, news = map(list, zip(*group))
            update(averages, news, count)
            for average, new in group:  # the first update is a copy
                average.copy_(singe.where(count == 0, new, average))
        for ours, theirs in [] if self.use_buffers else buffers:
            ours.copy_(theirs)
        self.n_averaged += 1


@singe.no_grad()
def update_bn(loader: Iterable[Any], model: nn.Module, device: DeviceLike | None = None) -> None:
    """Compute the batch norms' statistics anew. Those of frozen modules are kept.

    Args:
        loader: Gives inputs, or batches that start with one.
        model: What to run on them.
        device: Where to move each input first.
    """
    modes = {module: module.training for module in model.modules()}
    norms = [each for each in model.train().modules() if isinstance(each, _BatchNorm)]
    momenta = {norm: norm.momentum for norm in norms if norm.training}
    try:
        for norm in momenta:
            norm.reset_running_stats()
            norm.momentum = None
        for batch in loader if momenta else ():
            input = batch[0] if isinstance(batch, list | tuple) else batch
            model(input if device is None else input.to(device))
    finally:
        for norm, momentum in momenta.items():
            norm.momentum = momentum
        for module, was_training in modes.items():
            module.training = was_training


class SWALR(LRScheduler):
    """Moves each group's rate to `swa_lr`, and then holds it.

    Args:
        optimizer: Whose rates to set.
        swa_lr: One rate, or one for each group.
        anneal_epochs: How many epochs the move takes.
        anneal_strategy: Its shape, "cos" or "linear".
        last_epoch: -1 to start, or the last epoch that a resumed optimizer took.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | Sequence[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy is 'cos' or 'linear', not {anneal_strategy!r}")
        if not isinstance(anneal_epochs, int) or anneal_epochs < 0:
            raise ValueError(f"anneal_epochs must be a count, not {anneal_epochs}")
        for group, rate in zip(optimizer.param_groups, per_group("swa_lr", swa_lr, optimizer)):
            group["swa_lr"] = rate
        self.anneal_epochs, self._anneal_strategy = anneal_epochs, anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _share_left(self, step: int) -> float:
        """Of the way from the first rate to `swa_lr`."""
        time = min(1, max(0, step) / self.anneal_epochs) if self.anneal_epochs else 1
        return (1 + math.cos(math.pi * time)) / 2 if self._anneal_strategy == "cos" else 1 - time

    def get_lr(self) -> list[float]:
        before, now = (self._share_left(self._step_count - back) for back in (2, 1))
        kept = now / before if before else 0
        groups = self.optimizer.param_groups
        return [each["swa_lr"] + (each["lr"] - each["swa_lr"]) * kept for each in groups]
