"""Ops on boxes, for object detection."""

from __future__ import annotations

import math
from collections.abc import Sequence
from types import ModuleType
from typing import Any

from numpy.typing import ArrayLike

from singe._engine.composite import composite
from singe._engine.opaque import Opaque
from singe._ops.arguments import per_axis
from singe._ops.creation import arange, as_tensor
from singe._ops.pointwise import where
from singe._primitives.static import static
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError

__all__ = ["crop_and_resize", "non_max_suppression"]
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


def non_max_suppression(
    boxes: Tensor | ArrayLike,
    scores: Tensor | ArrayLike,
    max_output_size: int,
    iou_threshold: float = 0.5,
    score_threshold: float = -math.inf,
) -> Tensor:
    """The int64 indices of the best boxes, best first, that overlap no better one too much.

    A box is two opposite corners, in any order. It is kept if its score is above `score_threshold`
    and its intersection over union with each box kept so far is at most `iou_threshold`. Among
    equal scores the first box wins.
    """
    boxes = _as_boxes("non_max_suppression", boxes)
    scores = as_tensor(scores, device=boxes.device).detach()
    if scores.shape != boxes.shape[:1]:
        raise ShapeError("each box needs one score").naming("non_max_suppression", boxes, scores)
    if not 0 <= iou_threshold <= 1:
        raise ValueError(f"iou_threshold must be from 0 to 1, not {iou_threshold}")
    if max_output_size < 0:
        raise ValueError(f"max_output_size can't be negative, but it is {max_output_size}")
    order = scores.argsort(dim=0, descending=True, stable=True)
    ranked = boxes.detach().index_select(0, order)
    is_candidate = scores.index_select(0, order) > score_threshold
    (kept,) = Suppress(int(max_output_size), float(iou_threshold))(ranked, is_candidate)
    return order.index_select(0, kept)


@static
class Suppress(Opaque):
    """The positions of the boxes that survive, given the best first. Memory is linear in them."""

    limit: int
    threshold: float

    def run(self, xp: ModuleType, boxes: Any, is_candidate: Any) -> Any:
        first, second = boxes[:, :2], boxes[:, 2:]
        low, high = xp.minimum(first, second), xp.maximum(first, second)
        areas = (high - low).prod(1)
        waiting, kept = xp.flatnonzero(is_candidate), [xp.zeros(0, xp.int64)]
        while waiting.size and len(kept) <= self.limit:
            best, rest = waiting[:1].copy(), waiting[1:]
            kept.append(best)
            sides = xp.minimum(high[best], high[rest]) - xp.maximum(low[best], low[rest])
            shared = xp.maximum(sides, 0).prod(1)
            is_hidden = shared / (areas[best] + areas[rest] - shared) > self.threshold
            waiting = rest[~is_hidden]
        return xp.concatenate(kept)


def _as_boxes(name: str, boxes: Any, device: str | None = None) -> Tensor:
    boxes = as_tensor(boxes, device=device)
    boxes = boxes.view(0, 4) if boxes.shape == (0,) else boxes
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise ShapeError("the boxes must have the shape (count, 4)").naming(name, boxes)
    return boxes if boxes.dtype == dtypes.float64 else boxes.float()


def crop_and_resize(
    images: Tensor,
    boxes: Tensor | ArrayLike,
    box_indices: Tensor | ArrayLike,
    size: int | Sequence[int],
    mode: str = "bilinear",
    extrapolation_value: float = 0,
) -> Tensor:
    """Boxes of NCHW images, each resampled to `size`: (boxes, channels, height, width).

    A box is y1, x1, y2, x2, with 0 and 1 at the centres of the outermost pixels; y1 > y2 flips it.
    `box_indices` names each box's image. Gradients reach the images and, if bilinear, the boxes.
    """
    if mode not in ("bilinear", "nearest"):
        raise ValueError(f"mode is 'bilinear' or 'nearest', not {mode!r}")
    if min(size := per_axis(size, 2, "size")) < 1:
        raise ValueError(f"size must be positive, not {size}")
    if images.ndim != 4 or 0 in images.shape[2:]:
        reason = "the images must be (batch, channels, height, width), with some pixels"
        raise ShapeError(reason).naming("crop_and_resize", images)
    boxes = _as_boxes("crop_and_resize", boxes, images.device)
    owners = as_tensor(box_indices, device=images.device)
    if owners.shape != boxes.shape[:1]:
        raise ShapeError("each box needs one index").naming("crop_and_resize", boxes, owners)
    if owners.numel() and dtypes.kind(owners.dtype) is not dtypes.Kind.INT:
        raise DtypeError("box_indices must be integers").naming("crop_and_resize", owners)
    return _crops(images, boxes, owners.long(), extrapolation_value, size=size, mode=mode)


@composite
def _crops(
    images: Tensor, boxes: Tensor, owners: Tensor, outside: Any, *, size: Sequence[int], mode: str
) -> Tensor:
    count, channels, height, width = images.shape
    dtype = images.dtype if images.is_floating_point() else dtypes.float32
    planes = arange(count * channels, device=images.device).view(count, channels)
    planes = planes.index_select(0, owners)[:, :, None, None]
    y, y_inside = _samples(boxes[:, 0], boxes[:, 2], size[0], height)
    x, x_inside = (each.mT for each in _samples(boxes[:, 1], boxes[:, 3], size[1], width))

    def pixels(rows: Tensor, columns: Tensor) -> Tensor:
        at = (planes * height + rows.long()) * width + columns.long()
        return images.flatten().index_select(0, at.flatten()).view(at.shape).to(dtypes.wide(dtype))

    def along_row(rows: Tensor) -> Tensor:
        left = pixels(rows, x.floor())
        return left + (pixels(rows, x.ceil()) - left) * (x - x.floor())

    if mode == "nearest":
        crops = pixels((y + 0.5).floor(), (x + 0.5).floor())
    else:
        top = along_row(y.floor())
        crops = top + (along_row(y.ceil()) - top) * (y - y.floor())
    return where(y_inside & x_inside, crops, outside).to(dtype)


def _samples(start: Tensor, end: Tensor, count: int, pixels: int) -> tuple[Tensor, Tensor]:
    """Evenly spaced pixel positions, as (boxes, 1, count, 1), and which are inside the image."""
    steps, last = (arange(count, device=start.device), count - 1) if count > 1 else (1, 2)
    first, second = start.double().unsqueeze(1), end.double().unsqueeze(1)
    # In float32, a box that ends on the image's edge could overshoot it by a rounding error.
    at = ((first * (last - steps) + second * steps) * (pixels - 1) / last).to(start.dtype)
    is_inside = (at >= 0) & (at <= pixels - 1)
    return where(is_inside, at, 0)[:, None, :, None], is_inside[:, None, :, None]
