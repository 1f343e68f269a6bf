"""All that a checkpoint holds of a Learner.

The first checkpoints of version 1 lack some of it, so those keys are read with `get`.
"""

from __future__ import annotations

import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

import singe
from singe import Tensor, nn
from singe._engine.reading import copy_of, read
from singe.data._seeding import random_state, set_random_state
from singe.trainer._callbacks import by_name
from singe.trainer._checkpoint import can_hold
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._metrics.state import stateful
from singe.trainer._state import TrainingState, outside_name, outside_parameters, weights

Saved = dict[str, Any]
_Attributes = dict[tuple[str, str], Any]  # by a module's name and the attribute's


class Contents:
    """Takes a Learner's state between two steps, and puts it back."""

    def __init__(self, state: TrainingState, metrics: MetricSet) -> None:
        self._state, self._metrics = state, metrics
        self._first_attributes = _plain_attributes(state.model)
        self._moved: set[tuple[str, str]] = set()  # before this call of `fit`
        buffers = state.model.named_buffers(remove_duplicate=False)
        self._never_finite = {name for name, each in buffers if not _is_finite(each)}  # as masks
        self.failure: Exception | None = None
        """Why the last `capture` left out the state of a metric or a callback."""

    def capture(self) -> Saved:
        """It raises if a weight is not finite."""
        state, model = self._state, self._state.model
        saved = {name: part.state_dict() for name, part in self._parts()}
        saved["model"] = {name: copy_of(tensor) for name, tensor in saved["model"].items()}
        self.require_finite(saved["model"])
        names = {parameter: name for name, parameter in model.named_parameters()}
        groups = state.optimizer.param_groups
        return saved | self._observers_state() | {
            "kinds": self._kinds(),
            "groups": [[names.get(each) for each in group["params"]] for group in groups],
            "outside": outside_parameters(state),
            "trained": [name for each, name in names.items() if each.requires_grad],
            "frozen": [name for name, each in model.named_modules() if each._is_frozen],
            "in_eval_mode": [name for name, each in model.named_modules() if not each.training],
            "attributes": self._moved_attributes(),
            "clip_norm": state.clip_norm,
            "random": random_state(),
            "epoch": state.epoch,
            "step": state.step,
            "history": state.history,
        }  # fmt: skip

    def require_finite(self, on_host: Mapping[str, np.ndarray] | None = None) -> None:
        """The guard can't foresee an update that overflows. `on_host` spares reading again."""
        for name, tensor in weights(self._state).items():
            is_frozen = isinstance(tensor, nn.Parameter) and not tensor.requires_grad
            if is_frozen or name in self._never_finite:
                continue
            if not _is_finite((on_host or {}).get(name, tensor)):
                raise FloatingPointError(
                    f"{name!r} is not finite after step {self._state.step}, so these weights are "
                    "not saved; lower the learning rate, or set clip_norm"
                )

    def restore(self, saved: Saved) -> None:
        """Put back what `capture` gave."""
        state = self._state
        if saved.get("kinds", kinds := self._kinds()) != kinds:
            raise ValueError(
                f"can't resume with {kinds}, as the run had gone over to {saved['kinds']}; "
                "make the Learner with those"
            )
        if "groups" in saved:
            _regroup(state, saved["groups"])
        for name, part in self._parts():
            part.load_state_dict(saved[name])
        self._metrics.reset()
        for name, observer in self._observers():
            if name in saved:  # a callback may be new
                observer.load_state_dict(saved[name])
        for name in saved.get("left_out", ()):
            warnings.warn(
                f"the state of {name} could not be saved, so it starts anew", stacklevel=1
            )
        self._metrics.reset_other_ranks()
        _load_outside(state, saved["outside"])
        self._restore_modules(saved)
        set_random_state(saved["random"])
        state.clip_norm = saved.get("clip_norm", state.clip_norm)
        state.epoch, state.step, state.history = saved["epoch"], saved["step"], saved["history"]

    def _restore_modules(self, saved: Saved) -> None:
        """All that a callback may have changed in them."""
        model, trained, frozen = self._state.model, set(saved["trained"]), set(saved["frozen"])
        modules = dict(model.named_modules())
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name in trained)
        for name, module in modules.items():
            module._is_frozen = name in frozen
        model.train()
        for name in modules.keys() & saved.get("in_eval_mode", ()):
            modules[name].training = False
        self._moved = set(attributes := saved.get("attributes", {}))
        for (name, key), value in attributes.items():
            if name in modules:
                setattr(modules[name], key, value)

    def _moved_attributes(self) -> _Attributes:
        """Those that the run has changed, such as a dropout's `p` under a schedule."""
        first = self._first_attributes
        return {
            key: value
            for key, value in _plain_attributes(self._state.model).items()
            if key in self._moved or (key in first and first[key] != value)
        }

    def _parts(self) -> Iterator[tuple[str, Any]]:
        """What training can't go on without, by its name in the checkpoint."""
        for name in ("model", "optimizer", "scheduler", "scaler", "averaging"):
            if (part := getattr(self._state, name)) is not None:
                yield name, part

    def _kinds(self) -> list[str]:
        parts = (self._state.optimizer, self._state.scheduler)
        return [type(part).__name__ for part in parts if part is not None]

    def _observers(self) -> Iterator[tuple[str, Any]]:
        for name, metric in self._metrics.by_name.items():
            yield f"metric {name}", stateful(metric)
        callbacks = (each for each in self._state.callbacks if hasattr(each, "state_dict"))
        yield from by_name(callbacks).items()

    def _observers_state(self) -> Saved:
        """One that fails is left out, so that the weights are saved all the same."""
        saved: Saved = {"left_out": []}
        self.failure = None
        for name, observer in self._observers():
            try:
                saved[name] = savable_state(name, observer)
            except Exception as error:
                saved["left_out"].append(name)
                self.failure = self.failure or error
        return saved


