"""NAdam."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._moments import MomentOptimizer, decay_of, decayed, moved, rates_of
from singe.optim._optimizer import Group, Params
from singe.optim._rules import Update


class NAdam(MomentOptimizer):
    """`Adam` with Nesterov's momentum (Dozat). At step t, with the gradient g and Adam's m and v:

        mu[t] = beta1 * (1 - 0.96**(t * momentum_decay) / 2)
        ahead = mu[t+1] * m / (1 - prod(mu[1..t+1])) + (1 - mu[t]) * g / (1 - prod(mu[1..t]))
        param -= lr * ahead / (sqrt(v / (1 - beta2**t)) + eps)

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        betas: (beta1, beta2), how slowly m and v forget.
        eps: Keeps the divisor from 0.
        weight_decay: weight_decay * param is added to g.
        momentum_decay: How fast the momentum rises from beta1 / 2 to beta1.
        decoupled_weight_decay: Whether the decay shrinks the parameters instead, as in `AdamW`.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    _never_negative = ("eps", "weight_decay", "momentum_decay")
    _host_state = ("mu_product",)

    def __init__(
        self,
        params: Params,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum_decay: float = 4e-3,
        decoupled_weight_decay: bool = False,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
        capturable: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        flags = {"decoupled_weight_decay": decoupled_weight_decay, "maximize": maximize}
        super().__init__(params, {**options, "momentum_decay": momentum_decay, **flags})

    def _advance(self, group: Group, state: dict[str, Any]) -> tuple[float, ...]:
        state["mu_product"] = float(state.get("mu_product", 1)) * _momentum(group, state["step"])
        return (state["mu_product"],)

    def _update(self, group: Group, step: int, product: float = 1) -> Update:
        lr, now, later = float(group["lr"]), _momentum(group, step), _momentum(group, step + 1)
        gains = lr * (1 - now) / (1 - product), lr * later / (1 - product * later)
        correction, (decay, how) = 1 / (1 - float(group["betas"][1]) ** step), decay_of(group)
        numbers = (*gains, correction, *rates_of(group), float(group["eps"]), decay)
        return Update(_nadam, numbers, {"how": how})


def _momentum(group: Group, step: int) -> float:
    return float(group["betas"][0]) * (1 - 0.96 ** (step * group["momentum_decay"]) / 2)


def _nadam(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *numbers: Any, how: str | None
) -> Sequence[Tensor]:
    grad_gain, mean_gain, correction, mean_rate, square_rate, eps, decay = numbers
    param, grad = decayed(param, grad, decay, how)
    mean, square = moved(mean, grad, mean_rate), moved(square, grad * grad, square_rate)
    deviation = (square * correction).sqrt() + eps
    return param - (grad * grad_gain + mean * mean_gain) / deviation, mean, square
