"""Sampling images and volumes at given coordinates, which run from -1 to 1 along each axis."""

from collections.abc import Sequence
from typing import Any

import singe
from singe import Tensor, where
from singe._engine.dispatch import apply
from singe._primitives.base import replaced
from singe._primitives.indexed import Gather
from singe._types.errors import ShapeError
from singe.nn._functions.checks import check_choice
from singe.nn._functions.formula import float32_in_autocast, fused
from singe.nn._functions.interpolation import cubic_pieces

__all__ = ["affine_grid", "grid_sample"]


@fused
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid for `grid_sample` that maps a result of the shape `size` through (N, 2, 3) matrices.

    For volumes they are (N, 3, 4).
    """
    rank = len(size) - 2
    if rank not in (2, 3) or theta.shape != (size[0], rank, rank + 1) or min(size) < 1:
        reason = f"it takes (N, 2, 3) with (N, C, H, W), or (N, 3, 4) with 5 sizes; not {size}"
        raise ShapeError(reason).naming("affine_grid", theta)
    columns = theta.view(len(theta), *[1] * rank, rank, rank + 1)
    grid = columns[..., rank]
    for column, count in enumerate(reversed(size[2:])):
        doubled = 2 * singe.arange(count, dtype=theta.dtype, device=theta.device) - (count - 1)
        places = doubled / (max(count - 1, 1) if align_corners else count)
        grid = grid + columns[..., column] * places.view(count, *[1] * (column + 1))
    return grid


@float32_in_autocast("cpu")
@fused
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """Sample (N, C, H, W) at the (x, y) of (N, H', W', 2), or a volume at (x, y, z).

    `mode` is "bilinear", "nearest" or "bicubic"; `padding_mode` "zeros", "border" or "reflection".
    """
    rank = input.ndim - 2
    check_choice("mode", mode, "bilinear", "nearest", "bicubic")
    if mode == "bicubic" and rank == 3:
        raise ValueError("the mode 'bicubic' is for images; sample volumes with 'bilinear'")
    check_choice("padding_mode", padding_mode, "zeros", "border", "reflection")
    fits = grid.shape[:1] == input.shape[:1] and grid.shape[rank + 1 :] == (rank,)
    if rank not in (2, 3) or not fits or 0 in input.shape[2:]:
        reason = "it takes (N, C, H, W) with (N, H', W', 2), or (N, C, D, H, W) with (N, ..., 3)"
        raise ShapeError(reason).naming("grid_sample", input, grid)
    points = grid.flatten(1, -2)
    flat: Any = 0
    weight: Any = 1
    is_inside: Any = True
    for axis, size in enumerate(input.shape[2:]):
        coordinate = points[..., rank - 1 - axis]  # x comes first, but is the last axis
        places, weights = _taps(coordinate, size, mode, padding_mode, bool(align_corners))
        # Each axis gets its own axis of taps, so that broadcasting forms all the corners.
        shape = (len(grid), 1, *replaced((1,) * rank, axis, places.shape[1]), points.shape[1])
        within = (places >= 0) & (places < size)
        flat = flat * size + where(within, places, 0).long().view(shape)
        weight, is_inside = weight * weights.view(shape), is_inside & within.view(shape)
    taken = apply(Gather(2), input.flatten(2), flat.flatten(2)).unflatten(2, flat.shape[2:])
    sums = (where(is_inside, taken, 0) * weight).sum(tuple(range(2, 2 + rank)))
    return sums.unflatten(2, grid.shape[1:-1])


def _taps(
    coordinate: Tensor, size: int, mode: str, padding: str, aligned: bool
) -> tuple[Tensor, Tensor]:
    """The pixels that each point reads along one axis, and their weights: (N, taps, points)."""
    unit = (coordinate.unsqueeze(1) + 1) / 2
    place = unit * (size - 1) if aligned else unit * size - 0.5
    if mode == "bicubic":
        pixels = place.detach().floor() + singe.arange(-1, 3, device=place.device).view(4, 1)
        distance = where(pixels <= place, place - pixels, pixels - place)
        weights = where(distance <= 1, *cubic_pieces(distance, -0.75))
        return _padded(pixels, size, padding, aligned), weights
    place = _padded(place, size, padding, aligned)
    if mode == "nearest":
        return place.round(), singe.ones_like(place)
    below = place.detach().floor()
    return singe.cat([below, below + 1], 1), singe.cat([below + 1 - place, place - below], 1)


def _padded(place: Tensor, size: int, padding: str, aligned: bool) -> Tensor:
    if padding == "zeros":
        return place
    if padding == "reflection":
        edge, span = (0, max(size - 1, 1)) if aligned else (-0.5, size)
        phase = (place - edge).abs() % (2 * span)
        place = edge + where(phase < span, phase, 2 * span - phase)
    return where(place <= 0, 0, where(place >= size - 1, size - 1, place))
