"""Rprop."""

from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe.optim._optimizer import Group, Params
from singe.optim._rules import RuleOptimizer, Update


class Rprop(RuleOptimizer):
    """Steps against each gradient's sign, by a size of its own, for full batches (Riedmiller):

        param -= step_size * sign(grad)

    An element's step size grows while its gradient keeps its sign. When that flips, the size
    shrinks, and the element rests for a step.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The first step size.
        etas: The factors by which a step size shrinks and grows.
        step_sizes: The least and the greatest step size.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "etas": etas, "step_sizes": step_sizes}
        super().__init__(params, {**options, "maximize": maximize})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        if len(etas := group["etas"]) != 2 or not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas are a number between 0 and 1, and one above 1; not {etas}")

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"prev": 0, "step_size": float(group["lr"])}

    def _update(self, group: Group, step: int) -> Update:
        return Update(_rprop, tuple(map(float, (*group["etas"], *group["step_sizes"]))), {})


def _rprop(
    param: Tensor, grad: Tensor, last: Tensor, size: Tensor, *numbers: Any
) -> Sequence[Tensor]:
    shrink, grow, least, most = numbers
    agreement = grad * last
    size = singe.where(agreement == 0, size, singe.where(agreement > 0, size * grow, size * shrink))
    size = size.clamp(least, most)
    grad = singe.where(agreement < 0, 0, grad)
    return param - grad.sign() * size, grad, size
