"""Losses that ask for a margin between scores or distances."""

import math
from collections.abc import Callable

import singe
from singe import Tensor, where
from singe._types.errors import ShapeError
from singe.nn._functions.activation import logsigmoid
from singe.nn._functions.checks import check_choice, check_rank, check_same_shape
from singe.nn._functions.distance import pairwise_distance
from singe.nn._functions.likelihood import binary_cross_entropy_with_logits
from singe.nn._functions.reduction import Legacy, chosen, loss, reduced

__all__ = [
    "cosine_embedding_loss", "hinge_embedding_loss", "margin_ranking_loss", "multi_margin_loss",
    "multilabel_margin_loss", "multilabel_soft_margin_loss", "soft_margin_loss",
    "triplet_margin_loss", "triplet_margin_with_distance_loss",
]  # fmt: skip


def _check_same_rank(name: str, *tensors: Tensor) -> None:
    if len({each.ndim for each in tensors}) > 1:
        raise ShapeError("they must have one number of axes").naming(name, *tensors)


@loss
def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of a ranking: max(0, margin - target * (input1 - input2)).

    All three have one shape. `target` is 1 where the first score should lead, and else -1.

    Args:
        margin: The lead that has no loss.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    _check_same_rank("margin_ranking_loss", input1, input2, target)
    losses = (margin - target * (input1 - input2)).clamp(min=0)
    return reduced(losses, chosen(size_average, reduce, reduction))


@loss
def hinge_embedding_loss(
    input: Tensor,
    target: Tensor,
    margin: float = 1.0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of distances: input where the target is 1, and max(0, margin - input) where -1.

    `input` and `target` have one shape.

    Args:
        margin: The distance at which an unlike pair has no loss.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    losses = where(target != -1, input, 0) + where(target != 1, (margin - input).clamp(min=0), 0)
    return reduced(losses, chosen(size_average, reduce, reduction))


@loss
def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """For pairs of vectors: 1 - cos where the target is 1, and max(0, cos - margin) where -1.

    `input1` and `input2` are (N, width), and `target` is (N,). N may be left out.

    Args:
        margin: The cosine at which an unlike pair has no loss.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    if target.ndim > 1 or not input1.ndim == input2.ndim == target.ndim + 1:
        reason = "it takes (N, width) twice and (N,), or the same without N"
        raise ShapeError(reason).naming("cosine_embedding_loss", input1, input2, target)
    first, second = (x.square().sum(-1) + 1e-12 for x in (input1, input2))
    cosine = (input1 * input2).sum(-1) / (first * second).sqrt()
    losses = where(target == 1, 1 - cosine, where(target == -1, (cosine - margin).clamp(min=0), 0))
    return reduced(losses, chosen(size_average, reduce, reduction))


@loss
def soft_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The logistic loss, log(1 + exp(-target * input)), with a 1 or -1 for each score.

    Args:
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    check_same_shape("soft_margin_loss", input, target)
    return reduced(-logsigmoid(input * target), chosen(size_average, reduce, reduction))


@loss
def multilabel_soft_margin_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of logits (N, C) against labels of 0 and 1 (N, C). With p = sigmoid(input):

        -mean(weight * (target * log(p) + (1 - target) * log(1 - p)), over C)

    Args:
        weight: (C,), a factor for each class.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    losses = binary_cross_entropy_with_logits(input, target, weight, reduction="none").mean(-1)
    return reduced(losses, chosen(size_average, reduce, reduction))


@loss
def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of scores (N, C) against classes (N,). Over each other class i:

        weight[target] * sum(max(0, margin - input[target] + input[i]) ** p) / C

    Args:
        p: 1 or 2.
        margin: The lead that has no loss.
        weight: (C,), a factor for each class.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    check_choice("p", p, 1, 2)
    check_rank("multi_margin_loss", input, 1, 2)
    is_weight_wrong = weight is not None and weight.shape != input.shape[-1:]
    if target.numel() != math.prod(input.shape[:-1]) or is_weight_wrong:
        reason = "it needs one target a sample, and one weight a class"
        raise ShapeError(reason).naming("multi_margin_loss", input, target, weight)
    classes = target.view(*input.shape[:-1], 1)
    is_other = singe.arange(input.shape[-1], device=input.device) != classes
    shortfalls = (margin - input.gather(-1, classes) + input).relu()
    losses = where(is_other, shortfalls if p == 1 else shortfalls.square(), 0).mean(-1)
    if weight is not None:
        losses = losses * weight.index_select(0, classes.flatten()).view(losses.shape)
    return reduced(losses, chosen(size_average, reduce, reduction))


@loss
def multilabel_margin_loss(
    input: Tensor,
    target: Tensor,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The hinge loss of scores (N, C). Over each listed class j, and each other class i:

        sum(max(0, 1 - input[j] + input[i])) / C

    A row of `target`, (N, C), lists its sample's classes, up to its first -1.

    Args:
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    check_rank("multilabel_margin_loss", input, 1, 2)
    check_same_shape("multilabel_margin_loss", input, target)
    slots = singe.arange(input.shape[-1], device=input.device)
    is_listed = slots < where(target == -1, slots, len(slots)).amin(-1, keepdim=True)
    is_target = ((target.unsqueeze(-1) == slots) & is_listed.unsqueeze(-1)).any(-2, keepdim=True)
    scores = input.gather(-1, where(is_listed, target, 0))
    shortfalls = (1 - scores.unsqueeze(-1) + input.unsqueeze(-2)).relu()
    losses = where(is_listed.unsqueeze(-1) & ~is_target, shortfalls, 0).sum(-2).mean(-1)
    return reduced(losses, chosen(size_average, reduce, reduction))


def triplet_margin_with_distance_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    *,
    distance_function: Callable[[Tensor, Tensor], Tensor] | None = None,
    margin: float = 1.0,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + distance(anchor, positive) - distance(anchor, negative)).

    The three have one shape, (N, ...).

    Args:
        distance_function: Gives (N,) from two of them; by default `pairwise_distance`.
        margin: How much nearer the positive must be to have no loss.
        swap: Whether the negative's distance is from the positive, where that is less.
        reduction: "mean", "sum", or "none" for each loss on its own.
    """
    if margin <= 0:
        raise ValueError(f"margin must be positive, not {margin}")
    _check_same_rank("triplet_margin_loss", anchor, positive, negative)
    distance = distance_function or pairwise_distance
    near, far = distance(anchor, positive), distance(anchor, negative)
    far = far.minimum(distance(positive, negative)) if swap else far
    return reduced((margin + near - far).clamp(min=0), reduction)


@loss
def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2,
    eps: float = 1e-6,
    swap: bool = False,
    size_average: Legacy = None,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + norm(anchor - positive) - norm(anchor - negative)).

    The three are (N, width) or (width,).

    Args:
        margin: How much nearer the positive must be to have no loss.
        p: The order of the norm.
        eps: Added to each difference.
        swap: Whether the negative's distance is from the positive, where that is less.
        reduction: "mean", "sum", or "none" for each loss on its own.
        size_average, reduce: Older switches, which override `reduction`.
    """
    return triplet_margin_with_distance_loss(
        anchor, positive, negative, distance_function=lambda a, b: pairwise_distance(a, b, p, eps),
        margin=margin, swap=swap, reduction=chosen(size_average, reduce, reduction),
    )  # fmt: skip
