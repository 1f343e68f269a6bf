"""Losses on the difference between a prediction and its target."""

import warnings

from singe import Tensor, where
from singe.nn._functions.checks import check_same_shape
from singe.nn._functions.reduction import Legacy, chosen, loss, reduced

__all__ = ["huber_loss", "l1_loss", "mse_loss", "smooth_l1_loss"]


def _errors(input: Tensor, target: Tensor) -> Tensor:
    errors = input - target
    if input.shape != target.shape:
        message = f"the input {input.shape} and the target {target.shape} differ in shape"
        warnings.warn(f"{message}, so they broadcast to {errors.shape}", stacklevel=2)
    return errors


def _weighted(name: str, losses: Tensor, weight: Tensor | None, reduction: str) -> Tensor:
    if weight is None:
        return reduced(losses, reduction)
    check_same_shape(name, losses, weight)
    return reduced(losses * weight, reduction, weight.sum())


@loss
def l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The absolute error, abs(input - target), of two tensors of one shape.

    Args:
        reduction: "mean", "sum", or "none" for each loss on its own.
        weight: A factor for each element. The mean then divides by their sum.
        size_average, reduce: Older switches, which override `reduction`.
    """
    losses = _errors(input, target).abs()
    return _weighted("l1_loss", losses, weight, chosen(size_average, reduce, reduction))


@loss
def mse_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    weight: Tensor | None = None,
) -> Tensor:
    """The squared error, (input - target)**2, of two tensors of one shape.

    Args:
        reduction: "mean", "sum", or "none" for each loss on its own.
        weight: A factor for each element. The mean then divides by their sum.
        size_average, reduce: Older switches, which override `reduction`.
    """
    losses = _errors(input, target).square()
    return _weighted("mse_loss", losses, weight, chosen(size_average, reduce, reduction))


def _huber(errors: Tensor, delta: float) -> Tensor:
    return where(errors.abs() < delta, 0.5 * errors * errors, delta * (errors.abs() - 0.5 * delta))


@loss
def huber_loss(
    input: Tensor,
    target: Tensor,
    reduction: str = "mean",
    delta: float = 1.0,
    weight: Tensor | None = None,
) -> Tensor:
    """Squared for small errors, and linear for large ones. With e = abs(input - target):

        e**2 / 2 if e < delta else delta * (e - delta / 2)

    `input` and `target` have one shape.

    Args:
        reduction: "mean", "sum", or "none" for each loss on its own.
        delta: The error at which the two meet.
        weight: A factor for each element.
    """
    if delta <= 0:
        raise ValueError(f"delta must be positive, not {delta}")
    losses = _huber(_errors(input, target), delta)
    if weight is not None:
        check_same_shape("huber_loss", losses, weight)
        losses = losses * weight
    return reduced(losses, reduction)


@loss
def smooth_l1_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
    beta: float = 1.0,
) -> Tensor:
    """The absolute error, with a rounded corner. With e = abs(input - target):

        e**2 / (2 * beta) if e < beta else e - beta / 2

    `input` and `target` have one shape.

    Args:
        reduction: "mean", "sum", or "none" for each loss on its own.
        beta: The error up to which it is rounded.
        size_average, reduce: Older switches, which override `reduction`.
    """
    if beta < 0:
        raise ValueError(f"beta can't be negative, but is {beta}")
    errors = _errors(input, target)
    losses = _huber(errors, beta) / beta if beta else errors.abs()
    return reduced(losses, chosen(size_average, reduce, reduction))
