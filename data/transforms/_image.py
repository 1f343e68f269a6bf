"""One view of the three kinds of image: Pillow's, HW or HWC arrays, and (..., C, H, W) tensors."""

from numbers import Real
from typing import Any

import numpy as np
from PIL import Image

import singe
from singe._engine.reading import copy_of


def size_of(image: Any) -> tuple[int, int]:
    """(height, width)."""
    if isinstance(image, Image.Image):
        return image.height, image.width
    if isinstance(image, np.ndarray) and image.ndim in (2, 3):
        return image.shape[0], image.shape[1]
    if isinstance(image, singe.Tensor) and image.ndim >= 2:
        return image.shape[-2], image.shape[-1]
    if isinstance(image, dict):
        raise TypeError(
            f"expected an image, but got a dict of {list(image)}: transform one of its values, "
            'as in lambda sample: {**sample, "image": augment(sample["image"])}'
        )
    raise TypeError(
        "expected a Pillow image, an HW or HWC array or a (..., H, W) tensor, but got "
        f"a {type(image).__name__}{getattr(image, 'shape', '')}"
    )


def to_planes(image: Any) -> np.ndarray:
    """The pixels as (..., C, H, W). They may be the image's own memory, so don't write to them."""
    size_of(image)  # refuses what is no image
    if isinstance(image, singe.Tensor):
        if image.requires_grad and singe.is_grad_enabled():
            raise RuntimeError("this transform has no gradient: detach() the image first")
        planes = copy_of(image)
    else:
        planes = np.asarray(image)
        planes = planes.transpose(2, 0, 1) if planes.ndim == 3 else planes
    return planes[None] if planes.ndim == 2 else planes


def from_planes(planes: np.ndarray, like: Any) -> Any:
    """`planes` as the kind of image that `like` is."""
    if isinstance(like, singe.Tensor):
        return singe.tensor(planes[0] if like.ndim == 2 else planes, device=like.device)
    keeps_axis = len(planes) > 1 or (isinstance(like, np.ndarray) and like.ndim == 3)
    pixels = planes.transpose(1, 2, 0) if keeps_axis else planes[0]
    if isinstance(like, np.ndarray):
        return pixels.copy()
    if len(planes) == len(like.getbands()) and pixels.dtype == np.uint8:
        image = Image.frombytes(like.mode, pixels.shape[1::-1], pixels.tobytes())
        if like.mode == "P":
            image.putpalette(like.getpalette() or [])
        return image
    return Image.fromarray(pixels)


def full_scale(dtype: np.dtype) -> int:
    """The value of white."""
    return int(np.iinfo(dtype).max) if dtype.kind in "iu" else 1


def rounded_to(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """Cast computed pixels back to their image's dtype."""
    if dtype.kind in "iu":
        values = np.rint(values).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return (values >= 0.5) if dtype.kind == "b" else values.astype(dtype)


def pair(name: str, value: Any) -> tuple[Any, Any]:
    """One number or two, as two."""
    values = [value] if isinstance(value, Real) else list(value)
    if len(values) not in (1, 2):
        raise ValueError(f"{name} must be one number or two, but got {value!r}")
    return values[0], values[-1]


def ordered_range(name: str, value: Any, low: float = -np.inf, high: float = np.inf) -> Any:
    """Check that `value` is (least, most), between `low` and `high`."""
    if isinstance(value, Real) or len(value) != 2 or not low <= value[0] <= value[1] <= high:
        raise ValueError(f"{name} must be (least, most) within [{low}, {high}], but got {value!r}")
    return value[0], value[1]
