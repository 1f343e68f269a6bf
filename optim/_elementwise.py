"""Optimizers that treat each element on its own, and so update a whole group in one kernel."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import singe
from singe import Tensor
from singe._engine.aliasing import overwrite
from singe._engine.composite import composite
from singe._engine.dtypes import wide
from singe._engine.modes import switched
from singe.optim._optimizer import Group, Optimizer


class Update(NamedTuple):
    """How to update parameters that have one group and one step count.

    `rule(param, grad, *state, *numbers, **flags)` gives the new parameter and state. Numbers are
    data, so they may change at every step; flags choose the code.
    """

    rule: Callable[..., Sequence[Tensor]]
    numbers: tuple[Any, ...]
    flags: dict[str, Any]


class ElementwiseOptimizer(Optimizer):
    def _initial_state(self, group: Group) -> dict[str, float]:
        """The tensors that the rule keeps for each parameter, and the value that fills each."""
        raise NotImplementedError

    def _update(self, group: Group, step: int) -> Update:
        raise NotImplementedError

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = singe.enable_grad(closure)() if closure else None
        with switched(grad=False):
            for group in self.param_groups:
                initial = self._initial_state(group)
                alike: dict[tuple[Any, int], list[Tensor]] = {}
                for param in group["params"]:
                    if param._grad is not None:
                        step = self._advance(param, initial)
                        alike.setdefault((param._value.spec.device, step), []).append(param)
                for (_, step), params in alike.items():
                    self._apply(self._update(group, step), params, list(initial), group["maximize"])
        return loss

    def _advance(self, param: Tensor, initial: dict[str, float]) -> int:
        state = self.state[param]
        step = state["step"] = state.get("step", 1 if state else 0) + 1
        for name, value in initial.items():
            if state.get(name) is None:
                with switched(
                    tapes=None
                ):  # made now, so that the first step needs no plan of its own
                    state[name] = singe.full_like(param, value)
            elif state[name]._value.spec is not param._value.spec:
                if state[name].shape != param.shape:
                    raise ValueError(
                        f"the optimizer's {name} is {state[name]._spec}, for {param._spec}"
                    )
                state[name] = state[name].to(param)
        return step

    def _apply(
        self, update: Update, params: list[Tensor], names: list[str], maximize: bool
    ) -> None:
        operands, targets = [], []
        for param in params:
            state = self.state[param]
            tensors = [state[name] for name in names]
            operands += [param, param._grad, *tensors]
            targets += [param, *tensors]
        results: Any = _update_all(
            *update.numbers, *operands, rule=update.rule, counts=(len(update.numbers), len(names)),
            flags=tuple(update.flags.items()), maximize=maximize,
        )  # fmt: skip
        for target, result in zip(targets, results if len(targets) > 1 else [results]):
            overwrite(target, result)


@composite
def _update_all(
    *operands: Any,
    rule: Callable[..., Sequence[Tensor]],
    counts: tuple[int, int],
    flags: tuple[tuple[str, Any], ...],
    maximize: bool,
) -> tuple[Tensor, ...]:
    """The operands are the numbers, then each parameter with its gradient and its state."""
    first, width = counts[0], counts[1] + 2
    results = []
    for start in range(first, len(operands), width):
        dtype = operands[start].dtype
        param, grad, *state = (each.to(wide(dtype)) for each in operands[start : start + width])
        updated = rule(param, -grad if maximize else grad, *state, *operands[:first], **dict(flags))
        results += [each.to(dtype) for each in updated]
    return tuple(results)
