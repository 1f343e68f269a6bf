"""All that a checkpoint holds of a Learner."""

from __future__ import annotations

import collections
import warnings
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

import singe
from singe import Tensor
from singe.data._seeding import random_state, set_random_state
from singe.trainer._checkpoint import can_hold
from singe.trainer._step import parameters_of

if TYPE_CHECKING:
    from singe.trainer._learner import Learner


def capture(learner: Learner) -> dict[str, Any]:
    """The state between two steps. It raises if a weight is not finite."""
    state = {name: part.state_dict() for name, part in _parts(learner)}
    state["model"] = {name: tensor.numpy() for name, tensor in state["model"].items()}
    for name, parameter in learner.model.named_parameters():
        if parameter.requires_grad and not np.isfinite(state["model"].get(name, 0)).all():
            raise FloatingPointError(
                f"the parameter {name!r} is not finite after step {learner.step}, so the run stops "
                "unsaved; lower the learning rate, or set clip_norm"
            )
    return state | {
        "outside": _outside_parameters(learner),
        "trained": [name for name, each in learner.model.named_parameters() if each.requires_grad],
        "frozen": [name for name, each in learner.model.named_modules() if each._is_frozen],
        "random": random_state(),
        "epoch": learner.epoch,
        "step": learner.step,
        "history": learner.history,
    }


def restore(learner: Learner, state: Mapping[str, Any]) -> None:
    """Put back what `capture` gave."""
    for name, part in _parts(learner):
        if name in state:  # a callback may be new
            part.load_state_dict(state[name])
    learner._training.metrics.reset_other_ranks()
    with singe.no_grad():
        for parameter, saved in zip(_outside_parameters(learner), state["outside"], strict=True):
            parameter.copy_(saved)
    trained, frozen = set(state["trained"]), set(state["frozen"])  # a callback may change them
    for name, parameter in learner.model.named_parameters():
        parameter.requires_grad_(name in trained)
    for name, module in learner.model.named_modules():
        module._is_frozen = name in frozen
    set_random_state(state["random"])
    learner.epoch, learner.step, learner.history = state["epoch"], state["step"], state["history"]


def stateful(metric: Any) -> Any:
    """Something with the `state_dict` and `load_state_dict` of a metric."""
    return metric if hasattr(metric, "state_dict") else _Attributes(metric)


def weights(learner: Learner) -> dict[str, Tensor]:
    """All that is trained, and the buffers that a checkpoint holds."""
    outside = {f"parameter {n}": each for n, each in enumerate(_outside_parameters(learner))}
    return learner.model.state_dict(keep_vars=True) | outside


def _parts(learner: Learner) -> Iterator[tuple[str, Any]]:
    """Everything that has a `state_dict`, by its name in the checkpoint."""
    for name in ("model", "optimizer", "scheduler", "scaler", "averaging"):
        if getattr(learner, name) is not None:
            yield name, getattr(learner, name)
    for name, metric in learner._training.metrics.by_name.items():
        yield f"metric {name}", stateful(metric)
    seen: collections.Counter[str] = collections.Counter()
    for callback in learner.callbacks:
        if hasattr(callback, "state_dict"):
            seen[kind := type(callback).__name__] += 1
            yield f"callback {kind} {seen[kind]}", callback


def _outside_parameters(learner: Learner) -> list[Tensor]:
    """What the optimizer trains beside the model, such as a loss's temperature."""
    inside = set(learner.model.parameters())
    return [each for each in parameters_of(learner.optimizer) if each not in inside]


class _Attributes:
    """The state of a metric that has no `state_dict`."""

    def __init__(self, metric: Any) -> None:
        self._metric = metric

    def state_dict(self) -> dict[str, Any]:
        state = {}
        names = (*getattr(self._metric, "__dict__", ()), *getattr(self._metric, "__slots__", ()))
        for name in names:
            if can_hold(value := getattr(self._metric, name, None)):
                state[name] = value
            elif not callable(value):
                warnings.warn(
                    f"checkpoints leave out {type(self._metric).__name__}.{name}; if it changes "
                    "during an epoch, give the metric state_dict() and load_state_dict()",
                    stacklevel=1,
                )
        return state

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name, value in state.items():
            if isinstance(old := getattr(self._metric, name, None), collections.defaultdict):
                value = collections.defaultdict(old.default_factory, value)
            setattr(self._metric, name, value)
