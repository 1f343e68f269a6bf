"""LAMB."""

from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe.nn.utils import get_total_norm
from singe.optim._moments import MomentOptimizer, moved
from singe.optim._optimizer import Group, Params
from singe.optim._rules import Update


class Lamb(MomentOptimizer):
    """Adam's step, scaled to the size of each parameter, for large batches (You et al.):

        update = (Adam's direction) + weight_decay * param
        param -= lr * norm(param) / norm(update) * update

    The arguments and defaults are those of timm's.

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        bias_correction: Whether the moments are divided by 1 - beta**t.
        betas, eps: As in `Adam`.
        weight_decay: How much of the parameter joins its update.
        grad_averaging: Whether a gradient enters the first moment times 1 - beta1, or whole.
        max_grad_norm: The norm that all gradients together are first clipped to, or None.
        trust_clip: Whether the ratio of norms is limited to 1.
        always_adapt: Whether that ratio also applies to groups with no weight decay.
        maximize: Whether to climb the gradient.
    """

    _grad_scale: Tensor | float = 1.0  # during a step, what clipping multiplies the gradients by

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        bias_correction: bool = True,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-6,
        weight_decay: float = 0.01,
        grad_averaging: bool = True,
        max_grad_norm: float | None = 1.0,
        trust_clip: bool = False,
        always_adapt: bool = False,
        *,
        maximize: bool = False,
    ) -> None:
        if max_grad_norm is not None and not max_grad_norm > 0:
            raise ValueError(f"max_grad_norm must be above 0, or None; not {max_grad_norm}")
        options = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        moments = {"bias_correction": bias_correction, "grad_averaging": grad_averaging}
        trust = {"trust_clip": trust_clip, "always_adapt": always_adapt}
        others = {"max_grad_norm": max_grad_norm, "maximize": maximize}
        super().__init__(params, {**options, **moments, **trust, **others})

    def _step_unless(self, skip: Tensor | None) -> None:
        grads = [p._grad for g in self.param_groups for p in g["params"] if p._grad is not None]
        if (most := self.defaults["max_grad_norm"]) is not None and grads:
            self._grad_scale = (most / get_total_norm(grads)).clamp(max=1).detach()
        try:
            super()._step_unless(skip)
        finally:
            vars(self).pop("_grad_scale", None)

    def _update(self, group: Group, step: int) -> Update:
        lr, beta1, beta2, decay = map(float, (group["lr"], *group["betas"], group["weight_decay"]))
        first, second = (1 - b**step if group["bias_correction"] else 1.0 for b in (beta1, beta2))
        mean = (beta1, 1 - beta1 if group["grad_averaging"] else 1.0, 1 / first)
        numbers = (self._grad_scale, lr, *mean, 1 - beta2, 1 / second, float(group["eps"]), decay)
        flags = {"adapts": bool(decay or group["always_adapt"]), "clips": group["trust_clip"]}
        return Update(_lamb, numbers, flags)


def _lamb(
    param: Tensor, grad: Tensor, mean: Tensor, square: Tensor, *numbers: Any, **flags: bool
) -> Sequence[Tensor]:
    scale, lr, beta1, share, mean_correction, square_rate, square_correction, eps, decay = numbers
    grad = grad * scale
    mean, square = mean * beta1 + grad * share, moved(square, grad * grad, square_rate)
    update = mean * mean_correction / ((square * square_correction).sqrt() + eps) + decay * param
    if flags["adapts"]:
        size, length = param.square().sum().sqrt(), update.square().sum().sqrt()
        trust = singe.where((size > 0) & (length > 0), size / length, 1.0)
        update = update * (trust.clamp(max=1) if flags["clips"] else trust)
    return param - lr * update, mean, square
