"""Decoding image files."""

import os
from typing import IO

import numpy as np
from PIL import Image, ImageOps

_WIDE_MODES = ("I;16", "I", "F")
_PLAIN_MODES = ("L", "LA", "RGB", "RGBA")
_MODES_THAT_KEEP_ALPHA = ("LA", "P", "PA", "RGBA")
# Pillow recognizes these, but they are not pictures or it needs another program to draw them.
_OTHER_FORMATS = ("BUFR", "EPS", "GRIB", "HDF5", "IPTC", "MPEG", "WMF")
_PLUGINS = {".heic": "pillow-heif", ".heif": "pillow-heif", ".jxl": "pillow-jxl-plugin"}


def image_extensions() -> tuple[str, ...]:
    """The endings of pictures' names. Those that need a plugin count, so that none goes unseen."""
    formats = Image.registered_extensions()
    readable = Image.OPEN.keys() - _OTHER_FORMATS
    return tuple(sorted({end for end in formats if formats[end] in readable} | {".mpo", *_PLUGINS}))


def open_image(file: str | os.PathLike[str] | IO[bytes], mode: str | None = None) -> Image.Image:
    """Decode an image upright, in `mode` or else as grey or RGB(A) with 8 bits a channel.

    If that mode has no transparency, the image is laid over white.
    """
    image = _open_upright(file)
    if mode in _WIDE_MODES:
        return image.convert(mode)
    if image.mode.startswith("I;16"):
        image = _narrowed(image)
    elif image.mode in ("I", "F"):
        raise ValueError(f"a 32-bit image (mode {image.mode}) has no known range to fit in 8 bits")
    if mode is None:
        mode = image.mode if image.mode in _PLAIN_MODES else "L" if image.mode == "1" else "RGB"
    if image.has_transparency_data and mode not in _MODES_THAT_KEEP_ALPHA:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if mode == image.mode else image.convert(mode)


def _open_upright(file: str | os.PathLike[str] | IO[bytes]) -> Image.Image:
    try:
        with Image.open(file) as opened:
            image = ImageOps.exif_transpose(opened)
    except Image.UnidentifiedImageError as error:
        if plugin := _PLUGINS.get(os.path.splitext(str(getattr(file, "name", file)))[1].lower()):
            raise OSError(f"{error}: install {plugin}, and register it with Pillow") from None
        raise
    assert image is not None
    # Pillow opens a PGM file of 16 bits as one of 32.
    return image.convert("I;16") if (opened.format, image.mode) == ("PPM", "I") else image


def _narrowed(image: Image.Image) -> Image.Image:
    """16 bits scaled to 8, where Pillow's own conversion clips at 255."""
    levels = np.asarray(image)
    grey = (levels >> 8).astype(np.uint8)
    if "transparency" in image.info:  # the one level that is see-through
        grey[levels == image.info["transparency"]] = 255
    return Image.fromarray(grey)
