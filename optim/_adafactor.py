"""Adafactor."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor
from singe._types.shape import Shape
from singe.optim._moments import moved
from singe.optim._optimizer import Group, Params, check_range
from singe.optim._rules import RuleOptimizer, Update


class Adafactor(RuleOptimizer):
    """Adaptive steps whose state, for a matrix, is only a row and a column (Shazeer and Stern).

    At step t, the mean squares of the gradient g's rows and columns move toward this step's by
    t**beta2_decay. With v their outer product over the rows' mean, or for a vector its own squares:

        u = g / max(sqrt(v), eps[0])
        size = max(eps[1], rms(param)) * min(lr, 1 / sqrt(t))
        param = param * (1 - lr * weight_decay) - size * u / max(1, rms(u) / d)

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The greatest step, relative to the parameter's own size.
        beta2_decay: 0 or less. The lower it is, the longer v remembers.
        eps: Two floors. The first is by default the resolution of the parameter's dtype.
        d: The root mean square that u is clipped to.
        weight_decay: Shrinks the parameters directly, as in `AdamW`.
        maximize: Whether to climb the gradient.
        foreach: No effect: a group is always updated at once.
    """

    _never_negative = ("weight_decay",)

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        options = {"lr": lr, "beta2_decay": beta2_decay, "eps": eps, "d": d}
        super().__init__(params, {**options, "weight_decay": weight_decay, "maximize": maximize})

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_range(1, math.inf, d=group["d"])
        if not group["beta2_decay"] <= 0:
            raise ValueError(f"beta2_decay must be 0 or less, not {group['beta2_decay']}")
        if not isinstance(eps := group["eps"], Sequence) or len(eps) != 2:
            raise ValueError(f"eps is a pair, such as (None, 1e-3); not {eps}")
        check_range(0, math.inf, eps1=eps[0] or 0, eps2=eps[1])
        if any(param.is_complex() for param in group["params"]):
            raise ValueError("Adafactor takes only real parameters")

    def _step_group(self, group: Group, skip: Tensor | None) -> None:
        kinds = defaultdict(list)
        for param in group["params"]:
            kinds[param.ndim > 1, param.dtype].append(param)
        for (is_factored, dtype), params in kinds.items():
            least, floor = group["eps"]
            eps = singe.finfo(dtype).eps if least is None else least, floor
            part = {**group, "params": params, "eps": eps, "is_factored": is_factored}
            super()._step_group(part, skip)

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"row_var": 0, "col_var": 0} if group["is_factored"] else {"variance": 0}

    def _state_shape(self, name: str, shape: Shape) -> Shape:
        if name == "row_var":
            return (*shape[:-1], 1)
        return (*shape[:-2], 1, *shape[-1:]) if name == "col_var" else shape

    def _update(self, group: Group, step: int) -> Update:
        lr, least, floor, d = map(float, (group["lr"], *group["eps"], group["d"]))
        rates = min(lr, step**-0.5), float(step ** group["beta2_decay"])
        return Update(_adafactor, (*rates, least, floor, d, 1 - lr * group["weight_decay"]), {})


def _adafactor(param: Tensor, grad: Tensor, *operands: Any) -> Sequence[Tensor]:
    *state, relative_step, rate, least, floor, d, kept_share = operands
    square = grad * grad
    if len(state) == 1:
        variance = state[0] = moved(state[0], square, rate)
    else:
        rows = state[0] = moved(state[0], square.mean(-1, keepdim=True), rate)
        columns = state[1] = moved(state[1], square.mean(-2, keepdim=True), rate)
        variance = rows * columns / rows.mean(-2, keepdim=True).clamp(min=least)
    update = grad * variance.clamp(min=least * least).rsqrt()
    size = _rms(param).clamp(min=floor) * relative_step / (_rms(update) / d).clamp(min=1)
    return param * kept_share - update * size, *state


def _rms(x: Tensor) -> Tensor:
    """In the dtype of x, and with its axes, so that no number widens it."""
    return x.square().mean(tuple(range(x.ndim)), keepdim=True).sqrt()
