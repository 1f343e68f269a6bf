"""Batches of images as one picture, with the names of `torchvision.utils`."""

import os
from collections.abc import Sequence
from typing import IO, Any

import singe
from singe import Tensor
from singe.data.transforms.functional import to_pil_image
from singe.nn import functional as F

__all__ = ["make_grid", "save_image"]
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


def make_grid(
    tensor: Tensor | Sequence[Tensor],
    nrow: int = 8,
    padding: int = 2,
    normalize: bool = False,
    value_range: tuple[float, float] | None = None,
    scale_each: bool = False,
    pad_value: float = 0.0,
) -> Tensor:
    """Images (N, C, H, W) as one (C, H, W), with `nrow` in each row. Grey ones become RGB.

    `normalize` maps `value_range` to [0, 1]. By default that is the range of all the images, or
    with `scale_each` that of each.
    """
    images = (tensor if isinstance(tensor, Tensor) else singe.stack(list(tensor))).detach()
    if not 2 <= images.ndim <= 4 or images.numel() == 0 or nrow < 1:
        raise ValueError(
            f"make_grid takes (N, C, H, W) and nrow >= 1, not {tuple(images.shape)} and {nrow}"
        )
    images = images[(None,) * (4 - images.ndim)]
    images = images.expand(-1, 3, -1, -1) if images.shape[1] == 1 else images
    if normalize:
        axes = (1, 2, 3) if scale_each else (0, 1, 2, 3)
        found = images.amin(axes, keepdim=True), images.amax(axes, keepdim=True)
        low, high = map(images.new_tensor, value_range) if value_range else found
        images = (images.clamp(low, high) - low) / (high - low).clamp(min=1e-5)
    if len(images) == 1:
        return images[0].clone()
    columns = min(nrow, len(images))
    blanks = -len(images) % columns
    cells = F.pad(images, (padding, 0, padding, 0, 0, 0, 0, blanks), value=pad_value)
    table = cells.unflatten(0, (-1, columns)).permute(2, 0, 3, 1, 4)  # (C, row, H, column, W)
    return F.pad(table.flatten(3).flatten(1, 2), (0, padding, 0, padding), value=pad_value)


def save_image(
    tensor: Tensor | Sequence[Tensor],
    fp: str | os.PathLike[str] | IO[bytes],
    format: str | None = None,
    **options: Any,
) -> None:
    """Save images with values in [0, 1] as one picture. The options are those of `make_grid`."""
    grid = make_grid(tensor, **options).float()
    to_pil_image((grid * 255 + 0.5).clamp(0, 255).byte()).save(fp, format)
