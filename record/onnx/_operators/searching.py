"""Operators that sort, or whose result's shape depends on the data."""

import math

import singe
from singe import Tensor
from singe.record.onnx._registry import operator


@operator("TopK")
def top_k(
    x: Tensor, k: int, *, axis: int = -1, largest: int = 1, sorted: int = 1
) -> tuple[Tensor, ...]:
    """The result is always sorted, which ONNX allows."""
    return tuple(x.topk(k, axis, bool(largest)))


@operator("NonZero")
def non_zero(x: Tensor) -> Tensor:
    return x.nonzero().T


@operator("Compress")
def compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    places = condition.nonzero().flatten()
    return x.flatten().index_select(0, places) if axis is None else x.index_select(axis, places)


@operator("Unique")
def unique(x: Tensor, *, axis: int | None = None, sorted: int = 1) -> tuple[Tensor, ...]:
    values, inverse, counts = singe.unique(
        x.flatten() if axis is None else x, return_inverse=True, return_counts=True, dim=axis
    )
    places = singe.arange(len(inverse), device=x.device)
    firsts = singe.full_like(counts, len(inverse)).scatter_reduce(0, inverse, places, "amin")
    if sorted:
        return values, firsts, inverse, counts
    order = firsts.argsort()
    values = values.index_select(axis or 0, order)
    return values, firsts[order], order.argsort()[inverse], counts[order]


@operator("NonMaxSuppression")
def non_max_suppression(
    boxes: Tensor,
    scores: Tensor,
    most: int = 0,
    iou_threshold: float = 0.0,
    score_threshold: float = -math.inf,
    *,
    center_point_box: int = 0,
) -> Tensor:
    if center_point_box:
        centers, halves = boxes[..., :2], boxes[..., 2:] / 2
        boxes = singe.cat([centers - halves, centers + halves], -1)
    rows = [boxes.new_zeros((0, 3), dtype=singe.int64)]
    for image, by_class in enumerate(scores):
        for label, column in enumerate(by_class):
            kept = singe.vision.non_max_suppression(
                boxes[image], column, max(most, 0), iou_threshold, score_threshold
            )
            labels = [singe.full_like(kept, each) for each in (image, label)]
            rows.append(singe.stack([*labels, kept], 1))
    return singe.cat(rows)