def savable_state(name: str, part: Any) -> Any:
    """Its `state_dict`. It raises if a checkpoint can't hold that."""
    if not can_hold(content := part.state_dict()):
        raise TypeError(
            f"a checkpoint can't hold the state of {name}; a state_dict() may have tensors, "
            "arrays, numbers, strings, and lists and dicts of them"
        )
    return content


def weights_in(saved: Saved, as_validated: bool) -> tuple[dict[str, Tensor], list[Tensor]]:
    """The model's, averaged if the run did that, and those outside it."""
    validated = saved.get("validated", {}) if as_validated else {}
    inside = {name: validated.get(name, each) for name, each in saved["model"].items()}
    outside = [validated.get(outside_name(n), each) for n, each in enumerate(saved["outside"])]
    return inside | saved.get("averaging", {}), outside


def load_weights(state: TrainingState, inside: dict[str, Tensor], outside: list[Tensor]) -> None:
    state.model.load_state_dict(inside)
    _load_outside(state, outside)


def _load_outside(state: TrainingState, saved: Collection[Tensor]) -> None:
    """Another optimizer's checkpoint may hold other ones, which are passed over."""
    with singe.no_grad():
        for parameter, values in zip(outside_parameters(state), saved):
            if parameter.shape == values.shape:
                parameter.copy_(values)


def _regroup(state: TrainingState, saved: list[list[str | None]]) -> None:
    """Give the optimizer the groups that it had, which a callback may have added or changed."""
    optimizer, outside = state.optimizer, outside_parameters(state)
    if (count := sum(names.count(None) for names in saved)) != len(outside):
        raise ValueError(
            f"can't resume: the run's optimizer had {count} parameters that are not the model's, "
            f"and this one has {len(outside)}; give it the same ones before calling fit"
        )
    inside, others = dict(state.model.named_parameters()), iter(outside)
    groups = [[next(others) if name is None else inside[name] for name in each] for each in saved]
    del optimizer.param_groups[len(groups) :]
    for group, parameters in zip(optimizer.param_groups, groups):
        group["params"] = parameters
    for parameters in groups[len(optimizer.param_groups) :]:
        optimizer.add_param_group({"params": parameters})


def _plain_attributes(model: nn.Module) -> _Attributes:
    return {
        (name, key): value
        for name, module in model.named_modules()
        for key, value in vars(module).items()
        if key[0] != "_"
        and key != "training"
        and isinstance(value, bool | int | float | str | None)
    }


def _is_finite(values: Tensor | np.ndarray) -> bool:
    if isinstance(values, Tensor):
        return not (values.is_floating_point() or values.is_complex()) or _is_finite(read(values))
    return bool(np.isfinite(values).all())
