"""Limited-memory BFGS."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import singe
from singe import Tensor
from singe._engine.modes import at_once, switched
from singe.optim._line_search import LineSearch, Point
from singe.optim._optimizer import Group, Optimizer, Params, check_range


class LBFGS(Optimizer):
    """A quasi-Newton method for a full batch. Each iteration of `step(closure)` is:

        param -= lr * inverse_hessian @ grad

    The inverse Hessian is estimated from the last moves, and how each changed the gradient. The
    closure clears the gradients, computes the loss, calls backward and returns the loss.

    Args:
        params: Tensors on one device. They form one vector, so there is only one group.
        lr: The length of a move, or with a line search, the first that is tried.
        max_iter: The most iterations in one step.
        max_eval: The most calls of the closure in one step; by default 5/4 of `max_iter`.
        tolerance_grad: A step ends when no element of the gradient is larger.
        tolerance_change: It also ends when the loss, or every element, changes by less.
        history_size: How many moves to remember. Each takes twice the parameters' memory.
        line_search_fn: None or "strong_wolfe".
    """

    def __init__(
        self,
        params: Params,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        defaults = {
            "lr": lr,
            "max_iter": max_iter,
            "max_eval": max_iter * 5 // 4 if max_eval is None else max_eval,
            "tolerance_grad": tolerance_grad,
            "tolerance_change": tolerance_change,
            "history_size": history_size,
            "line_search_fn": line_search_fn,
        }
        super().__init__(params, defaults)

    def _check_group(self, group: Group) -> None:
        super()._check_group(group)
        check_range(1, math.inf, history_size=group["history_size"])
        if self.param_groups:
            raise ValueError("LBFGS takes only one group of parameters")
        if (search := group["line_search_fn"]) not in (None, "strong_wolfe"):
            raise ValueError(f"line_search_fn is None or 'strong_wolfe', not {search!r}")
        if any(param.is_complex() for param in group["params"]):
            raise ValueError("LBFGS takes only real parameters; split complex ones into parts")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the loss from before the step."""
        if closure is None:
            raise TypeError("LBFGS evaluates the loss many times, so call step(closure)")
        with switched(grad=False):
            return self._minimize(_Objective(closure, self.param_groups[0]["params"]))

    def _minimize(self, objective: _Objective) -> Any:
        (group,) = self.param_groups
        state, tolerance = self.state[objective.params[0]], group["tolerance_change"]
        first_loss, grad = objective.evaluate()
        loss = float(first_loss)
        state.setdefault("n_iter", 0)
        for iteration in range(1, group["max_iter"] + 1):
            if _largest(grad) <= group["tolerance_grad"]:
                break
            state["n_iter"] += 1
            with at_once():  # on a tape, each length of history would need a plan
                direction = _direction(state, grad, group["history_size"])
            distance = float(group["lr"])
            if state["n_iter"] == 1:
                distance /= max(1.0, float(grad.abs().sum()))
            state.update(d=direction, t=distance, prev_flat_grad=grad, prev_loss=loss)
            start = Point(0.0, loss, float(_dot(grad, direction)), grad)
            if start.slope > -tolerance:
                break
            if group["line_search_fn"]:
                tries = group["max_eval"] - objective.evaluations
                distance, loss, _, grad = objective.search(start, direction, distance, tries)
                state["t"] = distance
            else:
                objective.place(objective.position() + distance * direction)
                if iteration < group["max_iter"]:
                    new_loss, grad = objective.evaluate()
                    loss = float(new_loss)
            has_stalled = _largest(direction * distance) <= tolerance
            has_stalled |= abs(loss - start.loss) < tolerance
            if has_stalled or objective.evaluations >= group["max_eval"]:
                break
        state["func_evals"] = state.get("func_evals", 0) + objective.evaluations
        return first_loss


class _Objective:
    """The closure, as a function of one flat vector."""

    def __init__(self, closure: Callable[[], Any], params: list[Tensor]) -> None:
        self.closure, self.params, self.evaluations = singe.enable_grad(closure), params, 0

    def evaluate(self) -> tuple[Any, Tensor]:
        self.evaluations += 1
        loss = self.closure()
        if loss is None:
            raise TypeError("the closure returned nothing; it must return the loss")
        return loss, _flat([singe.zeros_like(p) if p.grad is None else p.grad for p in self.params])

    def position(self) -> Tensor:
        return _flat(self.params)

    def place(self, position: Tensor) -> None:
        start = 0
        for param in self.params:
            param.copy_(position[start : start + param.numel()].view(param.shape))
            start += param.numel()

    def search(self, start: Point, direction: Tensor, guess: float, tries: int) -> Point:
        """Move to a good point along `direction`."""
        origin = self.position()

        def at(distance: float) -> Point:
            self.place(origin + distance * direction)
            loss, grad = self.evaluate()
            return Point(distance, float(loss), float(_dot(grad, direction)), grad)

        found = LineSearch(at, start, tries, resolution=1e-9 / _largest(direction)).run(guess)
        self.place(origin + found.distance * direction)
        return found


def _direction(state: dict[str, Any], grad: Tensor, history_size: int) -> Tensor:
    """-grad times the estimated inverse Hessian, by the two-loop recursion. Keys are PyTorch's."""
    if state["n_iter"] == 1:
        state.update(old_dirs=[], old_stps=[], ro=[], H_diag=1)
        return -grad
    change, move = grad - state["prev_flat_grad"], state["d"] * state["t"]
    curvature = _dot(change, move)
    if curvature > 1e-10:
        for name, newest in (("old_dirs", change), ("old_stps", move), ("ro", 1 / curvature)):
            state[name] = [*state[name], newest][-history_size:]
        state["H_diag"] = curvature / _dot(change, change)
    history = list(zip(state["old_dirs"], state["old_stps"], state["ro"]))
    direction, weights = -grad, []
    for change, move, inverse_curvature in reversed(history):
        weights.append(_dot(move, direction) * inverse_curvature)
        direction = direction - weights[-1] * change
    direction = direction * state["H_diag"]
    for change, move, inverse_curvature in history:
        direction = direction + (weights.pop() - _dot(change, direction) * inverse_curvature) * move
    return direction


def _flat(tensors: list[Tensor]) -> Tensor:
    return singe.cat([tensor.flatten() for tensor in tensors]).clone()


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum()


def _largest(vector: Tensor) -> float:
    return float(vector.abs().amax())
