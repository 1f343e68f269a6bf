"""Lion."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._moments import moved, rates_of
from singe.optim._optimizer import Group, Params, check_betas
from singe.optim._rules import RuleOptimizer, Update


class Lion(RuleOptimizer):
    """Steps of one size, along the sign of a momentum (Chen et al.). With the gradient g:

        param = param * (1 - lr * weight_decay) - lr * sign(beta1 * m + (1 - beta1) * g)
        m = beta2 * m + (1 - beta2) * g

    It keeps half the state of `AdamW`, and wants an `lr` 3 to 10 times smaller.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The size of each element's step.
        betas: (beta1, beta2), the share of m in the step and in the next m.
        weight_decay: How fast the parameters shrink.
        maximize: Whether to climb the gradient.
    """

    _counts_steps = False
    _never_negative = ("weight_decay",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-4,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.0,
        *,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "betas": betas, "weight_decay": weight_decay}
        super().__init__(params, {**options, "maximize": maximize})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_betas(group["betas"], 2)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0}

    def _update(self, group: Group, step: int) -> Update:
        lr = float(group["lr"])
        return Update(_lion, (lr, 1 - lr * group["weight_decay"], *rates_of(group)), {})


def _lion(param: Tensor, grad: Tensor, mean: Tensor, *numbers: Any) -> Sequence[Tensor]:
    lr, kept_share, step_rate, mean_rate = numbers
    direction = moved(mean, grad, step_rate).sign()
    return param * kept_share - lr * direction, moved(mean, grad, mean_rate)
