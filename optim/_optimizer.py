"""What all optimizers share: parameter groups, state, and saving it."""

from __future__ import annotations

import copy
import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

import singe
from singe import Tensor
from singe._engine.aliasing import alias_of, return_to
from singe._engine.updates import updating
from singe._ops.gradients import clear_grads
from singe.nn._uninitialized import is_lazy
from singe.optim._hooks import Hooked

Group = dict[str, Any]
# Tensors, (name, tensor) pairs or groups. To mypy, a list of unlike groups is a list of objects.
Params = Iterable[Any]

Result = TypeVar("Result")

_NUMERIC = (int, float, tuple)
_WHILE_STEPPING = ("_is_stepping", "_is_updating")


class _Required:
    def __repr__(self) -> str:
        return "<required parameter>"


required: Any = _Required()  # the default of an option that each group must then give


class Optimizer(Hooked):
    """The base of every optimizer: define `step`, and keep what it remembers in `state[param]`.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        defaults: The options of each group that doesn't give its own.
    """

    _never_negative: tuple[str, ...] = ()  # the options, apart from lr, that go from 0 up
    _is_stepping = _is_updating = False
    _is_wrapper = True  # until `__init__` runs: its `step` only calls another optimizer's
    _writes_in_place = False  # it is known never to set a parameter's `.data`

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if "step" in vars(cls):
            cls._writes_in_place = vars(cls).get("_writes_in_place", False)
            step = vars(cls)["step"]  # which, if it is a rule's, marks its own update
            cls.step = _with_hooks(step if cls._writes_in_place else _as_update(step))  # type: ignore[method-assign]

    def __init__(self, params: Params, defaults: dict[str, Any]) -> None:
        if isinstance(params, Tensor) or hasattr(params, "parameters"):
            raise TypeError("an optimizer takes a list of tensors, as from model.parameters()")
        self._is_wrapper = False
        self.defaults = defaults
        self.state: defaultdict[Tensor, dict[str, Any]] = defaultdict(dict)
        self.param_groups: list[Group] = []
        self._check_group({**defaults, "params": []})
        items: list[Any] = list(params)
        if not items:
            raise ValueError("the optimizer got no parameters; was the generator already used up?")
        for group in items if isinstance(items[0], dict) else [{"params": items}]:
            self.add_param_group(group)

    def add_param_group(self, param_group: Group) -> None:
        """Add parameters with options of their own."""
        given = param_group["params"]
        if isinstance(given, set):
            raise TypeError("parameters must come in a fixed order; pass a list, not a set")
        items = [given] if isinstance(given, Tensor) else list(given)
        params = [item[1] if isinstance(item, tuple) else item for item in items]
        if strangers := [type(param) for param in params if not isinstance(param, Tensor)]:
            raise TypeError(f"an optimizer takes singe's tensors, not {strangers[0]}")
        if not all(param.is_leaf for param in params):
            raise ValueError("only leaf tensors, such as parameters, can be optimized")
        taken = {param for group in self.param_groups for param in group["params"]}
        if not taken.isdisjoint(params):
            raise ValueError("a parameter is in two groups; put each in one")
        group = {**self.defaults, **param_group, "params": list(dict.fromkeys(params))}
        if names := {item[1]: item[0] for item in items if isinstance(item, tuple)}:
            group["param_names"] = [names.get(param) for param in group["params"]]
        if lacking := [name for name, value in group.items() if value is required]:
            raise ValueError(f"a group has no {lacking[0]}; give it one, or give the optimizer one")
        self._check_group(group)
        self.param_groups.append(group)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Update the parameters from their gradients. Returns the loss that `closure` gives."""
        raise NotImplementedError

    def _update_by(self, work: Callable[[], Result]) -> Result:
        """Call `work` as one update: it ends a deferred step, and is undone if that step fails."""
        if self._is_updating or self._is_wrapper:
            return work()
        devices = {param._value.spec.device for param in self._initialized()}
        self._is_updating = True
        try:
            with updating(devices, self._prepare_undo):
                return work()
        finally:
            self._is_updating = False

    def _initialized(self) -> list[Tensor]:
        """The parameters, but for those of lazy layers that have not been called."""
        groups = self.param_groups
        return [p for group in groups for p in group["params"] if p._edge or not is_lazy(p)]

    def _prepare_undo(self) -> Callable[[], None]:
        """The tape restores the tensors' values. This restores all else."""
        state, before = self.state, dict(self.state)
        # A subclass may keep other things than dicts there, under names.
        copies = [each.copy() if isinstance(each, dict) else None for each in before.values()]
        params = [] if self._writes_in_place else self._initialized()
        storages = [(param, alias_of(param)) for param in params]

        def undo() -> None:
            for param, alias in storages:
                return_to(param, alias)
            state.clear()
            for (param, entries), old_entries in zip(before.items(), copies):
                if old_entries is not None:
                    entries.clear()
                    entries.update(old_entries)
                state[param] = entries

        return undo

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop the gradient of every parameter, or else zero it in place."""
        for group in self.param_groups:
            clear_grads(group["params"], set_to_none)

    def state_dict(self) -> dict[str, Any]:
        """The options and the state, with parameters numbered in order, as PyTorch has them."""
        for hook in self._hooks_for("state_dict_pre"):
            hook(self)
        params = [param for group in self.param_groups for param in group["params"]]
        numbers = {param: number for number, param in enumerate(params)}
        state = {
            numbers[key] if isinstance(key, Tensor) else key: (
                dict(held) if isinstance(held, dict) else held
            )
            for key, held in self.state.items()
            if not isinstance(held, dict) or held
        }
        groups = [
            {**group, "params": [numbers[param] for param in group["params"]]}
            for group in self.param_groups
        ]
        return self._through_hooks("state_dict_post", {"state": state, "param_groups": groups})

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Take options and state from `state_dict`, ours or PyTorch's; all of them, or none."""
        state_dict = self._through_hooks("load_state_dict_pre", dict(state_dict))
        saved_groups = state_dict["param_groups"]
        self._check_saved(saved_groups)
        params = {
            number: param
            for saved, group in zip(saved_groups, self.param_groups)
            for number, param in zip(saved["params"], group["params"])
        }
        state = {
            params.get(key, key): self._restored(params[key], held) if key in params else held
            for key, held in state_dict["state"].items()
        }
        for saved, group in zip(saved_groups, self.param_groups):
            group.update(copy.deepcopy(saved), params=group["params"])
        self.__setstate__({"state": defaultdict(dict, state), "param_groups": self.param_groups})
        for hook in self._hooks_for("load_state_dict_post"):
            hook(self)

    def __getstate__(self) -> dict[str, Any]:
        """As in PyTorch, a copy has no hooks."""
        return {
            k: v for k, v in vars(self).items() if not (_is_for_hooks(k) or k in _WHILE_STEPPING)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        """It also ends `load_state_dict`, so a subclass may bring older state up to date here."""
        vars(self).update(state)
        self._is_wrapper = "param_groups" not in vars(self)

    def _check_saved(self, saved_groups: list[Group]) -> None:
        theirs, ours = (
            [len(g["params"]) for g in each] for each in (saved_groups, self.param_groups)
        )
        if theirs != ours:
            raise ValueError(f"the saved groups hold {theirs} parameters, but these hold {ours}")
        if type(self).__setstate__ is not Optimizer.__setstate__:  # which fills in what is missing
            return
        # Older versions of PyTorch lack some of today's switches, but none of the numbers.
        needed = {name for name, value in self.defaults.items() if type(value) in _NUMERIC}
        if missing := sorted({name for saved in saved_groups for name in needed - set(saved)}):
            raise ValueError(
                f"the saved groups have no {' or '.join(missing)}, so they are not from "
                f"{type(self).__name__}; load them into the kind of optimizer that saved them"
            )

    def _check_group(self, group: Group) -> None:
        """Raise if this optimizer can't work with a new group."""
        if (lr := group.get("lr")) is not None and lr is not required:
            check_range(0, math.inf, lr=lr)
        check_range(0, math.inf, **{name: group[name] for name in self._never_negative})

    def _restored(self, param: Tensor, saved: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of one parameter's saved state, on its device and in its dtype."""
        return {
            name: copy.deepcopy(value) if name == "step" else _fitted(value, param)
            for name, value in saved.items()
        }

    def __repr__(self) -> str:
        options = [{k: v for k, v in group.items() if k != "params"} for group in self.param_groups]
        return f"{type(self).__name__}({options})"


def _as_update(step: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(step)
    def update(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if any(map(callable, (*args, *kwargs.values()))):  # a closure's passes are no part of it
            return step(self, *args, **kwargs)
        return self._update_by(functools.partial(step, self, *args, **kwargs))

    return update


def _with_hooks(update: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(update)
    def hooked_update(self: Optimizer, *args: Any, **kwargs: Any) -> Any:
        if self._is_stepping or not self._has_step_hooks():  # the first is `super().step()`
            return update(self, *args, **kwargs)
        self._is_stepping = True
        try:
            return self._step_between_hooks(update, (self, *args), kwargs)
        finally:
            del self._is_stepping

    return hooked_update


def _is_for_hooks(name: str) -> bool:
    return name.startswith("_optimizer_") and name.endswith("_hooks")


def _fitted(value: Any, param: Tensor) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_fitted(item, param) for item in value)
    if type(value) is dict:
        return {key: _fitted(item, param) for key, item in value.items()}
    if not isinstance(value, Tensor | np.ndarray):
        return copy.deepcopy(value)
    tensor = singe.tensor(value, device=param.device)
    return tensor.to(param) if tensor.is_floating_point() and param.is_floating_point() else tensor


def check_range(low: float, high: float, **options: Any) -> None:
    """Refuse options that are not in [low, high)."""
    for name, value in options.items():
        if not low <= value < high:
            raise ValueError(f"{name} must be in [{low}, {high}), not {value}")


def check_betas(betas: Sequence[float], count: int) -> None:
    if len(betas) != count:
        raise ValueError(f"betas are {count} numbers, not {betas}")
    check_range(0, 1, **{f"beta{number}": beta for number, beta in enumerate(betas, 1)})
