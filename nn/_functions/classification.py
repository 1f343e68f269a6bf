"""Losses over classes, which lie along axis 1 (or the only axis)."""

from typing import Any

import singe
from singe import Tensor
from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._ops.reductions import positions
from singe._primitives.softmax import powers_of
from singe._types.dtypes import wide
from singe._types.errors import DtypeError, ShapeError
from singe.nn._functions.checks import check_floats
from singe.nn._functions.reduction import Legacy, chosen, reduced

__all__ = ["cross_entropy", "nll_loss", "one_hot"]


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    ignore_index: int = -100,
    reduce: Legacy = None,
    reduction: str = "mean",
    label_smoothing: float = 0.0,
) -> Tensor:
    """The loss of logits against classes: -weight[target] * log_softmax(input)[target].

    `input` is (N, C, ...) or (C,). `target` has class indices in that shape without C, or else
    probabilities in the whole shape.

    Args:
        weight: (C,), a factor for each class.
        ignore_index: A target that adds nothing to the loss, and doesn't count in the mean.
        reduction: "mean", "sum" or "none". With indices, the mean divides by their total weight.
        label_smoothing: The share of each target that is spread evenly over all classes.
        size_average, reduce: Older switches, which override `reduction`.
    """
    if not 0 <= label_smoothing <= 1:
        raise ValueError(f"label_smoothing must be from 0 to 1, not {label_smoothing}")
    reduction = chosen(size_average, reduce, reduction)
    x = widened(input)
    if target.is_floating_point() and target.shape == x.shape:
        if ignore_index >= 0:
            raise ValueError("ignore_index needs class indices as the target, not probabilities")
        return _soft_cross_entropy(x, target, weight, label_smoothing, reduction=reduction)
    loss = _class_loss(
        x, target, weight, from_logits=True, ignore_index=ignore_index, reduction=reduction
    )
    if label_smoothing:
        uniform = _uniform_loss(x, target, weight, ignore_index=ignore_index, reduction=reduction)
        return loss + (uniform - loss) * label_smoothing
    return loss


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    size_average: Legacy = None,
    ignore_index: int = -100,
    reduce: Legacy = None,
    reduction: str = "mean",
) -> Tensor:
    """The loss of log-probabilities against classes: -weight[target] * input[target].

    `input` is (N, C, ...) or (C,), and `target` has class indices in that shape without C.

    Args:
        weight: (C,), a factor for each class.
        ignore_index: A target that adds nothing to the loss, and doesn't count in the mean.
        reduction: "mean", "sum" or "none". The mean divides by the targets' total weight.
        size_average, reduce: Older switches, which override `reduction`.
    """
    return _class_loss(
        widened(input), target, weight, from_logits=False, ignore_index=ignore_index,
        reduction=chosen(size_average, reduce, reduction),
    )  # fmt: skip


def one_hot(tensor: Tensor, num_classes: int = -1) -> Tensor:
    """A new last axis of int64, with a 1 at each class. By default the largest sets its size."""
    if num_classes == -1:
        if tensor.numel() == 0:
            raise ValueError("one_hot of an empty tensor needs num_classes")
        num_classes = int(tensor.max()) + 1
    return _one_hot(tensor, count=num_classes)


@composite
def _one_hot(labels: Tensor, *, count: int) -> Tensor:
    classes = singe.arange(count, device=labels.device)
    checked = classes.index_select(0, labels.flatten())  # a gather refuses labels out of range
    return (checked.view(*labels.shape, 1) == classes).long()


def _class_axis(x: Tensor) -> int:
    return min(x.ndim - 1, 1)


def _by_class(x: Tensor, weight: Tensor | None) -> Any:
    """The class weights, shaped to broadcast with `x`."""
    axis = _class_axis(x)
    if weight is not None and weight.shape != (x.shape[axis],):
        raise ShapeError("the weight needs one value a class").naming("cross_entropy", x, weight)
    return 1 if weight is None else weight.view(-1, *[1] * (x.ndim - axis - 1))


def _labels(
    x: Tensor, target: Tensor, weight: Tensor | None, ignored: int
) -> tuple[Tensor, Tensor]:
    """Each sample's class and weight (0 if it is ignored), with a class axis of size 1."""
    target = target.unsqueeze(_class_axis(x)).long()
    classes = target.masked_fill(target == ignored, 0)
    counted = (target != ignored).to(wide(x.dtype))
    if weight is None:
        return classes, counted
    return classes, counted * _by_class(x, weight).expand(x.shape).gather(_class_axis(x), classes)


@composite
def _class_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    from_logits: bool,
    ignore_index: int,
    reduction: str,
) -> Tensor:
    name = "cross_entropy" if from_logits else "nll_loss"
    axis = _class_axis(x)
    if x.ndim == 0 or target.shape != x.shape[:axis] + x.shape[axis + 1 :]:
        reason = "the target needs the input's shape without its class axis, which is axis 1"
        raise ShapeError(reason).naming(name, x, target)
    if not x.is_floating_point() or target.is_floating_point():
        reason = "it takes float scores and integer classes; cast with .float() and .long()"
        raise DtypeError(reason).naming(name, x, target)
    classes, weights = _labels(x, target, weight, ignore_index)
    total = weights.sum()  # first, so that the gradient can join the kernel that reads the logits
    scores = x.to(weights.dtype)
    picked = scores.gather(axis, classes)
    if from_logits:
        shift = scores.amax(axis, keepdim=True) if x.numel() else 0
        picked = picked - shift - powers_of(scores, shift).sum(axis, keepdim=True).log()
    losses = singe.where(weights == 0, 0, -picked * weights).squeeze(axis)
    return reduced(losses, reduction, total).to(x.dtype)


@_class_loss.gradient
def _(
    grad: Tensor,
    x: Tensor,
    target: Tensor,
    weight: Tensor | None,
    *,
    from_logits: bool,
    ignore_index: int,
    reduction: str,
) -> tuple[Tensor]:
    axis = _class_axis(x)
    classes, weights = _labels(x, target, weight, ignore_index)
    grad = grad.unsqueeze(axis) if reduction == "none" else grad
    scale = weights * (grad / weights.sum() if reduction == "mean" else grad)
    slope = -(positions(x, axis) == classes).to(weights.dtype)
    if from_logits:
        slope = slope + x.to(weights.dtype).softmax(axis)
    return (singe.where(weights == 0, 0, slope * scale).to(x.dtype),)


@composite
def _uniform_loss(
    x: Tensor, target: Tensor, weight: Tensor | None, *, ignore_index: int, reduction: str
) -> Tensor:
    """The loss against equal probabilities, which label smoothing mixes in."""
    axis = _class_axis(x)
    losses = -(x.to(wide(x.dtype)).log_softmax(axis) * _by_class(x, weight)).mean(axis)
    total = _labels(x, target, weight, ignore_index)[1].sum()
    losses = losses.masked_fill(target.long() == ignore_index, 0)
    return reduced(losses, reduction, total).to(x.dtype)


@composite
def _soft_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None, smoothing: float, *, reduction: str
) -> Tensor:
    check_floats("cross_entropy", x)
    axis = _class_axis(x)
    probabilities = target * (1 - smoothing) + smoothing / x.shape[axis]
    terms = x.to(wide(x.dtype)).log_softmax(axis) * probabilities * _by_class(x, weight)
    return reduced(-terms.sum(axis), reduction).to(x.dtype)
