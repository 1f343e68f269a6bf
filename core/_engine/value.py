"""Immutable values, and the specs that describe them."""

from __future__ import annotations

import functools
import math
import weakref
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from singe._engine import dtypes
from singe._engine.device import Device
from singe._engine.dtypes import Dtype

if TYPE_CHECKING:
    from singe._jit.tape import Tape

Shape = tuple[int, ...]
Number = bool | int | float


class Size(tuple[int, ...]):
    """A tensor's shape."""

    __slots__ = ()

    def numel(self) -> int:
        """The product of the sizes."""
        return math.prod(self)

    def __getitem__(self, key: Any) -> Any:
        item = tuple.__getitem__(self, key)
        return Size(item) if type(key) is slice else item


class Spec:
    """A shape, a dtype and a device. Equal specs are one object, so they hash fast.

    A spec with no device describes a Python number.
    """

    __slots__ = ("__weakref__", "device", "dtype", "numel", "shape")
    shape: Size
    dtype: Dtype
    device: Device
    numel: int

    def __new__(cls, shape: Iterable[int], dtype: Dtype, device: Device | None) -> Spec:
        sizes = [size if size.__class__ is int else int(size) for size in shape]  # symbols stay
        key = (Size(sizes), dtype, device)
        spec = _SPECS.get(key)
        if spec is None:
            spec = _SPECS[key] = object.__new__(cls)
            spec.shape, spec.dtype, spec.device = key  # type: ignore[assignment]
            spec.numel = math.prod(spec.shape)
        return spec

    def like(self, shape: Iterable[int] | None = None, dtype: Dtype | None = None) -> Spec:
        return Spec(
            self.shape if shape is None else shape,
            self.dtype if dtype is None else dtype,
            self.device,
        )

    @property
    def is_number(self) -> bool:
        return self.device is None

    @property
    def nbytes(self) -> int:
        return self.numel * self.dtype.itemsize

    def __repr__(self) -> str:
        if self.is_number:
            return f"a Python {dtypes.kind(self.dtype).name.lower()}"
        return f"{self.dtype} {self.shape} on {self.device}"


_SPECS: weakref.WeakValueDictionary[tuple[Any, ...], Spec] = weakref.WeakValueDictionary()
NUMBER_SPECS: dict[type, Spec] = {
    bool: Spec((), dtypes.bool_, None),
    int: Spec((), dtypes.int64, None),
    float: Spec((), dtypes.float64, None),
}


class Value:
    """What a tensor holds at one moment. It never changes, though it may not be computed yet.

    `data` is the backend's array, a Python number, or a graph node while a plan is traced. A
    pending value has none, and sits in `slot` of `tape`.
    """

    __slots__ = ("__weakref__", "data", "slot", "spec", "tape")

    def __init__(self, spec: Spec, data: Any) -> None:
        self.spec = spec
        self.data = data
        self.tape: Tape | None = None
        self.slot = -1

    def realize(self) -> Any:
        """The data, computed now if it was pending."""
        if self.tape is not None:
            self.tape.flush()
        if self.data is None:
            raise RuntimeError(
                "this tensor was never computed, because the jitted step that made it failed"
            )
        return self.data


@functools.lru_cache(maxsize=1024)
def common_dtype(specs: tuple[Spec, ...]) -> Dtype:
    """PyTorch's result type: 0-d tensors, then numbers, count only if of a higher kind."""
    ranks = (
        [spec.dtype for spec in specs if spec.shape],
        [spec.dtype for spec in specs if not spec.shape and not spec.is_number],
        [dtypes.DEFAULTS[dtypes.kind(spec.dtype)] for spec in specs if spec.is_number],
    )
    promoted = [functools.reduce(dtypes.promote_types, rank) for rank in ranks if rank]
    return max(promoted, key=dtypes.kind)
