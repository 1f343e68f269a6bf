"""Adan."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._moments import moved, rates_of
from singe.optim._optimizer import Group, Params, check_betas
from singe.optim._rules import RuleOptimizer, Update


class Adan(RuleOptimizer):
    """Adaptive Nesterov momentum (Xie et al.). With the gradient g, and d its change in this step:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * d
        n = beta3 * n + (1 - beta3) * (g + beta2 * d)**2
        param = (param - lr * (m + beta2 * v) / (sqrt(n) + eps)) / (1 + lr * weight_decay)

    At step t, each average is first divided by its 1 - beta**t.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        betas: (beta1, beta2, beta3), how slowly m, v and n forget.
        eps: Keeps the divisor from 0.
        weight_decay: How fast the parameters shrink.
        no_prox: Whether the decay comes before the step, as in `AdamW`.
        maximize: Whether to climb the gradient.
    """

    _never_negative = ("eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float, float] = (0.98, 0.92, 0.99),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        no_prox: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, {**options, "no_prox": no_prox, "maximize": maximize})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_betas(group["betas"], 3)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return dict.fromkeys(("exp_avg", "exp_avg_diff", "exp_avg_sq", "neg_pre_grad"), 0)

    def _update(self, group: Group, step: int) -> Update:
        lr, beta1, beta2, beta3 = map(float, (group["lr"], *group["betas"]))
        gains = lr / (1 - beta1**step), lr * beta2 / (1 - beta2**step), 1 / (1 - beta3**step)
        decay = lr * group["weight_decay"]
        shrinks = (1 - decay, 1.0) if group["no_prox"] else (1.0, 1 / (1 + decay))
        numbers = (float(step > 1), beta2, float(group["eps"]), *rates_of(group), *gains, *shrinks)
        return Update(_adan, numbers, {})


def _adan(param: Tensor, grad: Tensor, *operands: Any) -> Sequence[Tensor]:
    mean, drift, square, negated_last, has_last, beta2, eps, *numbers = operands
    mean_rate, drift_rate, square_rate, mean_gain, drift_gain, correction, before, after = numbers
    change = (grad + negated_last) * has_last
    mean, drift = moved(mean, grad, mean_rate), moved(drift, change, drift_rate)
    square = moved(square, (grad + change * beta2).square(), square_rate)
    step = (mean * mean_gain + drift * drift_gain) / ((square * correction).sqrt() + eps)
    return (param * before - step) * after, mean, drift, square, -grad
