"""All that is known of a tensor before its values are."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Iterable, Sequence

from singe._types import dtypes
from singe._types.device import Device
from singe._types.dtypes import Dtype
from singe._types.shape import Size

Number = bool | int | float


class Spec:
    """A shape, a dtype and a device. Equal specs are one object, so they hash fast.

    A spec with no device describes a Python number.
    """

    __slots__ = ("__weakref__", "device", "dtype", "is_number", "numel", "shape")
    shape: Size
    dtype: Dtype
    device: Device
    numel: int
    is_number: bool

    def __new__(cls, shape: Iterable[int], dtype: Dtype, device: Device | None) -> Spec:
        sizes = Size([size if size.__class__ is int else int(size) for size in shape])
        key = (sizes, dtype.name, device)  # a symbol passes for an int above, and so stays
        spec = _SPECS.get(key)
        if spec is None:
            spec = _SPECS[key] = object.__new__(cls)
            spec.shape, spec.dtype, spec.device = sizes, dtypes.as_dtype(dtype), device  # type: ignore[assignment]
            spec.numel, spec.is_number = math.prod(sizes), device is None
        return spec

    def like(self, shape: Iterable[int] | None = None, dtype: Dtype | None = None) -> Spec:
        return Spec(
            self.shape if shape is None else shape,
            self.dtype if dtype is None else dtype,
            self.device,
        )

    def matches(self, other: Spec) -> bool:
        """Like `is`, but also if their sizes are different symbols that are equal."""
        is_alike = self.dtype is other.dtype and self.device is other.device
        return is_alike and self.shape == other.shape

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    def __repr__(self) -> str:
        if self.is_number:
            return f"a Python {dtypes.kind(self.dtype).name.lower()}"
        return f"{self.dtype.name} {self.shape} on {self.device}"


_SPECS: weakref.WeakValueDictionary[tuple[Size, str, Device | None], Spec]
_SPECS = weakref.WeakValueDictionary()
NUMBER_SPECS: dict[type, Spec] = {
    bool: Spec((), dtypes.bool_, None),
    int: Spec((), dtypes.int64, None),
    float: Spec((), dtypes.float64, None),
}


def common_dtype(specs: Sequence[Spec]) -> Dtype:
    """PyTorch's result type: 0-d tensors, then numbers, count only if of a higher kind."""
    ranks = (
        [spec.dtype for spec in specs if spec.shape],
        [spec.dtype for spec in specs if not spec.shape and not spec.is_number],
        [dtypes.default_of(dtypes.kind(spec.dtype)) for spec in specs if spec.is_number],
    )
    promoted = [functools.reduce(dtypes.promote_types, rank) for rank in ranks if rank]
    return max(promoted, key=dtypes.kind)
