"""Averaged SGD."""

from collections.abc import Sequence
from typing import Any

from singe import Tensor
from singe.optim._optimizer import Group, Params
from singe.optim._rules import RuleOptimizer, Update


class ASGD(RuleOptimizer):
    """SGD with a falling rate, and an average of the late parameters (Polyak and Juditsky).

    After t steps, with the gradient g:

        eta = lr / (1 + lambd * lr * t)**alpha
        param = param * (1 - lambd * eta) - eta * g
        state["ax"] += (param - state["ax"]) / max(1, t - t0)

    Args:
        params: Tensors, or dicts that each hold "params" and options of their own.
        lr: The first step's learning rate.
        lambd: How fast the rate falls and the parameters shrink.
        alpha: The power by which the rate falls.
        t0: The step at which averaging starts.
        weight_decay: weight_decay * param is added to g.
        maximize: Whether to climb the gradient.
        foreach, capturable: No effect: a group is always updated at once.
    """

    _never_negative = ("weight_decay",)
    _host_state = ("eta", "mu")

    def __init__(
        self,
        params: Params,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        *,
        capturable: bool = False,
    ) -> None:
        options = {"lr": lr, "lambd": lambd, "alpha": alpha, "t0": t0, "weight_decay": weight_decay}
        super().__init__(params, {**options, "maximize": maximize})

    def _initial_state(self, group: Group) -> dict[str, float]:
        return {"ax": 0}

    def _advance(self, group: Group, state: dict[str, Any]) -> tuple[float, ...]:
        """As in PyTorch, each step chooses the rates of the next."""
        lr, step = float(group["lr"]), state["step"]
        rates = float(state.get("eta", lr)), float(state.get("mu", 1))
        state["eta"] = lr / (1 + group["lambd"] * lr * step) ** group["alpha"]
        state["mu"] = 1 / max(1, step - group["t0"])
        return rates

    def _update(self, group: Group, step: int, eta: float = 0, mu: float = 1) -> Update:
        numbers = (eta, 1 - eta * (group["lambd"] + group["weight_decay"]), mu, 1 - mu)
        return Update(_asgd, numbers, {})


def _asgd(param: Tensor, grad: Tensor, average: Tensor, *numbers: Any) -> Sequence[Tensor]:
    eta, kept_share, new_share, old_share = numbers
    param = param * kept_share - grad * eta
    return param, average * old_share + param * new_share
