"""Adagrad."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params
from singe.optim._rules import RuleOptimizer, Update


class Adagrad(RuleOptimizer):
    """Divides by the root of all squared gradients so far. At step t, with the gradient g:

        total += g**2
        param -= lr / (1 + (t - 1) * lr_decay) * g / (sqrt(total) + eps)

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        lr_decay: How fast that rate falls.
        weight_decay: weight_decay * param is added to g.
        initial_accumulator_value: What `total` starts at.
        eps: Keeps the divisor from 0.
        maximize: Whether to climb the gradient.
        foreach, fused: No effect: a group is always updated at once.
    """

    _never_negative = ("lr_decay", "eps", "weight_decay", "initial_accumulator_value")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = {
            "lr": lr,
            "lr_decay": lr_decay,
            "eps": eps,
            "weight_decay": weight_decay,
            "initial_accumulator_value": initial_accumulator_value,
        }
        super().__init__(params, {**options, "maximize": maximize})

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"sum": group["initial_accumulator_value"]}

    def _update(self, group: Group, step: int) -> Update:
        lr = float(group["lr"]) / (1 + (step - 1) * group["lr_decay"])
        numbers = (lr, float(group["eps"]), float(group["weight_decay"]))
        return Update(_adagrad, numbers, {"decays": bool(group["weight_decay"])})


def _adagrad(
    param: Tensor, grad: Tensor, total: Tensor, *numbers: Any, decays: bool
) -> Sequence[Tensor]:
    lr, eps, decay = numbers
    grad = grad + decay * param if decays else grad
    total = total + grad * grad
    return param - lr * (grad / (total.sqrt() + eps)), total
