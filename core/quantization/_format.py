"""How floats map to integers: the scheme, the integer type, and which elements share a scale."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from typing import Any

from singe._ops.arguments import as_axis
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.shape import Shape

_VERSION = 1
_BITS = {"int8": 8, "int4": 4}
KEY_START = "format_"
_KEY = re.compile(rf"{KEY_START}{_VERSION}_([a-z]+)_(int\d)(?:_axis(\d+))?(?:_block(\d+))?")


@dataclass(frozen=True)
class Format:
    """One scale serves the whole tensor, each position along `axis`, or each block of a row."""

    scheme: str
    dtype: str
    axis: int | None = None
    block_size: int | None = None

    @staticmethod
    def checked(scheme: str, dtype: Any, axis: int | None, block_size: int | None) -> Format:
        name = "int8" if dtypes.int8 is dtype else dtype
        if scheme not in ("affine", "symmetric"):
            raise ValueError(f"scheme is 'affine' or 'symmetric', not {scheme!r}")
        if name not in _BITS:
            raise ValueError(f"dtype is 'int8' or 'int4', not {dtype!r}")
        if block_size is not None and axis is not None:
            raise ValueError("pass axis or block_size, not both; blocks lie along the last axis")
        if block_size is not None and not (isinstance(block_size, int) and block_size > 0):
            raise ValueError(f"block_size must be a positive whole number, not {block_size!r}")
        return Format(scheme, name, axis, block_size)

    def fitted(self, shape: Shape) -> Format:
        """The same, with its axis counted from 0."""
        if not shape and (self.axis, self.block_size) != (None, None):
            raise ValueError(
                "a 0-d tensor has no channels or blocks; leave out axis and block_size"
            )
        return self if self.axis is None else replace(self, axis=as_axis(self.axis, len(shape)))

    @property
    def is_affine(self) -> bool:
        return self.scheme == "affine"

    @property
    def is_packed(self) -> bool:
        return self.dtype == "int4"

    @property
    def limits(self) -> tuple[int, int]:
        """The lowest and highest integer in use."""
        highest = 2 ** (_BITS[self.dtype] - 1) - 1
        lowest = -highest - 1 if self.is_affine else -highest
        return lowest, highest

    def scale_shape(self, shape: Shape) -> Shape:
        if self.block_size is not None:
            return (*shape[:-1], -(-shape[-1] // self.block_size))
        if self.axis is None:
            return ()
        return tuple(size if axis == self.axis else 1 for axis, size in enumerate(shape))

    def stored_as(self, shape: Shape) -> tuple[Shape, Dtype]:
        """The shape and dtype that the integers are kept in."""
        if not self.is_packed:
            return shape, dtypes.int8
        return (*shape[:-1], (shape[-1] + 1) // 2 if shape else 1), dtypes.uint8

    @property
    def key(self) -> str:
        """The name of a record's empty marker. Being a name, it is checked by every strict load."""
        axis = "" if self.axis is None else f"_axis{self.axis}"
        block = "" if self.block_size is None else f"_block{self.block_size}"
        return f"{KEY_START}{_VERSION}_{self.scheme}_{self.dtype}{axis}{block}"

    @staticmethod
    def from_key(key: str) -> Format:
        match = _KEY.fullmatch(key)
        if match is None:
            raise ValueError(f"this singe can't read the quantized {key!r}; try a newer release")
        axis, block_size = (None if each is None else int(each) for each in match.group(3, 4))
        return Format.checked(match[1], match[2], axis, block_size)

    def __str__(self) -> str:
        group = "tensor" if self.axis is None else f"channel of axis {self.axis}"
        group = group if self.block_size is None else f"block of {self.block_size}"
        return f"{self.scheme} {self.dtype} per {group}"
