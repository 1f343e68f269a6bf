"""All that a checkpoint holds of a Learner."""

from __future__ import annotations

import itertools
import warnings
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

import singe
from singe import Tensor, nn, optim
from singe._engine.reading import copy_of, read
from singe._sparse import SparseTensor
from singe.data._seeding import random_state, set_random_state
from singe.trainer._callbacks import by_name
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._metrics.state import stateful
from singe.trainer._model_state import extra_state_of, tensors_of
from singe.trainer._saving.checkpoint import Saved, can_hold
from singe.trainer._saving.frozen import FrozenWeights
from singe.trainer._state import (
    TrainingState,
    listed,
    optimizers,
    outside_name,
    outside_parameters,
    weights,
)

_GroupNames = list[list[str | None]]  # of each group's parameters; None for one outside the model
_Attributes = dict[tuple[str, str], Any]  # by a module's name and the attribute's


class Contents:
    """Takes a Learner's state between two steps, and puts it back."""

    def __init__(self, state: TrainingState, metrics: MetricSet) -> None:
        self._state, self._metrics = state, metrics
        self._first_attributes = _plain_attributes(state.model)
        self._frozen = FrozenWeights(state.model)
        self._moved: set[tuple[str, str]] = set()  # before this call of `fit`
        buffers = state.model.named_buffers(remove_duplicate=False)
        self._never_finite = {name for name, each in buffers if not _is_finite(each)}  # as masks
        self.failure: Exception | None = None
        """Why the last `capture` left out the state of a metric or a callback."""

    def capture(self) -> Saved:
        """It raises if a weight is not finite."""
        state, model = self._state, self._state.model
        saved = {name: part.state_dict() for name, part in self._parts().items()} | self._weights()
        return saved | self._observers_state() | frozen_parts(model) | {
            "kinds": kinds_of(state),
            "groups": {key: group_names(x, model) for key, x in named_optimizers(state).items()},
            "outside": outside_parameters(state),
            "logged": self._metrics.logged_state(),
            "attributes": self._moved_attributes(),
            "clip_norm": state.clip_norm,
            "random": random_state(),
            "epoch": state.epoch,
            "step": state.step,
        }  # fmt: skip

    def _weights(self) -> Saved:
        """The frozen ones are set apart, and so is their average if it is the same."""
        state, tensors = self._state, tensors_of(self._state.model)
        frozen = self._frozen.among(tensors)
        rest: Saved = {
            name: each.clone() if each.is_sparse else copy_of(each)
            for name, each in tensors.items()
            if name not in frozen
        }
        self.require_finite(rest)
        rest |= extra_state_of(state.model)
        saved: Saved = {"model": rest, "frozen_weights": frozen, "frozen_file": None}
        if frozen:
            saved["frozen_file"] = {"name": self._frozen.file_name(frozen), "tensors": [*frozen]}
        if state.averaging:
            saved["averaging"] = {
                name: average
                for name, average in state.averaging.state_dict().items()
                if not (name in frozen and singe.equal(average, frozen[name].to(average)))
            }
        return saved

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
        if saved["kinds"] not in (None, kinds := kinds_of(state)):
            raise ValueError(
                f"can't resume with {kinds}, as the run had gone over to {saved['kinds']}; "
                "make the Learner with those"
            )
        if saved["groups"]:
            _regroup(state, saved["groups"])
        _load_model(state.model, saved["model"])
        self._frozen = FrozenWeights(state.model)
        for name, part in self._parts().items():
            part.load_state_dict(saved[name])
        if state.averaging:
            state.averaging._follow(state.model)
            state.averaging.load_state_dict(
                state.averaging.state_dict() | saved.get("averaging", {})
            )
        self._metrics.reset()
        self._metrics.merge_logged(saved["logged"])
        for name, observer in self._observers():
            if name in saved:  # a callback may be new
                observer.load_state_dict(saved[name])
        for name in saved["left_out"]:
            warnings.warn(
                f"the state of {name} could not be saved, so it starts anew", stacklevel=1
            )
        self._metrics.reset_other_ranks()
        _load_outside(state, saved["outside"])
        self._restore_modules(saved)
        set_random_state(saved["random"])
        state.clip_norm, state.epoch, state.step = saved["clip_norm"], saved["epoch"], saved["step"]

    def _restore_modules(self, saved: Saved) -> None:
        """All that a callback may have changed in them."""
        model, trained, frozen = self._state.model, set(saved["trained"]), set(saved["frozen"])
        modules = dict(model.named_modules())
        for name, parameter in model.named_parameters():
            parameter.requires_grad_(name in trained)
        for name, module in modules.items():
            module._is_frozen = name in frozen
        model.train()
        for name in modules.keys() & saved["in_eval_mode"]:
            modules[name].training = False
        self._moved = set(attributes := saved["attributes"])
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

    def _parts(self) -> dict[str, Any]:
        scaler = self._state.scaler
        return optimizing_parts(self._state) | ({} if scaler is None else {"scaler": scaler})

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
                saved[name] = require_savable(name, observer.state_dict())
            except Exception as error:
                saved["left_out"].append(name)
                self.failure = self.failure or error
        return saved


