"""Transforms that move whole pixels: crops, padding and flips."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

import singe
from singe.data.transforms._image import from_planes, ordered_range, pair, size_of, to_planes
from singe.data.transforms._random import Sometimes, random_below, uniform
from singe.data.transforms._resample import InterpolationMode, resize


def _mirrored(img: Any, axis: int) -> Any:
    if isinstance(img, singe.Tensor):
        return img.flip(axis)
    return from_planes(np.flip(to_planes(img), axis), img)


def hflip(img: Any) -> Any:
    """Mirror left to right."""
    if isinstance(img, Image.Image):  # the commonest augmentation, and faster in Pillow
        return img.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    return _mirrored(img, -1)


def vflip(img: Any) -> Any:
    """Mirror top to bottom."""
    return _mirrored(img, -2)


def pad(
    img: Any, padding: int | Sequence[int], fill: Any = 0, padding_mode: str = "constant"
) -> Any:
    """Add a border: one width, (left and right, top and bottom) or (left, top, right, bottom)."""
    if padding_mode not in ("constant", "edge", "reflect", "symmetric"):
        raise ValueError(
            f"padding_mode must be constant, edge, reflect or symmetric, but got {padding_mode!r}"
        )
    sides = np.ravel(padding).tolist()
    if len(sides) not in (1, 2, 4) or min(sides) < 0:
        raise ValueError(f"padding must be 1, 2 or 4 widths of 0 or more, but got {padding}")
    left, top, right, bottom = (sides * 4)[:4]
    planes = to_planes(img)
    *leading, height, width = planes.shape
    if padding_mode == "constant":
        padded = np.empty((*leading, top + height + bottom, left + width + right), planes.dtype)
        padded[...] = np.reshape(fill, (-1, 1, 1))
        padded[..., top : top + height, left : left + width] = planes
    else:
        widths = [(0, 0)] * len(leading) + [(top, bottom), (left, right)]
        padded = np.pad(planes, widths, padding_mode)  # type: ignore[call-overload]
    return from_planes(padded, img)


def crop(img: Any, top: int, left: int, height: int, width: int) -> Any:
    """Cut out a box; what lies outside the image is 0."""
    if isinstance(img, Image.Image):
        return img.crop((left, top, left + width, top + height))
    rows, columns = size_of(img)
    outside = [max(0, over) for over in (-left, -top, left + width - columns, top + height - rows)]
    if any(outside):
        img, top, left = pad(img, outside), max(top, 0), max(left, 0)
    box = slice(top, top + height), slice(left, left + width)
    return img[box].copy() if isinstance(img, np.ndarray) else img[(..., *box)]


def center_crop(img: Any, output_size: int | Sequence[int]) -> Any:
    """Cut (height, width) from the middle, padding an image that is smaller."""
    size = pair("size", output_size)
    margins = [have - want for have, want in zip(size_of(img), size)]
    top, left = (round(margin / 2) if margin > 0 else int(margin / 2) for margin in margins)
    return crop(img, top, left, *size)


def resized_crop(
    img: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: int | Sequence[int],
    interpolation: Any = InterpolationMode.BILINEAR,
    antialias: bool = True,
) -> Any:
    """Cut out a box and resize it."""
    return resize(crop(img, top, left, height, width), size, interpolation, antialias=antialias)


def random_box(
    img: Any, scale: Sequence[float], ratio: Sequence[float]
) -> tuple[int, int, int, int] | None:
    """(top, left, height, width) with a share of the area in `scale` and width / height in `ratio`.

    None if ten tries don't fit.
    """
    rows, columns = size_of(img)
    for _ in range(10):
        area = rows * columns * uniform(*scale)
        aspect = math.exp(uniform(*map(math.log, ratio)))
        height, width = round(math.sqrt(area / aspect)), round(math.sqrt(area * aspect))
        if 0 < height <= rows and 0 < width <= columns:
            return RandomCrop.get_params(img, (height, width))
    return None


@dataclass
class RandomHorizontalFlip(Sometimes):
    """Mirror left to right with probability `p`."""

    p: float = 0.5

    def _apply(self, img: Any) -> Any:
        return hflip(img)


@dataclass
class RandomVerticalFlip(Sometimes):
    """Mirror top to bottom with probability `p`."""

    p: float = 0.5

    def _apply(self, img: Any) -> Any:
        return vflip(img)


@dataclass
class Pad:
    """Add a border: one width, (left and right, top and bottom) or (left, top, right, bottom)."""

    padding: int | Sequence[int]
    fill: Any = 0
    padding_mode: str = "constant"

    def __call__(self, img: Any) -> Any:
        return pad(img, self.padding, self.fill, self.padding_mode)


@dataclass
class CenterCrop:
    """Cut (height, width) from the middle, padding an image that is smaller."""

    size: int | Sequence[int]

    def __call__(self, img: Any) -> Any:
        return center_crop(img, self.size)


@dataclass
class RandomCrop:
    """Cut (height, width) from a random place, after any `padding`."""

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Any = 0
    padding_mode: str = "constant"

    @staticmethod
    def get_params(img: Any, output_size: tuple[int, int]) -> tuple[int, int, int, int]:
        """Draw (top, left, height, width)."""
        (rows, columns), (height, width) = size_of(img), output_size
        if height > rows or width > columns:
            raise ValueError(
                f"can't crop {output_size} from an image of {(rows, columns)}: "
                "resize it first, or pass pad_if_needed=True"
            )
        return random_below(rows - height + 1), random_below(columns - width + 1), height, width

    def __call__(self, img: Any) -> Any:
        size = pair("size", self.size)
        if self.padding is not None:
            img = pad(img, self.padding, self.fill, self.padding_mode)
        if self.pad_if_needed:
            lacking = [max(0, want - have) for want, have in zip(size, size_of(img))]
            img = pad(img, lacking[::-1], self.fill, self.padding_mode)
        return crop(img, *self.get_params(img, size))


@dataclass
class RandomResizedCrop:
    """Cut a box with a share of the area in `scale` and width / height in `ratio`; resize it."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Any = InterpolationMode.BILINEAR
    antialias: bool = True

    def __post_init__(self) -> None:
        self.scale = ordered_range("scale", self.scale, low=0)
        self.ratio = ordered_range("ratio", self.ratio, low=0)

    @staticmethod
    def get_params(
        img: Any, scale: Sequence[float], ratio: Sequence[float]
    ) -> tuple[int, int, int, int]:
        """Draw (top, left, height, width); if none fits, take the largest box in the middle."""
        if box := random_box(img, scale, ratio):
            return box
        rows, columns = size_of(img)
        height, width = min(rows, round(columns / ratio[0])), min(columns, round(rows * ratio[1]))
        return (rows - height) // 2, (columns - width) // 2, height, width

    def __call__(self, img: Any) -> Any:
        box = self.get_params(img, self.scale, self.ratio)
        return resized_crop(img, *box, pair("size", self.size), self.interpolation, self.antialias)
