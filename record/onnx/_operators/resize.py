"""Resize and Upsample, one axis at a time, with tables that are made once on the host."""

import functools
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

import numpy as np

import singe
from singe import Tensor
from singe._engine.exporting import replaceable
from singe._ops.arguments import as_axis
from singe._types.dtypes import limits
from singe.nn._functions.resampling import Taps, resample
from singe.record.onnx._operators.shape import laid_along
from singe.record.onnx._registry import Floats, Ints, operator

Transformation = Literal[
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
    "tf_half_pixel_for_nn", "tf_crop_and_resize",
]  # fmt: skip
Rounding = Literal["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
_ROUNDINGS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda places: np.ceil(places - 0.5),
    "round_prefer_ceil": lambda places: np.floor(places + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


class Grid(NamedTuple):
    """Where the results lie along one axis of the input."""

    length: int
    scale: float
    transformation: str
    region: tuple[float, float] = (0.0, 1.0)

    def places(self, size: int) -> np.ndarray:
        steps = np.arange(self.length, dtype=np.float64)
        centers = (steps + 0.5) / self.scale
        start, end = self.region
        match self.transformation:
            case "asymmetric":
                return steps / self.scale
            case "tf_half_pixel_for_nn":
                return centers
            case "half_pixel_symmetric":
                return centers - 0.5 + (size - self.length / self.scale) / 2
            case "align_corners" | "pytorch_half_pixel" if self.length == 1:
                return steps
            case "tf_crop_and_resize" if self.length == 1:
                return steps + (start + end) / 2 * (size - 1)
            case "align_corners" | "tf_crop_and_resize":
                return start * (size - 1) + steps * (end - start) * (size - 1) / (self.length - 1)
        return centers - 0.5


def _cubic(distance: np.ndarray, a: float) -> np.ndarray:
    """Keys' kernel, at distances that are not negative."""
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (((distance - 5) * distance + 8) * distance - 4)
    return near * (distance <= 1) + far * ((distance > 1) & (distance < 2))


def _nearest(size: int, grid: Grid, rounding: str) -> Taps:
    # In float32, as the scale is: 1 / 0.33333334 must come to 3, and not just below it.
    sources = _ROUNDINGS[rounding](grid.places(size).astype(np.float32)).clip(0, size - 1)
    return Taps(sources.astype(np.int64)[None], np.ones((1, grid.length)))


def _blended(size: int, grid: Grid, a: float | None, antialias: int, exclude_outside: int) -> Taps:
    """Linear taps, or cubic ones with the coefficient `a`."""
    places, sharpness = grid.places(size), min(grid.scale, 1) if antialias else 1
    reach = math.ceil((1 if a is None else 2) / sharpness)
    sources = np.floor(places).astype(np.int64) + np.arange(1 - reach, reach + 1)[:, None]
    distance = abs(sources - places) * sharpness
    weights = np.maximum(1 - distance, 0) if a is None else _cubic(distance, a)
    if exclude_outside:
        weights = weights * ((sources >= 0) & (sources < size))
    totals = weights.sum(0)
    return Taps(sources.clip(0, size - 1), weights / np.where(totals == 0, 1, totals))


@functools.lru_cache(maxsize=256)
def _is_outside(size: int, grid: Grid, device: str) -> Tensor:
    places = grid.places(size)
    return singe.tensor((places < 0) | (places > size - 1), device=device)


def _counts_and_scales(
    old: Ints, scales: Floats | None, sizes: Ints | None, policy: str
) -> list[tuple[int, float]]:
    if bool(scales) == bool(sizes) or len(scales or sizes or ()) != len(old):
        raise ValueError(f"it takes either scales or sizes, one for each of {len(old)} axes")
    if scales:
        return [(int(np.float32(n * scale)), scale) for n, scale in zip(old, scales)]
    stretched = [(new, new / n) for new, n in zip(sizes or (), old)]
    if policy == "stretch":
        return stretched
    scale = (min if policy == "not_larger" else max)(scale for _, scale in stretched)
    return [(int(n * scale + 0.5), scale) for n in old]


@operator("Resize")
@replaceable
def resize(
    x: Tensor,
    roi: Floats | None = None,
    scales: Floats | None = None,
    sizes: Ints | None = None,
    *,
    axes: Ints | None = None,
    mode: Literal["nearest", "linear", "cubic"] = "nearest",
    coordinate_transformation_mode: Transformation = "half_pixel",
    keep_aspect_ratio_policy: Literal["stretch", "not_larger", "not_smaller"] = "stretch",
    nearest_mode: Rounding = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    antialias: int = 0,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
) -> Tensor:
    axes = [as_axis(axis, x.ndim) for axis in axes or range(x.ndim)]
    old_sizes = [x.shape[axis] for axis in axes]
    targets = _counts_and_scales(old_sizes, scales, sizes, keep_aspect_ratio_policy)
    is_crop = coordinate_transformation_mode == "tf_crop_and_resize"
    regions = zip(roi, roi[len(axes) :]) if roi and is_crop else [(0.0, 1.0)] * len(axes)
    result = x if x.is_floating_point() else x.double()
    for axis, (count, scale), region in zip(axes, targets, regions, strict=True):
        if scale == 1 and region == (0, 1):
            continue
        grid = Grid(count, scale, coordinate_transformation_mode, region)
        if mode == "nearest":
            result = resample(result, axis, _nearest, grid, nearest_mode)
        else:
            a = cubic_coeff_a if mode == "cubic" else None
            result = resample(result, axis, _blended, grid, a, antialias, exclude_outside)
        if is_crop:
            is_outside = laid_along(_is_outside(x.shape[axis], grid, x.device), axis, x.ndim)
            result = result.masked_fill(is_outside, extrapolation_value)
    if x.is_floating_point():
        return result
    return result.round().clamp(*map(float, limits(x.dtype))).to(x.dtype)


@operator("Resize", "Upsample", until=10)
def upsample(
    x: Tensor, scales: Floats, *, mode: Literal["nearest", "linear"] = "nearest"
) -> Tensor:
    for axis, scale in zip(range(x.ndim), scales, strict=True):
        rounding: Rounding = "ceil" if scale < 1 else "floor"  # unspecified; this is onnxruntime's
        x = resize(
            x, scales=[scale], axes=[axis], mode=mode, nearest_mode=rounding,
            coordinate_transformation_mode="asymmetric",
        )  # fmt: skip
    return x
