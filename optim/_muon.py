"""Muon."""

import math
from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params, check_range
from singe.optim._rules import RuleOptimizer, Update


class Muon(RuleOptimizer):
    """Momentum whose steps are made nearly orthogonal, for the weight matrices of hidden layers.

    With the gradient g:

        m = momentum * m + (1 - momentum) * g
        x = orthogonalized(momentum * m + (1 - momentum) * g)
        param = param * (1 - lr * weight_decay) - lr * gain * x

    Give biases, norms and embeddings to a second optimizer, such as `AdamW`.

    Args:
        params: Matrices, or dicts that each hold "params" and options of their own.
        lr: The learning rate.
        weight_decay: How fast the parameters shrink.
        momentum: How slowly m forgets.
        nesterov: If False, m itself is orthogonalized.
        ns_coefficients: (a, b, c) of a Newton-Schulz step: with s = x @ x.T, x becomes
            a * x + (b * s + c * s @ s) @ x.
        eps: The least norm that x is first divided by.
        ns_steps: How many of those steps to take.
        adjust_lr_fn: None or "original" for a gain of sqrt(max(1, rows / columns)), or
            "match_rms_adamw" for 0.2 * sqrt(max(rows, columns)), with which AdamW's `lr` suits.
    """

    _counts_steps = False
    _never_negative = ("weight_decay", "momentum", "eps")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        options = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "eps": eps}
        iteration = {"ns_coefficients": ns_coefficients, "ns_steps": ns_steps}
        flags = {"nesterov": nesterov, "adjust_lr_fn": adjust_lr_fn}
        super().__init__(params, {**options, **iteration, **flags})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_range(0, 100, ns_steps=group["ns_steps"])
        if len(group["ns_coefficients"]) != 3:
            raise ValueError(f"ns_coefficients are three numbers, not {group['ns_coefficients']}")
        if (adjust := group["adjust_lr_fn"]) not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn is 'original' or 'match_rms_adamw', not {adjust!r}")
        for param in group["params"]:
            if param.ndim != 2 or param.is_complex():
                raise ValueError(
                    f"Muon takes only real 2D parameters, not {param._spec}; "
                    "give the others to another optimizer, such as AdamW"
                )

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"momentum_buffer": 0}

    def _update(self, group: Group, step: int) -> Update:
        lr = float(group["lr"])
        numbers = (lr, 1.0 - lr * group["weight_decay"], 1.0 - group["momentum"])
        flags = {name: group[name] for name in ("nesterov", "adjust_lr_fn", "eps", "ns_steps")}
        return Update(_muon, numbers, {**flags, "ns_coefficients": tuple(group["ns_coefficients"])})


def _muon(
    param: Tensor,
    grad: Tensor,
    mean: Tensor,
    *numbers: Any,
    nesterov: bool,
    adjust_lr_fn: str | None,
    **iteration: Any,
) -> Sequence[Tensor]:
    lr, shrink, rate = numbers
    mean = mean + (grad - mean) * rate
    direction = mean + (grad - mean) * rate if nesterov else mean
    rows, columns = param.shape
    if adjust_lr_fn == "match_rms_adamw":
        gain = 0.2 * math.sqrt(max(rows, columns))
    else:
        gain = math.sqrt(max(1, rows / columns))
    orthogonal = _orthogonalized(direction.T if rows > columns else direction, **iteration)
    direction = (orthogonal.T if rows > columns else orthogonal).to(param.dtype)
    return param * shrink - direction * gain * lr, mean


def _orthogonalized(
    matrix: Tensor, ns_coefficients: tuple[float, float, float], ns_steps: int, eps: float
) -> Tensor:
    """Newton-Schulz steps in bfloat16, which bring a wide matrix's singular values near 1."""
    a, b, c = ns_coefficients
    x = matrix.bfloat16()
    x = x / x.float().square().sum().sqrt().clamp(min=eps).bfloat16()
    for _ in range(ns_steps):
        gram = _product(x, x.T).bfloat16()
        polynomial = (b * gram.float() + c * _product(gram, gram)).bfloat16()
        x = (a * x.float() + _product(polynomial, x)).bfloat16()
    return x


def _product(left: Tensor, right: Tensor) -> Tensor:
    """In float32. Only a GPU gains by multiplying in bfloat16."""
    return (left @ right).float() if left.device.is_accelerator else left.float() @ right.float()
