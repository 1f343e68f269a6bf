"""Padding layers."""

from collections.abc import Sequence

from singe import Tensor
from singe.nn import functional as F
from singe.nn._docstrings import with_details_of
from singe.nn._module import Module

__all__ = [
    "CircularPad1d", "CircularPad2d", "CircularPad3d", "ConstantPad1d", "ConstantPad2d",
    "ConstantPad3d", "ReflectionPad1d", "ReflectionPad2d", "ReflectionPad3d", "ReplicationPad1d",
    "ReplicationPad2d", "ReplicationPad3d", "ZeroPad1d", "ZeroPad2d", "ZeroPad3d",
]  # fmt: skip


class _Pad(Module):
    """The base of the layers that pad.

    A padded axis of size n becomes before + n + after, and the leading axes stay as they are.

    Args:
        padding: One amount for every side, or a pair (before, after) for each axis, the last axis
            first: (left, right, top, bottom, front, back). A negative amount crops.
        value: What the new elements hold.
    """

    _rank: int
    _mode: str
    value: float | None = None

    def __init__(self, padding: int | Sequence[int]) -> None:
        super().__init__()
        self.padding = tuple(
            padding if isinstance(padding, Sequence) else [padding] * 2 * self._rank
        )

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode, self.value)


class _ConstantPad(_Pad):
    def __init__(self, padding: int | Sequence[int], value: float) -> None:
        super().__init__(padding)
        self.value = value


@with_details_of(_Pad)
class ConstantPad1d(_ConstantPad):
    """Pads the last axis with `value`."""

    _rank, _mode = 1, "constant"


@with_details_of(_Pad)
class ConstantPad2d(_ConstantPad):
    """Pads the last two axes with `value`."""

    _rank, _mode = 2, "constant"


@with_details_of(_Pad)
class ConstantPad3d(_ConstantPad):
    """Pads the last three axes with `value`."""

    _rank, _mode = 3, "constant"


@with_details_of(_Pad)
class ZeroPad1d(_Pad):
    """Pads the last axis with zeros."""

    _rank, _mode = 1, "constant"


@with_details_of(_Pad)
class ZeroPad2d(_Pad):
    """Pads the last two axes with zeros."""

    _rank, _mode = 2, "constant"


@with_details_of(_Pad)
class ZeroPad3d(_Pad):
    """Pads the last three axes with zeros."""

    _rank, _mode = 3, "constant"


@with_details_of(_Pad)
class ReflectionPad1d(_Pad):
    """Pads the last axis with a mirror image of what lies inside the edge."""

    _rank, _mode = 1, "reflect"


@with_details_of(_Pad)
class ReflectionPad2d(_Pad):
    """Pads the last two axes with a mirror image of what lies inside the edge."""

    _rank, _mode = 2, "reflect"


@with_details_of(_Pad)
class ReflectionPad3d(_Pad):
    """Pads the last three axes with a mirror image of what lies inside the edge."""

    _rank, _mode = 3, "reflect"


@with_details_of(_Pad)
class ReplicationPad1d(_Pad):
    """Pads the last axis with copies of the edge."""

    _rank, _mode = 1, "replicate"


@with_details_of(_Pad)
class ReplicationPad2d(_Pad):
    """Pads the last two axes with copies of the edge."""

    _rank, _mode = 2, "replicate"


@with_details_of(_Pad)
class ReplicationPad3d(_Pad):
    """Pads the last three axes with copies of the edge."""

    _rank, _mode = 3, "replicate"


@with_details_of(_Pad)
class CircularPad1d(_Pad):
    """Pads the last axis with the other end."""

    _rank, _mode = 1, "circular"


@with_details_of(_Pad)
class CircularPad2d(_Pad):
    """Pads the last two axes with the other end."""

    _rank, _mode = 2, "circular"


@with_details_of(_Pad)
class CircularPad3d(_Pad):
    """Pads the last three axes with the other end."""

    _rank, _mode = 3, "circular"
