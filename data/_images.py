"""Decoding image files."""

import os
from typing import IO

import numpy as np
from PIL import Image, ImageOps

_WIDE_MODES = ("I;16", "I", "F")


def open_image(file: str | os.PathLike[str] | IO[bytes], mode: str | None = None) -> Image.Image:
    """Decode an image upright, in `mode` or else as grey or RGB(A) with 8 bits a channel."""
    with Image.open(file) as opened:
        image = ImageOps.exif_transpose(opened)
    assert image is not None
    if mode in _WIDE_MODES:
        return image.convert(mode)
    if image.mode.startswith("I;16"):  # Pillow's own conversion clips at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode in ("I", "F"):
        raise ValueError(f"a 32-bit image (mode {image.mode}) has no known range to fit in 8 bits")
    if mode is None and image.mode not in ("L", "LA", "RGB", "RGBA"):
        mode = "L" if image.mode == "1" else "RGB"
    return image if mode in (None, image.mode) else image.convert(mode)
