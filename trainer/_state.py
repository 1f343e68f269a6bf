"""What is trained, by which options, and how far it has come."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import singe
from singe import Tensor, nn, optim
from singe.optim.lr_scheduler import ReduceLROnPlateau
from singe.trainer._averaging import WeightAveraging
from singe.trainer._callbacks import Callback
from singe.trainer._early_stopping import EarlyStopping

History = dict[str, list[float]]


@dataclass(eq=False, repr=False, kw_only=True)
class TrainingState:
    """A Learner's public attributes, which are all that its parts know of it.

    A callback may change them, so the parts read them afresh and keep no copy.
    """

    model: nn.Module
    optimizer: optim.Optimizer
    scheduler: Any
    scheduler_interval: str | None
    device: singe.device
    precision: str
    accumulate: int
    clip_norm: float | None
    jit: bool
    checkpoint_every: int | None
    early_stopping: EarlyStopping | None
    callbacks: list[Callback]
    averaging: WeightAveraging | None
    tensorboard: bool
    scaler: singe.amp.GradScaler | None = None

    epoch: int = 0
    step: int = 0
    history: History = field(default_factory=dict)
    is_stopping: bool = False


def follows_plateau(state: TrainingState) -> bool:
    return isinstance(state.scheduler, ReduceLROnPlateau)


def optimized(state: TrainingState) -> list[Tensor]:
    """The optimizer's parameters."""
    return [parameter for group in state.optimizer.param_groups for parameter in group["params"]]


def outside_parameters(state: TrainingState) -> list[Tensor]:
    """What the optimizer trains beside the model, such as a loss's temperature."""
    inside = set(state.model.parameters())
    return [each for each in optimized(state) if each not in inside]


def outside_name(number: int) -> str:
    return f"parameter {number}"


def weights(state: TrainingState) -> dict[str, Tensor]:
    """All that is trained, and the buffers that a checkpoint holds."""
    outside = {outside_name(n): each for n, each in enumerate(outside_parameters(state))}
    return state.model.state_dict(keep_vars=True) | outside
