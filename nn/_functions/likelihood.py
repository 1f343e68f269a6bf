"""Losses that are negative log-likelihoods, or divergences."""

import functools
import math
from collections.abc import Callable
from typing import Any, cast

from singe import Tensor, as_tensor, where
from singe._engine.composite import composite
from singe._engine.modes import modes
from singe._types.errors import ShapeError
from singe.nn._functions.activation import logsigmoid
from singe.nn._functions.checks import check_same_shape
from singe.nn._functions.formula import Formula
from singe.nn._functions.reduction import Legacy, chosen, loss, reduced

__all__ = [
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "gaussian_nll_loss", "kl_div",
    "poisson_nll_loss",
]  # fmt: skip


def _refusing(is_bad: Callable[..., Any], complaint: str) -> Callable[[Formula], Formula]:
    """Raise for bad values, where they can be seen with no wait for a GPU and no cut of a plan."""

    def decorate(function: Formula) -> Formula:
        @functools.wraps(function)
        def checking(*args: Any, **kwargs: Any) -> Tensor:
            result, recorder = function(*args, **kwargs), modes.recorder
            can_read = result.is_cpu and not (recorder.is_jitted or recorder.is_tracing)
            if can_read and as_tensor(is_bad(*args, **kwargs)).any():
                raise ValueError(complaint)
            return result

        return cast(Formula, checking)

    return decorate


def _weighted(name: str, losses: Tensor, weight: Tensor | None) -> Tensor:
    weighted = losses if weight is None else losses * weight
    if weighted.shape != losses.shape:
        raise ShapeError("the weight must broadcast to the input").naming(name, losses, weight)
    return weighted


@_refusing(
    lambda input, target, *_, **__: (input < 0) | (input > 1) | (target < 0) | (target > 1),
    "binary_cross_entropy takes values from 0 to 1; "
    "for logits, use binary_cross_entropy_with_logits",
)
@loss
def binary_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of probabilities against targets from 0 to 1, of one shape:

        -weight * (target * log(input) + (1 - target) * log(1 - input))

    Logarithms stop at -100. A value outside [0, 1] raises when eager on the CPU. On a GPU or under
    jit, its loss is NaN.

    Args:
        weight: A factor for each element; it broadcasts.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    check_same_shape("binary_cross_entropy", input, target)
    losses = _weighted("binary_cross_entropy", _bernoulli(input, target), weight)
    return reduced(losses, chosen(size_average, reduce, reduction))


def _log_chances(p: Tensor) -> tuple[Tensor, Tensor]:
    return p.log().clamp(min=-100), (-p).log1p().clamp(min=-100)


@composite
def _bernoulli(p: Tensor, target: Tensor) -> Tensor:
    yes, no = _log_chances(p)
    return where((target < 0) | (target > 1), math.nan, (target - 1) * no - target * yes)


@_bernoulli.gradient
def _(grad: Tensor, p: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
    """It stays finite at 0 and 1, and still points toward the target."""
    yes, no = _log_chances(p)
    return grad * (p - target) / (p * (1 - p)).clamp(min=1e-12), grad * (no - yes)


@loss
def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    pos_weight: Tensor | None = None,
) -> Tensor:
    """The loss of logits against targets from 0 to 1, of one shape. With p = sigmoid(input):

        -weight * (pos_weight * target * log(p) + (1 - target) * log(1 - p))

    It does not overflow, so prefer it to a sigmoid and `binary_cross_entropy`.

    Args:
        weight: A factor for each element; it broadcasts.
        reduction: "mean", "sum", or "none" for each loss on its own.
        pos_weight: A factor for the positive term, usually one a class; it broadcasts.
        size_average, reduce: Older switches, which override `reduction`.
    """
    name = "binary_cross_entropy_with_logits"
    check_same_shape(name, input, target)
    target = target if target.is_floating_point() else target.to(input.dtype)
    log_yes = logsigmoid(input)
    losses = (target - 1) * (log_yes - input) - _weighted(name, target * log_yes, pos_weight)
    return reduced(_weighted(name, losses, weight), chosen(size_average, reduce, reduction))


@loss
def kl_div(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    log_target: bool = False,
) -> Tensor:
    """The Kullback-Leibler divergence: target * (log(target) - input).

    `input` has log-probabilities, and `target` probabilities of the same shape.

    Args:
        reduction: "batchmean", the sum over the size of axis 0, is the divergence's usual value.
            The others are "mean", over all elements, "sum" and "none".
        log_target: Whether `target` has log-probabilities too.
        size_average, reduce: Older switches, which override `reduction`.
    """
    if log_target:
        losses = target.exp() * (target - input)
    else:
        losses = target * target.masked_fill(target == 0, 1).log() - target * input
    reduction = chosen(size_average, reduce, reduction)
    if reduction == "batchmean":
        return losses.sum() / (len(input) if input.ndim else 1)
    return reduced(losses, reduction)


@loss
def poisson_nll_loss(
    input: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    size_average: Legacy = None,
    eps: float = 1e-8,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of a rate against counts of the same shape: rate - target * log(rate).

    Args:
        log_input: Whether `input` is the logarithm of the rate, or the rate itself.
        full: Whether to add Stirling's estimate of log(target!), for counts above 1.
        eps: Added to a plain rate before its logarithm is taken.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    losses = input.exp() - target * input if log_input else input - target * (input + eps).log()
    if full:
        n = target.clamp(min=1)
        losses = losses + where(target <= 1, 0, n * n.log() - n + 0.5 * (2 * math.pi * n).log())
    return reduced(losses, chosen(size_average, reduce, reduction))


@_refusing(
    lambda input, target, var, *_, **__: var < 0, "gaussian_nll_loss got a negative variance"
)
@loss
def gaussian_nll_loss(
    input: Tensor,
    target: Tensor,
    var: Tensor | float,
    full: bool = False,
    eps: float = 1e-6,
    reduction: str = "mean",
) -> Tensor:
    """The loss of a mean and a variance: (log(var) + (input - target)**2 / var) / 2.

    `input` and `target` have one shape. `var` broadcasts to it, lacks its last axis, or is a
    number. A negative one raises when eager on the CPU. On a GPU or under jit, its loss is NaN.

    Args:
        full: Whether to add the constant log(2 * pi) / 2.
        eps: The least that a variance counts as.
        reduction: "mean", "sum", or "none" for each loss on its own.
    """
    if not isinstance(var, Tensor):
        var = input.new_full((), var)
    elif var.shape == input.shape[:-1]:
        var = var.unsqueeze(-1)
    elif var.ndim != input.ndim or any(v not in (1, n) for v, n in zip(var.shape, input.shape)):
        reason = "the variance must broadcast to the input, or lack its last axis"
        raise ShapeError(reason).naming("gaussian_nll_loss", input, var)
    var = where(var < 0, math.nan, var + (var.clamp(min=eps) - var).detach())
    losses = 0.5 * (var.log() + (input - target).square() / var + full * math.log(2 * math.pi))
    return reduced(losses, reduction)
