"""RMSprop."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params
from singe.optim._rules import RuleOptimizer, Update


class RMSprop(RuleOptimizer):
    """Divides each step by the gradient's running root mean square. With the gradient g:

        v = alpha * v + (1 - alpha) * g**2
        velocity = momentum * velocity + g / (sqrt(v) + eps)
        param -= lr * velocity

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        alpha: How slowly v forgets.
        eps: Keeps the divisor from 0.
        weight_decay: weight_decay * param is added to g.
        momentum: The share of the last step that carries on.
        centered: Whether the square of g's running mean is taken from v, to leave its variance.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    _never_negative = ("momentum", "alpha", "eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        options = {
            "lr": lr,
            "momentum": momentum,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
        }
        super().__init__(params, {**options, "centered": centered, "maximize": maximize})

    def _initial_state(self, group: Group) -> dict[str, float]:
        optional = {"grad_avg": group["centered"], "momentum_buffer": group["momentum"]}
        return {"square_avg": 0} | {name: 0 for name, is_on in optional.items() if is_on}

    def _update(self, group: Group, step: int) -> Update:
        names = ("lr", "eps", "weight_decay", "momentum", "alpha")
        lr, eps, decay, momentum, alpha = (float(group[name]) for name in names)
        flags = {
            "decays": bool(group["weight_decay"]),
            "centered": group["centered"],
            "has_momentum": bool(group["momentum"]),
        }
        return Update(_rmsprop, (lr, eps, decay, momentum, alpha, 1 - alpha), flags)


def _rmsprop(
    param: Tensor,
    grad: Tensor,
    square: Tensor,
    *rest: Any,
    decays: bool,
    centered: bool,
    has_momentum: bool,
) -> Sequence[Tensor]:
    *optional, lr, eps, decay, momentum, alpha, rate = rest  # the mean and the velocity, if kept
    grad = grad + decay * param if decays else grad
    variance = square = square * alpha + grad * rate * grad
    state = [square]
    if centered:
        mean = optional[0] + (grad - optional[0]) * rate
        variance = square - mean * mean
        state.append(mean)
    direction = grad / (variance.sqrt() + eps)
    if has_momentum:
        direction = momentum * optional[-1] + direction
        state.append(direction)
    return param - lr * direction, *state
