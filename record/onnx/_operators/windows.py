"""Where the windows of a convolution or a pooling lie, from ONNX's attributes."""

from typing import Literal

from singe import Tensor
from singe.record.onnx._operators.shape import padded
from singe.record.onnx._registry import Ints

AutoPad = Literal["NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"]
Sides = list[tuple[int, int]]  # the padding before and after each axis


def halves(total: int, auto_pad: str) -> tuple[int, int]:
    """Padding shared between two sides. The odd element goes last only for SAME_UPPER."""
    small, large = total // 2, total - total // 2
    return (small, large) if auto_pad == "SAME_UPPER" else (large, small)


class Windows:
    """Windows over axes of the given sizes."""

    def __init__(
        self,
        sizes: Ints,
        kernel_shape: Ints,
        strides: Ints = (),
        dilations: Ints = (),
        pads: Ints = (),
        auto_pad: str = "NOTSET",
        ceil_mode: int = 0,
    ) -> None:
        self.rank, self.kernel = len(sizes), tuple(kernel_shape)
        self.strides = tuple(strides or [1] * self.rank)
        self.dilations = tuple(dilations or [1] * self.rank)
        pads = pads if pads and auto_pad == "NOTSET" else [0] * 2 * self.rank
        if {len(self.kernel), len(self.strides), len(self.dilations), len(pads) / 2} != {self.rank}:
            raise ValueError(f"its kernel, strides, dilations and pads must cover {self.rank} axes")
        self.spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilations)]
        self.sides: Sides = list(zip(pads, pads[self.rank :]))
        self.overhang: Sides = [(0, 0)] * self.rank  # what ceil_mode adds beyond the padding
        for axis, (size, span, stride) in enumerate(zip(sizes, self.spans, self.strides)):
            if auto_pad.startswith("SAME"):
                last = (size - 1) // stride * stride
                self.sides[axis] = halves(max(last + span - size, 0), auto_pad)
            elif ceil_mode and auto_pad == "NOTSET":
                before, after = self.sides[axis]
                last = -((span - size - before - after) // stride) * stride
                last -= stride * (last >= before + size)  # no window starts in the last padding
                self.overhang[axis] = 0, last + span - before - size - after

    @property
    def tap_axes(self) -> tuple[int, ...]:
        """The axes of `cut` that run through a window."""
        return tuple(range(-self.rank, 0))

    def padded(self, x: Tensor, value: float = 0) -> Tensor:
        """With the padding and the overhang."""
        pairs = zip(self.sides, self.overhang)
        return padded(x, [(before, after + extra) for (before, after), (_, extra) in pairs], value)

    def cut(self, padded: Tensor) -> Tensor:
        """(..., *positions, *taps), from a tensor that is padded already."""
        for span, stride, dilation in zip(self.spans, self.strides, self.dilations):
            padded = padded.unfold(-self.rank, span, stride)[..., ::dilation]
        return padded
