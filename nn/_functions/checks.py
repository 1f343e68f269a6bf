"""Checks that many functions make. `name` leads the message."""

from typing import Any

from singe import Tensor
from singe._types.errors import DtypeError, ShapeError


def check_choice(name: str, value: Any, *choices: Any) -> None:
    """Refuse an option that is none of `choices`."""
    if value not in choices:
        raise ValueError(f"{name} is one of {', '.join(map(repr, choices))}; not {value!r}")


def check_floats(name: str, x: Tensor) -> None:
    if not x.is_floating_point():
        raise DtypeError("it takes floats; cast with .float()").naming(name, x)


def check_rank(name: str, x: Tensor, *ranks: int) -> None:
    """Refuse a tensor whose number of axes is none of `ranks`."""
    if x.ndim not in ranks:
        raise ShapeError(f"it takes {' or '.join(map(str, ranks))} axes").naming(name, x)


def check_same_shape(name: str, first: Tensor, second: Tensor) -> None:
    if first.shape != second.shape:
        raise ShapeError("they must have one shape").naming(name, first, second)
