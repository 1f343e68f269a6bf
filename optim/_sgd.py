"""Stochastic gradient descent."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params
from singe.optim._rules import RuleOptimizer, Update


class SGD(RuleOptimizer):
    """Gradient descent. With the gradient g:

        velocity = momentum * velocity + (1 - dampening) * g
        param -= lr * velocity

    The first velocity is g, and with no momentum so is every one.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        momentum: The share of the last velocity that carries on.
        dampening: The share of g that is left out of the velocity.
        weight_decay: weight_decay * param is added to g.
        nesterov: Whether the step looks ahead: lr * (g + momentum * velocity).
        maximize: Whether to climb the gradient.
        foreach, fused: No effect: a group is always updated at once.
    """

    _counts_steps = False
    _never_negative = ("momentum", "dampening", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        fused: bool | None = None,
    ) -> None:
        options = {
            "lr": lr,
            "momentum": momentum,
            "dampening": dampening,
            "weight_decay": weight_decay,
        }
        if nesterov and (not momentum or dampening):
            raise ValueError("Nesterov momentum needs a momentum, and no dampening")
        super().__init__(params, {**options, "nesterov": nesterov, "maximize": maximize})

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0} if group["momentum"] else {}

    def _update(self, group: Group, step: int) -> Update:
        numbers: tuple[float, ...] = (float(group["lr"]), float(group["weight_decay"]))
        flags = {"decays": bool(group["weight_decay"])}
        if not group["momentum"]:
            return Update(_descend, numbers, flags)
        intake = 1.0 if step == 1 else 1.0 - group["dampening"]
        numbers += (float(group["momentum"]), intake)
        return Update(_descend_with_momentum, numbers, {**flags, "nesterov": group["nesterov"]})


def _descend(
    param: Tensor, grad: Tensor, lr: float, decay: float, *, decays: bool
) -> Sequence[Tensor]:
    return [param - lr * (grad + decay * param if decays else grad)]


def _descend_with_momentum(
    param: Tensor, grad: Tensor, velocity: Tensor, *numbers: Any, decays: bool, nesterov: bool
) -> Sequence[Tensor]:
    lr, decay, momentum, intake = numbers
    grad = grad + decay * param if decays else grad
    velocity = momentum * velocity + intake * grad
    return param - lr * (grad + momentum * velocity if nesterov else velocity), velocity
