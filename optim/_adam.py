"""Adam and AdamW."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params, check_betas
from singe.optim._rules import RuleOptimizer, Update


class Adam(RuleOptimizer):
    """Kingma and Ba's Adam. At step t, with the gradient g:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        param -= lr * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + eps)

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        betas: (beta1, beta2), how slowly m and v forget.
        eps: Keeps the divisor from 0.
        weight_decay: weight_decay * param is added to g.
        amsgrad: Whether to divide by the largest v so far.
        maximize: Whether to climb the gradient.
        decoupled_weight_decay: Whether the decay shrinks the parameters instead, as in `AdamW`.
        foreach, capturable, fused: No effect: a group is always updated at once.
    """

    _never_negative = ("eps", "weight_decay")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        decoupled_weight_decay: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        fused: bool | None = None,
    ) -> None:
        options = {"lr": lr, "eps": eps, "weight_decay": weight_decay}
        flags = {
            "amsgrad": amsgrad,
            "maximize": maximize,
            "decoupled_weight_decay": decoupled_weight_decay,
        }
        super().__init__(params, {**options, "betas": betas, **flags})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_betas(group["betas"], 2)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"exp_avg": 0, "exp_avg_sq": 0} | ({"max_exp_avg_sq": 0} if group["amsgrad"] else {})

    def _update(self, group: Group, step: int) -> Update:
        lr, beta1, beta2, decay = map(float, (group["lr"], *group["betas"], group["weight_decay"]))
        numbers = (
            lr / (1 - beta1**step),
            1 / math.sqrt(1 - beta2**step),
            1.0 - beta1,
            beta2,
            1.0 - beta2,
            float(group["eps"]),
        )
        flags = {"decays": bool(decay), "amsgrad": group["amsgrad"]}
        if group["decoupled_weight_decay"]:
            return Update(_shrink_then_adam, (*numbers, 1.0 - lr * decay), flags)
        return Update(_penalize_then_adam, (*numbers, decay), flags)


class AdamW(Adam):
    """`Adam`, with a weight decay that the moments don't see. At step t, with the gradient g:

        m = beta1 * m + (1 - beta1) * g
        v = beta2 * v + (1 - beta2) * g**2
        param *= 1 - lr * weight_decay
        param -= lr * (m / (1 - beta1**t)) / (sqrt(v / (1 - beta2**t)) + eps)

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        betas: (beta1, beta2), how slowly m and v forget.
        eps: Keeps the divisor from 0.
        weight_decay: How fast the parameters shrink. Biases and norms usually get a group with 0.
        amsgrad: Whether to divide by the largest v so far.
        maximize: Whether to climb the gradient.
        foreach, capturable, fused: No effect: a group is always updated at once.
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        amsgrad: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        capturable: bool = False,
        fused: bool | None = None,
    ) -> None:
        super().__init__(
            params,
            lr,
            betas,
            eps,
            weight_decay,
            amsgrad,
            maximize=maximize,
            decoupled_weight_decay=True,
        )

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        super().load_state_dict(state_dict)
        for group in self.param_groups:  # the state may be Adam's
            group["decoupled_weight_decay"] = True


def _shrink_then_adam(
    param: Tensor, grad: Tensor, *operands: Any, decays: bool, amsgrad: bool
) -> Sequence[Tensor]:
    *rest, kept_share = operands
    return _adam(param * kept_share if decays else param, grad, *rest, amsgrad=amsgrad)


def _penalize_then_adam(
    param: Tensor, grad: Tensor, *operands: Any, decays: bool, amsgrad: bool
) -> Sequence[Tensor]:
    *rest, decay = operands
    return _adam(param, grad + decay * param if decays else grad, *rest, amsgrad=amsgrad)


def _adam(param: Tensor, grad: Tensor, *operands: Any, amsgrad: bool) -> Sequence[Tensor]:
    *state, step_size, root_correction, mean_rate, beta2, square_rate, eps = operands
    mean, square = state[:2]
    mean = mean + (grad - mean) * mean_rate
    square = square * beta2 + grad * square_rate * grad
    peak = state[2].maximum(square) if amsgrad else square  # only AMSGrad remembers the highest
    deviation = peak.sqrt() * root_correction + eps
    param = param - step_size * (mean / deviation)
    return (param, mean, square, peak) if amsgrad else (param, mean, square)
