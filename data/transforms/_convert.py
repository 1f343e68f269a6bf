"""Between images and tensors, and between ranges of values."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image

import singe
from singe.data._collate import to_tensor as array_to_tensor
from singe.data.transforms._image import full_scale, to_planes


def pil_to_tensor(pic: Any) -> singe.Tensor:
    """A Pillow image or an HW or HWC array as a CHW tensor of the same values."""
    if isinstance(pic, singe.Tensor):
        raise TypeError("expected a Pillow image or an array, but this is already a tensor")
    return array_to_tensor(to_planes(pic).copy())


def to_tensor(pic: Any) -> singe.Tensor:
    """A Pillow image or an HW or HWC array as a CHW tensor; bytes become float32 in [0, 1]."""
    tensor = pil_to_tensor(pic)
    if tensor.dtype == singe.bool:
        return tensor.to(singe.float32)
    return tensor / 255 if tensor.dtype == singe.uint8 else tensor


def to_pil_image(pic: Any, mode: str | None = None) -> Image.Image:
    """A CHW tensor or an HWC array as a Pillow image. Floats are in [0, 1], unless mode is "F"."""
    planes = to_planes(pic.detach() if isinstance(pic, singe.Tensor) else pic)
    if planes.ndim != 3 or len(planes) > 4:
        raise ValueError(f"expected one image of 1 to 4 channels, but got (C, H, W) {planes.shape}")
    if planes.dtype.kind not in "biu" and mode != "F":
        planes = (planes.astype(np.float32).clip(0, 1) * 255).astype(np.uint8)
    image = Image.fromarray(planes[0] if len(planes) == 1 else planes.transpose(1, 2, 0))
    if mode in (None, image.mode):
        return image
    if planes.dtype != np.uint8 or Image.getmodebands(mode) != len(planes):
        raise ValueError(
            f"{len(planes)} channels of {planes.dtype.name} are no image of mode {mode}"
        )
    return Image.frombytes(mode, image.size, image.tobytes())


def convert_image_dtype(image: singe.Tensor, dtype: Any = singe.float32) -> singe.Tensor:
    """Change a tensor's dtype, and scale its values to that dtype's range."""
    source, target = full_scale(np.dtype(image.dtype)), full_scale(np.dtype(dtype))
    if target == 1:
        return image.to(dtype) / source
    if source == 1:
        if target >= 2**53:
            raise ValueError(f"can't convert {image.dtype.name} to {np.dtype(dtype)} safely")
        return (image.to(singe.float64) * (target + 1 - 1e-3)).to(dtype)
    if source > target:
        return (image // ((source + 1) // (target + 1))).to(dtype)
    return image.to(dtype) * ((target + 1) // (source + 1))


def normalize(
    tensor: singe.Tensor, mean: Sequence[float], std: Sequence[float], inplace: bool = False
) -> singe.Tensor:
    """(tensor - mean) / std for each channel of a float (..., C, H, W) tensor."""
    if not isinstance(tensor, singe.Tensor) or tensor.dtype.kind in "biu" or tensor.ndim < 3:
        raise TypeError("normalize needs a float (..., C, H, W) tensor: put ToTensor() before it")
    shift, scale = (np.array(value, tensor.dtype).reshape(-1, 1, 1) for value in (mean, std))
    if {len(shift), len(scale)} - {1, tensor.shape[-3]}:
        raise ValueError(
            f"the image has {tensor.shape[-3]} channels, but mean and std have {len(shift)} and "
            f"{len(scale)} values; Grayscale(3) gives a grey image three channels"
        )
    if not scale.all():
        raise ValueError(f"std must not be zero, but is {std}")
    device = tensor.device
    result = (tensor - singe.tensor(shift, device=device)) / singe.tensor(scale, device=device)
    return tensor.copy_(result) if inplace else result


@dataclass
class ToTensor:
    """A Pillow image or an HW or HWC array as a CHW tensor; bytes become float32 in [0, 1]."""

    def __call__(self, pic: Any) -> singe.Tensor:
        return to_tensor(pic)


@dataclass
class PILToTensor:
    """A Pillow image or an HW or HWC array as a CHW tensor of the same values."""

    def __call__(self, pic: Any) -> singe.Tensor:
        return pil_to_tensor(pic)


@dataclass
class ToPILImage:
    """A CHW tensor or an HWC array as a Pillow image."""

    mode: str | None = None

    def __call__(self, pic: Any) -> Image.Image:
        return to_pil_image(pic, self.mode)


@dataclass
class ConvertImageDtype:
    """Change a tensor's dtype, and scale its values to that dtype's range."""

    dtype: Any

    def __call__(self, image: singe.Tensor) -> singe.Tensor:
        return convert_image_dtype(image, self.dtype)


@dataclass
class Normalize:
    """(tensor - mean) / std for each channel."""

    mean: Sequence[float]
    std: Sequence[float]
    inplace: bool = False

    def __call__(self, tensor: singe.Tensor) -> singe.Tensor:
        return normalize(tensor, self.mean, self.std, self.inplace)
