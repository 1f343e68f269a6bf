"""`x.view(dtype)`: the same bytes, read as another dtype."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._engine.dispatch import value_of
from singe._engine.handle import Alias, Root, Storage, wrap
from singe._engine.reading import read
from singe._engine.value import Value
from singe._engine.weak import WeakList
from singe._ops.creation import adopt
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError

if TYPE_CHECKING:
    from singe._tensor import Tensor


class Reinterpreted(Storage):
    """A storage that follows writes to its source, and refuses any of its own."""

    def __init__(self, source: Tensor, dtype: Dtype) -> None:
        self.source, self._dtype, self._version = source, dtype, 0
        self._seen: Value | None = None
        self.family, self.is_written_by_views = WeakList(source), False

    def _follow(self) -> None:
        source = self.source
        if value_of(source) is not self._seen or source._value.is_exported:
            self._bytes = adopt(read(source).copy("C").view(self._dtype), source.device)._value
            self._seen, self._version = value_of(source), self._version + 1

    @property
    def version(self) -> int:  # type: ignore[override]
        self._follow()
        return self._version

    @property
    def value(self) -> Value:
        self._follow()
        return self._bytes

    @value.setter
    def value(self, value: Value) -> None:
        raise RuntimeError("the result of view(dtype) can't be written in place; clone() it first")


def reinterpret(input: Tensor, dtype: Dtype) -> Tensor:
    """A read-only view with no gradient. It reads `input`, as `numpy()` does."""
    width = input.shape[-1] * input.itemsize if input.ndim else None
    if dtype.itemsize != input.itemsize and (width is None or width % dtype.itemsize):
        reason = f"the last axis must hold a whole number of {dtype.name} elements"
        raise ShapeError(reason).naming("view", input)
    if input.is_meta:
        shape = () if width is None else (*input.shape[:-1], width // dtype.itemsize)
        return input.new_zeros(shape, dtype=dtype)
    storage = Reinterpreted(input.detach(), dtype)
    result = wrap(storage.value)
    result._alias = Alias(storage, Root(None), (), 0)
    return result
