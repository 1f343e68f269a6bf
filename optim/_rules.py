"""Optimizers that apply one pure rule to each parameter, and so update a whole group at once."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._engine.modes import at_once
from singe._types.dtypes import wide
from singe._types.shape import Shape
from singe.optim._optimizer import Group, Optimizer


class Update(NamedTuple):
    """How to update parameters that have one group and one step count.

    `rule(param, grad, *state, *numbers, **flags)` gives the new parameter and state. Numbers are
    data, so they may change at every step; flags choose the code.
    """

    rule: Callable[..., Sequence[Tensor]]
    numbers: tuple[Any, ...]
    flags: dict[str, Any]


class RuleOptimizer(Optimizer):
    """A subclass names its state and gives its rule. This class does the rest."""

    _writes_in_place = True
    _counts_steps = True  # if not, `_update` only learns whether a step is the first
    _host_state: tuple[str, ...] = ()  # the floats that `_advance` keeps for each parameter

    def _initial_state(self, group: Group) -> dict[str, float]:
        """The tensors that the rule keeps for each parameter, and the value that fills each."""
        raise NotImplementedError

    def _state_shape(self, name: str, shape: Shape) -> Shape:
        """The shape of one of those tensors, given its parameter's."""
        return shape

    def _advance(self, group: Group, state: dict[str, Any]) -> tuple[float, ...]:
        """Bring the `_host_state` up to this step, and give what `_update` takes after `step`."""
        raise NotImplementedError

    def _update(self, group: Group, step: int) -> Update:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = singe.enable_grad(closure)() if closure else None
        self._step_unless(None)
        return loss

    def _step_unless(self, skip: Tensor | None) -> None:
        def step_groups() -> None:
            for group in self.param_groups:
                self._step_group(group, skip)

        self._update_by(step_groups)

    def _step_group(self, group: Group, skip: Tensor | None) -> None:
        initial = self._initial_state(group)
        counts_steps, has_host_state, states = self._counts_steps, self._host_state, self.state
        alike: defaultdict[tuple[Any, int, tuple[float, ...]], list[Tensor]] = defaultdict(list)
        for param in group["params"]:
            if (grad := param._grad) is None:
                continue
            state, spec, step = states[param], param._value.spec, 2
            tensors = [param, grad]
            for name in initial:
                held = state.get(name)
                if held is None:
                    shape, step = self._state_shape(name, spec.shape), 1
                    held = state[name] = _filled(param, shape, initial[name])
                elif held._value.spec is not spec:  # as when the model was moved or cast
                    self._check_shapes(param, state)
                    held = state[name] = held.to(param)
                tensors.append(held)
            if counts_steps:  # other libraries count in tensors, or for a whole group
                step = state["step"] = int(state.get("step") or group.get("step", 0)) + 1
            floats = self._advance(group, state) if has_host_state else ()
            alike[spec.device, step, floats].extend(tensors)
        for (device, step, floats), tensors in alike.items():
            update, maximize = self._update(group, step, *floats), group.get("maximize", False)
            _apply(
                update, tensors, len(initial), maximize, None if skip is None else skip.to(device)
            )

    def _restored(self, param: Tensor, saved: Mapping[str, Any]) -> dict[str, Any]:
        state = super()._restored(param, saved)
        if "step" in state:
            state["step"] = int(state["step"])  # counted on the host
        state.update({name: float(saved[name]) for name in self._host_state if name in saved})
        self._check_shapes(param, state)
        return state

    def _check_shapes(self, param: Tensor, state: dict[str, Any]) -> None:
        for name, held in state.items():
            is_checked = isinstance(held, Tensor) and name not in ("step", *self._host_state)
            if is_checked and held.shape != self._state_shape(name, param.shape):
                raise ValueError(
                    f"the optimizer's {name} has the shape {held.shape}, but its parameter has "
                    f"{param.shape}; is this state another model's, or in another order?"
                )


def can_skip(optimizer: Optimizer) -> bool:
    """Whether all that its `step` does is to apply a rule, so that `step_unless` can stand in."""
    is_plain = getattr(optimizer.step, "__func__", None) is RuleOptimizer.step
    return is_plain and not (optimizer._hooks_for("step_pre") or optimizer._hooks_for("step_post"))


def step_unless(optimizer: Optimizer, skip: Tensor) -> None:
    """Step, but keep every tensor as it is if `skip` is true, which only the device need know.

    The steps are counted on the host either way.
    """
    assert isinstance(optimizer, RuleOptimizer)
    optimizer._step_unless(skip)


def _apply(
    update: Update, tensors: list[Tensor], state_count: int, maximize: bool, skip: Tensor | None
) -> None:
    """`tensors` has each parameter, followed by its gradient and its state."""
    targets = tensors.copy()
    del targets[1 :: state_count + 2]  # the gradients
    device = tensors[0]._value.spec.device
    numbers = [each.to(device) if isinstance(each, Tensor) else each for each in update.numbers]
    operands = [*numbers, *tensors, *([] if skip is None else [skip])]
    _update_all.into(
        targets, operands, rule=update.rule, maximize=maximize, may_skip=skip is not None,
        counts=(len(update.numbers), state_count), flags=tuple(update.flags.items()),
    )  # fmt: skip


@composite
def _update_all(
    *operands: Any,
    rule: Callable[..., Sequence[Tensor]],
    counts: tuple[int, int],
    flags: tuple[tuple[str, Any], ...],
    maximize: bool,
    may_skip: bool,
) -> tuple[Tensor, ...]:
    """The operands: the numbers, each parameter with its gradient and state, and any skip flag."""
    number_count, state_count = counts
    numbers, width = operands[:number_count], 2 + state_count
    results = []
    for start in range(number_count, len(operands) - may_skip, width):
        dtype = operands[start].dtype
        param, grad, *state = map(_as_wide_reals, operands[start : start + width])
        updated = rule(param, -grad if maximize else grad, *state, *numbers, **dict(flags))
        if may_skip:
            updated = [singe.where(operands[-1], *pair) for pair in zip([param, *state], updated)]
        results += [singe.view_as_complex(x) if dtype.kind == "c" else x.to(dtype) for x in updated]
    return tuple(results)


def _as_wide_reals(tensor: Tensor) -> Tensor:
    return singe.view_as_real(tensor) if tensor.is_complex() else tensor.to(wide(tensor.dtype))


def _filled(param: Tensor, shape: Shape, value: float) -> Tensor:
    filler: Any = complex(value, value) if param.is_complex() else value
    with at_once():  # made now, so that the first step needs no plan of its own
        return param.new_full(shape, filler)
