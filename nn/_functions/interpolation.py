"""Resizing in 1, 2 and 3 dimensions, one axis at a time."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.composite import composite
from singe._engine.exporting import replaceable
from singe._ops.arguments import per_axis
from singe._types.dtypes import Dtype, wide
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn._functions.adaptive import average_to
from singe.nn._functions.checks import check_choice, check_floats, check_rank
from singe.nn._functions.families import Sizes
from singe.nn._functions.formula import float32_in_autocast
from singe.nn._functions.resampling import Taps, resample

__all__ = ["interpolate", "upsample"]

Factors = float | Sequence[float]

_NEAREST = ("nearest", "nearest-exact")
_RANKS = {"linear": 3, "bilinear": 4, "bicubic": 4, "lanczos": 4, "trilinear": 5}


def interpolate(
    input: Tensor,
    size: Sizes | None = None,
    scale_factor: Factors | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resize the axes after (N, C). The modes for images also take uint8.

    Args:
        size: The new size: one for all those axes, or one for each.
        scale_factor: In its place, what each size is multiplied by, before it is rounded down.
        mode: "nearest", "nearest-exact", "linear", "bilinear", "trilinear", "bicubic" or "area".
        align_corners: For the linear and cubic modes, whether the centres of the corner pixels
            line up with the input's, or their outer edges do.
        recompute_scale_factor: Whether to sample by the ratio of the rounded sizes.
        antialias: Whether to widen the filter when shrinking. It allows the mode "lanczos".
    """
    _check(input, mode, align_corners, antialias)
    old = input.shape[2:]
    if (size is None) == (scale_factor is None) or (size is not None and recompute_scale_factor):
        raise ValueError("give size or scale_factor; recompute_scale_factor goes with the second")
    factors = None
    if size is not None:
        new = per_axis(size, len(old), "size")
    else:
        factors = _factors(scale_factor, len(old))
        new = tuple(math.floor(n * factor) for n, factor in zip(old, factors))
    if min(*old, *new) < 1:
        raise ShapeError(f"it can't resize {old} to {new}").naming("interpolate", input)
    if mode == "area":
        return average_to(input, new)
    factors = None if recompute_scale_factor or align_corners else factors
    return resize(input, new, factors, mode, bool(align_corners), antialias)


@replaceable
def resize(
    input: Tensor,
    new: Shape,
    factors: Sequence[float] | None,
    mode: str,
    align_corners: bool,
    antialias: bool,
) -> Tensor:
    """The samples are spaced by the `factors` or, without those, by the old and new sizes."""
    old = input.shape[2:]
    if align_corners:  # a step is the distance between two results, in input pixels
        steps = [(n - 1) / (m - 1) if m > 1 else 0.0 for n, m in zip(old, new)]
    elif factors is None:
        steps = [n / m for n, m in zip(old, new)]
    else:
        steps = [1 / factor for factor in factors]
    if mode in _NEAREST:
        return _nearest(input, new, steps, mode == "nearest-exact")
    return _smooth(input, new, steps, mode, align_corners, antialias)


upsample = interpolate


