"""Adamax."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._moments import moved
from singe.optim._optimizer import Group, Params, check_betas
from singe.optim._rules import RuleOptimizer, Update


class Adamax(RuleOptimizer):
    """`Adam` with the largest recent gradient as its scale. At step t, with the gradient g:

        m = beta1 * m + (1 - beta1) * g
        u = max(beta2 * u, abs(g) + eps)
        param -= lr * (m / (1 - beta1**t)) / u

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        betas: (beta1, beta2), how slowly m and u forget.
        eps: Keeps the divisor from 0.
        weight_decay: weight_decay * param is added to g.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    _never_negative = ("eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        capturable: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**options, "maximize": maximize})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_betas(group["betas"], 2)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_inf": 0}

    def _update(self, group: Group, step: int) -> Update:
        lr, beta1, beta2, decay = map(float, (group["lr"], *group["betas"], group["weight_decay"]))
        numbers = (lr / (1 - beta1**step), 1 - beta1, beta2, float(group["eps"]), decay)
        return Update(_adamax, numbers, {"decays": bool(decay)})


def _adamax(
    param: Tensor, grad: Tensor, mean: Tensor, peak: Tensor, *numbers: Any, decays: bool
) -> Sequence[Tensor]:
    step_size, mean_rate, beta2, eps, decay = numbers
    grad = grad + decay * param if decays else grad
    mean = moved(mean, grad, mean_rate)
    peak = (peak * beta2).maximum(grad.abs() + eps)
    return param - step_size * (mean / peak), mean, peak
