"""What flows along a graph's edges: tensors, sequences, and values that stay on the host."""

from __future__ import annotations

import functools
from typing import Any, TypeAlias

import numpy as np

import singe
from singe import Tensor
from singe._engine.exporting import is_exporting
from singe._engine.modes import at_once, modes
from singe._engine.reading import read
from singe._ops.trees import leaves_of
from singe._types.symbols import Symbol


class Host:
    """A constant or a result of shape arithmetic. Reading it never waits for a device or for jit.

    It is compared by identity, so that what is computed from it can be remembered.
    """

    def __init__(self, tensor: Tensor) -> None:
        self.tensor, self.shape, self.dtype = tensor, tensor.shape, tensor.dtype
        self._copies: dict[str, Tensor] = {}

    def on(self, device: str) -> Tensor:
        if device not in self._copies:
            with at_once():
                self._copies[device] = self.tensor.to(device)
        return self._copies[device]

    def __reduce__(self) -> tuple[Any, ...]:
        return Host, (self.tensor,)


Value: TypeAlias = Tensor | Host | list[Tensor] | None  # None is an absent input or optional


@functools.lru_cache(maxsize=4096, typed=True)
def on_host(numbers: bool | int | tuple[int, ...]) -> Host:
    """A flag, a count or a shape. Equal numbers give the same object."""
    with at_once():
        return Host(singe.tensor(np.array(numbers, bool if type(numbers) is bool else np.int64)))


def measured(sizes: int | tuple[int, ...], x: Tensor | Host) -> Host | Tensor:
    """Some sizes of `x`. An export traces those that are dynamic."""
    if is_exporting() and any(isinstance(size, Symbol) for size in leaves_of(sizes)):
        assert isinstance(x, Tensor)
        return singe.tensor(sizes, device=x.device)
    return on_host(sizes)


def placed(value: Value, device: str) -> Any:
    """The value as operators take it, with its data on `device`."""
    return value.on(device) if isinstance(value, Host) else value


def read_vector(value: Any) -> list[Any]:
    """The elements as Python numbers. Unless they are on the host, this waits for them."""
    if isinstance(value, Host):
        value = value.tensor
    elif modes.recorder.is_tracing:
        raise LookupError("shape inference knows no values")
    elif is_exporting():
        return leaves_of(value.tolist())
    return read(value).ravel().tolist()


def read_number(value: Any) -> Any:
    numbers = read_vector(value)
    if len(numbers) != 1:
        raise ValueError(f"expected one number, not a tensor of shape {list(value.shape)}")
    return numbers[0]