def named_optimizers(state: TrainingState) -> dict[str, Any]:
    return _numbered("optimizer", optimizers(state))


def named_schedulers(state: TrainingState) -> dict[str, Any]:
    return _numbered("scheduler", listed(state.scheduler))


def optimizing_parts(state: TrainingState) -> dict[str, Any]:
    """The optimizers and then the schedulers, by their names in a checkpoint."""
    return named_optimizers(state) | named_schedulers(state)


def _numbered(kind: str, parts: list[Any]) -> dict[str, Any]:
    names = (f"{kind} {number}" if number > 1 else kind for number in itertools.count(1))
    return {name: part for name, part in zip(names, parts) if part is not None}


def kinds_of(state: TrainingState) -> list[str]:
    return [type(part).__name__ for part in optimizing_parts(state).values()]


def group_names(optimizer: optim.Optimizer, model: nn.Module) -> _GroupNames:
    names = {parameter: name for name, parameter in model.named_parameters()}
    return [[names.get(each) for each in group["params"]] for group in optimizer.param_groups]


def frozen_parts(model: nn.Module) -> Saved:
    """The names of what is trained, and of the modules that are held still."""
    return {
        "trained": [name for name, each in model.named_parameters() if each.requires_grad],
        "frozen": [name for name, each in model.named_modules() if each._is_frozen],
        "in_eval_mode": [name for name, each in model.named_modules() if not each.training],
    }


def require_savable(name: str, content: Any) -> Any:
    """Gives `content`, if a checkpoint can hold it."""
    if not can_hold(content):
        raise TypeError(
            f"a checkpoint can't hold the state of {name}; a state_dict() may have tensors, "
            "arrays, numbers, strings, and lists and dicts of them"
        )
    return content


def weights_in(saved: Saved, as_validated: bool) -> tuple[dict[str, Tensor], list[Tensor]]:
    """The model's, averaged if the run did that, and those outside it."""
    validated = saved["validated"] if as_validated else {}
    inside = {name: validated.get(name, each) for name, each in saved["model"].items()}
    outside = [validated.get(outside_name(n), each) for n, each in enumerate(saved["outside"])]
    return inside | saved.get("averaging", {}), outside


def load_weights(state: TrainingState, inside: dict[str, Tensor], outside: list[Tensor]) -> None:
    _load_model(state.model, inside)
    _load_outside(state, outside)


def _load_model(model: nn.Module, saved: Saved) -> None:
    """A checkpoint of version 1 has no extra state, so the model keeps its own."""
    model.load_state_dict(extra_state_of(model) | saved)


def _load_outside(state: TrainingState, saved: Collection[Tensor]) -> None:
    """Another optimizer's checkpoint may hold other ones, which are passed over."""
    with singe.no_grad():
        for parameter, values in zip(outside_parameters(state), saved):
            if parameter.shape == values.shape:
                parameter.copy_(values)


def _regroup(state: TrainingState, saved: Mapping[str, _GroupNames]) -> None:
    """Give the optimizers the groups that they had, which a callback may have added or changed."""
    outside = outside_parameters(state)
    count = sum(names.count(None) for groups in saved.values() for names in groups)
    if count != len(outside):
        raise ValueError(
            f"can't resume: the run's optimizer had {count} parameters that are not the model's, "
            f"and this one has {len(outside)}; give it the same ones before calling fit"
        )
    inside, others = dict(state.model.named_parameters()), iter(outside)
    for key, optimizer in named_optimizers(state).items():
        groups = [[inside[name] if name else next(others) for name in each] for each in saved[key]]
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
    if isinstance(values, SparseTensor):
        values = values._values()
    if isinstance(values, Tensor):
        return not (values.is_floating_point() or values.is_complex()) or _is_finite(read(values))
    return bool(np.isfinite(values).all())