def _factors(scale_factor: Factors | None, rank: int) -> list[float]:
    factors = np.asarray(scale_factor, float).ravel().tolist()
    if len(factors) not in (1, rank):
        raise ValueError(f"scale_factor takes 1 or {rank} numbers, not {scale_factor}")
    return factors * (rank // len(factors))


def _check(x: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    check_choice("interpolate's mode", mode, *_NEAREST, *_RANKS, "area")
    ranks = [_RANKS[mode]] if mode in _RANKS else [3, 4, 5]
    check_rank(f"{mode} interpolation", x, *ranks)
    if align_corners is not None and mode not in _RANKS:
        raise ValueError(f"align_corners is for the linear and cubic modes, not {mode!r}")
    if antialias:
        check_choice("with antialias, the mode", mode, *_FILTERS)
    if mode == "lanczos" and (align_corners or not antialias):
        raise ValueError("the mode 'lanczos' needs antialias=True, and no align_corners")
    if mode not in _NEAREST and not (x.dtype == singe.uint8 and mode in _FILTERS):
        check_floats(f"{mode} interpolation", x)


@float32_in_autocast("cuda")
def _nearest(x: Tensor, sizes: Shape, steps: list[float], is_exact: bool) -> Tensor:
    axes = list(zip(x.shape[2:], sizes, steps))
    if all(new % old == 0 and step == old / new for old, new, step in axes):
        return _repeat(x, times=tuple(new // old for old, new, _ in axes))
    for axis, each in enumerate(axes, 2):
        x = x.index_select(axis, _nearest_sources(*each, is_exact, x.device))
    return x


@composite
def _repeat(x: Tensor, *, times: Shape) -> Tensor:
    pairs = list(zip(x.shape, (1, 1, *times)))
    spaced = x.view([size for old, _ in pairs for size in (old, 1)])
    repeated = spaced.expand([size for pair in pairs for size in pair])
    return repeated.clone().view([old * count for old, count in pairs])


@functools.lru_cache(maxsize=256)
def _nearest_sources(old: int, new: int, step: float, is_exact: bool, device: str) -> Tensor:
    """In float32, as in PyTorch: the rounding decides which pixel is nearest."""
    places = (np.arange(new, dtype=np.float32) + 0.5 * is_exact) * np.float32(step)
    return singe.tensor(np.minimum(places.astype(np.int64), old - 1), singe.int32, device)


@float32_in_autocast("cuda")
def _smooth(
    input: Tensor, sizes: Shape, steps: list[float], mode: str, aligned: bool, antialias: bool
) -> Tensor:
    is_bytes = input.dtype == singe.uint8
    x = input.to(singe.float32 if is_bytes else wide(input.dtype), copy=True)
    for axis in reversed(range(2, x.ndim)):
        new, step = sizes[axis - 2], steps[axis - 2]
        # PyTorch copies an axis that keeps its size, but its plain bicubic follows the step.
        if new == x.shape[axis] and (step == 1 or antialias or mode != "bicubic"):
            continue
        if antialias:
            x = resample(x, axis, _antialiased_taps, new, step, mode)
        else:
            x = resample(x, axis, _point_taps, new, step, mode == "bicubic", aligned, x.dtype)
        if is_bytes:  # as in Pillow, each pass ends in whole bytes
            x = (x + 0.5).floor().clamp(0, 255)
    return x.to(input.dtype)


def cubic_pieces(distance: Any, a: float) -> tuple[Any, Any]:
    """Keys's cubic kernel, of arrays or tensors: its values if within 1, and if from 1 to 2."""
    near = ((a + 2) * distance - (a + 3)) * distance * distance + 1
    return near, a * (((distance - 5) * distance + 8) * distance - 4)


def _triangle(offsets: np.ndarray) -> np.ndarray:
    return np.maximum(1 - abs(offsets), 0)


def _cubic(offsets: np.ndarray, a: float = -0.5) -> np.ndarray:
    return np.select([abs(offsets) < 1, abs(offsets) < 2], cubic_pieces(abs(offsets), a))


def _lanczos(offsets: np.ndarray) -> np.ndarray:
    return np.sinc(offsets) * np.sinc(offsets / 3) * (abs(offsets) < 3)


_FILTERS: dict[str, tuple[Any, int]] = {  # each kernel, and how far it reaches
    "bilinear": (_triangle, 1),
    "bicubic": (_cubic, 2),
    "lanczos": (_lanczos, 3),
}


def _point_taps(
    old: int, new: int, step: float, is_cubic: bool, aligned: bool, dtype: Dtype
) -> Taps:
    """The 2 or 4 neighbours of each sample point. Beyond the edge, the edge repeats."""
    results = np.arange(new, dtype=dtype)
    places = results * step if aligned else (results + 0.5) * step - 0.5
    places = places if is_cubic else places.clip(0, old - 1)
    sources = np.floor(places) + np.array([-1, 0, 1, 2] if is_cubic else [0, 1])[:, None]
    weights = _cubic(sources - places, -0.75) if is_cubic else _triangle(sources - places)
    return Taps(sources.clip(0, old - 1).astype(np.int64), weights)


def _antialiased_taps(old: int, new: int, step: float, mode: str) -> Taps:
    """As in Pillow: when shrinking, the kernel stretches to cover every input."""
    (kernel, radius), stretch = _FILTERS[mode], max(step, 1)
    reach = radius * stretch
    centres = (np.arange(new) + 0.5) * step
    first = np.floor(centres - reach + 0.5).clip(min=0)
    sources = first + np.arange(min(math.ceil(2 * reach), old))[:, None]
    weights = kernel((sources + 0.5 - centres) / stretch) * (sources < old)
    return Taps(sources.clip(max=old - 1).astype(np.int64), weights / weights.sum(0))
