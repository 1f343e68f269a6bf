"""Transforms that compute pixels at new places: resizing, rotation and affine maps."""

import enum
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

from singe.data.transforms._image import (
    from_planes,
    ordered_range,
    pair,
    rounded_to,
    size_of,
    to_planes,
)
from singe.data.transforms._random import uniform


class InterpolationMode(enum.Enum):
    """How pixels between the original ones are computed."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


def _filter(interpolation: InterpolationMode | str | int) -> Image.Resampling:
    if isinstance(interpolation, int):  # Pillow's own constants
        return Image.Resampling(interpolation)
    return Image.Resampling[InterpolationMode(interpolation).name.removesuffix("_EXACT")]


def _with_pillow(
    image: Any, operation: Callable[[Image.Image, Any], Image.Image], fill: Any = 0
) -> Any:
    """Run `operation(picture, fill)` on any kind of image, one float plane at a time if need be."""
    if isinstance(image, Image.Image):
        fills = np.broadcast_to(fill or 0, len(image.getbands()))
        colour = fills.astype(float if image.mode == "F" else int).tolist()
        return operation(image, colour[0] if len(colour) == 1 else tuple(colour))
    planes = to_planes(image)
    is_grey_or_rgb = isinstance(image, np.ndarray) and image.shape[2:] in ((), (3,))
    if is_grey_or_rgb and image.dtype == np.uint8:
        return np.array(_with_pillow(Image.fromarray(image), operation, fill))
    fills = np.broadcast_to(fill or 0, planes.shape[:-2]).ravel().tolist()
    flat = planes.reshape(-1, *planes.shape[-2:]).astype(np.float32)
    results = np.array([operation(Image.fromarray(plane), f) for plane, f in zip(flat, fills)])
    results = results.reshape(*planes.shape[:-2], *results.shape[-2:])
    return from_planes(rounded_to(results, planes.dtype), image)


def resize(
    img: Any,
    size: int | Sequence[int],
    interpolation: Any = InterpolationMode.BILINEAR,
    max_size: int | None = None,
    antialias: bool = True,
) -> Any:
    """Resize to (height, width), or the shorter side to `size` and the longer up to `max_size`."""
    if not antialias:
        raise NotImplementedError("resize always antialiases; use nn.functional.interpolate")
    height, width = pair("size", size)
    if np.size(size) == 1:
        height, width = _keeping_aspect(*size_of(img), height, max_size)
    elif max_size is not None:
        raise ValueError("max_size needs a size of one number")
    resample = _filter(interpolation)
    return _with_pillow(img, lambda picture, _: picture.resize((width, height), resample))


def _keeping_aspect(height: int, width: int, short: int, max_size: int | None) -> tuple[int, int]:
    long = int(short * max(height, width) / min(height, width))
    if max_size is not None:
        if max_size <= short:
            raise ValueError(f"max_size, {max_size}, must be greater than size, {short}")
        if long > max_size:
            short, long = int(max_size * short / long), max_size
    return (long, short) if width <= height else (short, long)


def rotate(
    img: Any,
    angle: float,
    interpolation: Any = InterpolationMode.NEAREST,
    expand: bool = False,
    center: Sequence[float] | None = None,
    fill: Any = None,
) -> Any:
    """Turn by `angle` degrees anticlockwise about `center`, (x, y); `expand` keeps the corners."""
    resample = _filter(interpolation)
    pivot = None if center is None else pair("center", center)
    return _with_pillow(
        img,
        lambda picture, colour: picture.rotate(angle, resample, expand, pivot, fillcolor=colour),
        fill,
    )


def affine(
    img: Any,
    angle: float,
    translate: Sequence[float],
    scale: float,
    shear: float | Sequence[float],
    interpolation: Any = InterpolationMode.NEAREST,
    fill: Any = None,
    center: Sequence[float] | None = None,
) -> Any:
    """Shear, scale and turn clockwise about `center`, then move by (x, y). Angles are degrees."""
    if scale <= 0:
        raise ValueError(f"scale must be positive, but got {scale}")
    height, width = size_of(img)
    shears = (shear, 0) if isinstance(shear, Real) else pair("shear", shear)
    slant_x, slant_y = (-math.tan(math.radians(degrees)) for degrees in shears)
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    turn = scale * np.array([[cos, -sin], [sin, cos]])
    # Pillow wants the map from each output pixel back to the input.
    back = np.linalg.inv(turn @ [[1, 0], [slant_y, 1]] @ [[1, slant_x], [0, 1]])
    pivot = np.array((width / 2, height / 2) if center is None else center)
    matrix = np.column_stack([back, pivot - back @ (pivot + translate)]).ravel().tolist()
    resample = _filter(interpolation)
    return _with_pillow(
        img,
        lambda picture, colour: picture.transform(
            picture.size, Image.Transform.AFFINE, matrix, resample, fillcolor=colour
        ),
        fill,
    )


def _angles(name: str, value: Any) -> tuple[float, float]:
    return ordered_range(name, (-value, value) if isinstance(value, Real) else value)


@dataclass
class Resize:
    """Resize to (height, width), or the shorter side to `size` and the longer up to `max_size`."""

    size: int | Sequence[int]
    interpolation: Any = InterpolationMode.BILINEAR
    max_size: int | None = None
    antialias: bool = True

    def __call__(self, img: Any) -> Any:
        return resize(img, self.size, self.interpolation, self.max_size, self.antialias)


@dataclass
class RandomRotation:
    """Turn by an angle from (least, most), or from (-degrees, degrees)."""

    degrees: Any
    interpolation: Any = InterpolationMode.NEAREST
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Any = 0

    def __post_init__(self) -> None:
        self.degrees = _angles("degrees", self.degrees)

    def __call__(self, img: Any) -> Any:
        angle = uniform(*self.degrees)
        return rotate(img, angle, self.interpolation, self.expand, self.center, self.fill)


@dataclass
class RandomAffine:
    """Turn, move, scale and shear at random.

    `translate` is the greatest move, as fractions of (width, height). `shear` is a range of
    degrees along x, or four numbers for x and y.
    """

    degrees: Any
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: Any = None
    interpolation: Any = InterpolationMode.NEAREST
    fill: Any = 0
    center: Sequence[float] | None = None

    def __post_init__(self) -> None:
        self.degrees = _angles("degrees", self.degrees)
        self._moves = pair("translate", self.translate or 0)
        if not all(0 <= move <= 1 for move in self._moves):
            raise ValueError(f"translate must be between 0 and 1, but got {self.translate}")
        self._scales = ordered_range("scale", self.scale or (1, 1), low=0)
        shear: Any = self.shear or 0
        both_axes = (shear[:2], shear[2:]) if np.size(shear) == 4 else (shear, 0)
        self._shears = [_angles("shear", axis) for axis in both_axes]

    def __call__(self, img: Any) -> Any:
        sides = reversed(size_of(img))
        move = [round(uniform(-most, most) * side) for most, side in zip(self._moves, sides)]
        angle, scale = uniform(*self.degrees), uniform(*self._scales)
        shear = [uniform(*axis) for axis in self._shears]
        return affine(img, angle, move, scale, shear, self.interpolation, self.fill, self.center)
