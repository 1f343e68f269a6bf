"""What is trained, by which options, and how far it has come."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import singe
from singe import Tensor, nn, optim
from singe.optim.lr_scheduler import ReduceLROnPlateau
from singe.trainer._averaging import WeightAveraging
from singe.trainer._callbacks import Callback
from singe.trainer._early_stopping import EarlyStopping
from singe.trainer._log import History
from singe.trainer._model_state import dense_tensors_of


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingState:
    """A Learner's public attributes, which are all that its parts know of it.

    A callback may change them, so the parts read them afresh and keep no copy.
    """

    model: nn.Module
    optimizer: Any  # one, or a list; likewise the next two
    scheduler: Any
    scheduler_interval: Any
    directory: Path | None
    device: singe.device
    precision: str
    accumulate: int
    clip_norm: float | None
    jit: bool
    checkpoint_every: int | None
    validate_every: int | None
    log_every: int | None
    monitor: str | None
    early_stopping: EarlyStopping | None
    callbacks: list[Callback]
    loggers: list[Any]
    averaging: WeightAveraging | None
    tensorboard: bool
    scaler: singe.amp.GradScaler | None = None

    epoch: int = 0
    step: int = 0
    history: History = field(default_factory=dict)
    is_stopping: bool = False


def listed(option: Any) -> list[Any]:
    """An option that is one thing or a list of them, as a list."""
    return list(option) if isinstance(option, list | tuple) else [option]


def optimizers(state: TrainingState) -> list[optim.Optimizer]:
    return listed(state.optimizer)


def param_groups(state: TrainingState) -> list[dict[str, Any]]:
    return [group for optimizer in optimizers(state) for group in optimizer.param_groups]


def optimized(state: TrainingState) -> list[Tensor]:
    """The optimizers' parameters."""
    return [parameter for group in param_groups(state) for parameter in group["params"]]


def schedules(state: TrainingState) -> list[tuple[Any, str]]:
    """Each scheduler, and the interval at which it advances."""
    pairs = zip(listed(state.scheduler), itertools.cycle(listed(state.scheduler_interval)))
    return [pair for pair in pairs if pair[0] is not None]


def schedulers(state: TrainingState, *intervals: str) -> list[Any]:
    """Those that advance at one of these intervals."""
    return [scheduler for scheduler, interval in schedules(state) if interval in intervals]


def is_plateau(scheduler: object) -> bool:
    return isinstance(scheduler, ReduceLROnPlateau)


def outside_parameters(state: TrainingState) -> list[Tensor]:
    """What the optimizer trains beside the model, such as a loss's temperature."""
    inside = set(state.model.parameters())
    return [each for each in optimized(state) if each not in inside]


def outside_name(number: int) -> str:
    return f"parameter {number}"


def weights(state: TrainingState) -> dict[str, Tensor]:
    """All that is trained, and the buffers that a checkpoint holds but for sparse ones."""
    outside = {outside_name(n): each for n, each in enumerate(outside_parameters(state))}
    return dense_tensors_of(state.model) | outside
