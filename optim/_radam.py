"""RAdam."""

import math
from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._moments import MomentOptimizer, decay_of, decayed, moved, rates_of
from singe.optim._optimizer import Group, Params
from singe.optim._rules import Update


class RAdam(MomentOptimizer):
    """`Adam`, rectified so that it needs no warm-up (Liu et al.). At step t, with Adam's m and v:

        rho_inf = 2 / (1 - beta2) - 1
        rho = rho_inf - 2 * t * beta2**t / (1 - beta2**t)
        r = sqrt((rho - 4) * (rho - 2) * rho_inf / ((rho_inf - 4) * (rho_inf - 2) * rho))
        param -= lr * m / (1 - beta1**t) * (r * sqrt(1 - beta2**t) / (sqrt(v) + eps))

    While rho <= 5, the last factor is 1.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        betas: (beta1, beta2), how slowly m and v forget.
        eps: Keeps the divisor from 0.
        weight_decay: weight_decay * param is added to the gradient.
        decoupled_weight_decay: Whether the decay shrinks the parameters instead, as in `AdamW`.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize}
        super().__init__(params, {**options, **flags})

    def _update(self, group: Group, step: int) -> Update:
        lr, beta1, beta2 = map(float, (group["lr"], *group["betas"]))
        step_size, limit = lr / (1 - beta1**step), 2 / (1 - beta2) - 1
        rho = limit - 2 * step * beta2**step / (1 - beta2**step)
        if adapts := rho > 5:
            rectifier = (rho - 4) * (rho - 2) * limit / ((limit - 4) * (limit - 2) * rho)
            step_size *= math.sqrt(rectifier * (1 - beta2**step))
        decay, how = decay_of(group)
        numbers = (step_size, *rates_of(group), float(group["eps"]), decay)
        return Update(_radam, numbers, {"how": how, "adapts": adapts})


def _radam(
    param: Tensor, grad: Tensor, *operands: Any, how: str | None, adapts: bool
) -> Sequence[Tensor]:
    mean, square, step_size, mean_rate, square_rate, eps, decay = operands
    param, grad = decayed(param, grad, decay, how)
    mean, square = moved(mean, grad, mean_rate), moved(square, grad * grad, square_rate)
    direction = mean / (square.sqrt() + eps) if adapts else mean
    return param - step_size * direction, mean, square
