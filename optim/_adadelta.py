"""Adadelta."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params, check_range
from singe.optim._rules import RuleOptimizer, Update


class Adadelta(RuleOptimizer):
    """Scales each step by the size of past steps over that of past gradients. With the gradient g:

        v = rho * v + (1 - rho) * g**2
        delta = sqrt((u + eps) / (v + eps)) * g
        u = rho * u + (1 - rho) * delta**2
        param -= lr * delta

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        rho: How slowly u and v forget.
        eps: Keeps the divisor from 0, and sets the size of the first steps.
        weight_decay: weight_decay * param is added to g.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    _never_negative = ("eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**options, "rho": rho, "maximize": maximize})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_range(0, 1, rho=group["rho"])

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"square_avg": 0, "acc_delta": 0}

    def _update(self, group: Group, step: int) -> Update:
        lr, eps, decay, rho = (float(group[name]) for name in ("lr", "eps", "weight_decay", "rho"))
        return Update(_adadelta, (lr, eps, decay, 1 - rho), {"decays": bool(decay)})


def _adadelta(
    param: Tensor, grad: Tensor, square: Tensor, moved: Tensor, *numbers: Any, decays: bool
) -> Sequence[Tensor]:
    lr, eps, decay, rate = numbers
    grad = grad + decay * param if decays else grad
    square = square + (grad * grad - square) * rate
    delta = ((moved + eps) / (square + eps)).sqrt() * grad
    return param - lr * delta, square, moved + (delta * delta - moved) * rate
