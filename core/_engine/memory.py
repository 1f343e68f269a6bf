"""Writing in place, though values never change: whoever else holds the memory gets a copy first."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from singe._engine.backend import Array, Backend
from singe._engine.value import Buffer, Value
from singe._engine.weak import are_held_elsewhere


def successor(value: Value) -> Value:
    """An equal value in the same memory. Once the caller drops `value`, only others hold that."""
    new = Value(value.spec, value.realize())
    value.share_memory_with(new)
    return new


def make_sole_holder(value: Value, backend: Backend) -> None:
    """Make the memory of a value that nobody else has safe to write in."""
    others = [each for each in value.buffer.holders() if each is not value] if value.buffer else []
    if others or not backend.are_writable([value.data]):
        backend.separate(value, others)
    value.buffer = None


def claim(values: list[Value], positions: Sequence[int], backend: Backend) -> bool:
    """Make the data of the `values` at `positions` safe to write in.

    This is `make_sole_holder` for a step's hundreds of parameters, few of which need anything done.
    Returns whether any of them may have moved to a copy.
    """
    is_held = are_held_elsewhere(values)
    if backend.are_writable([values[position].data for position in positions]):
        positions = [each for each in positions if is_held[each] or values[each].buffer]
    for position in positions:
        values[position] = successor(values[position])
    for position in positions:  # only now, since two of them may hold one buffer
        make_sole_holder(values[position], backend)
    return bool(positions)


def frozen(value: Value) -> Value:
    """`value`, safe to keep for later: a copy if NumPy could write in its memory."""
    return Value(value.spec, value.data.copy()) if value.is_exported else value


def imported(value: Value) -> Value:
    """Mark a new value as lying in memory that its array's owner may write, for ever."""
    value.buffer = Buffer(value)
    value.buffer.exports = 1
    return value


def exported(value: Value) -> Array:
    """A NumPy array over the value's memory, which counts as an export for as long as it lives."""
    return np.asarray(_Export(value)).view(value.spec.dtype.dtype)


class _Export:
    """NumPy keeps this as the base of the array, and through it of every view of that."""

    def __init__(self, value: Value) -> None:
        self._buffer = value.buffer = value.buffer or Buffer(value)
        self._buffer.exports += 1
        self.base = value.data.view(f"V{value.data.itemsize}")  # the interface has no bfloat16
        self.__array_interface__ = self.base.__array_interface__

    def __del__(self) -> None:
        self._buffer.exports -= 1
