"""The quantized tensor, and how to make one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from singe._engine.jit import jit
from singe._ops.creation import as_tensor, zeros, zeros_like
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.device import Device
from singe._types.dtypes import Dtype
from singe._types.errors import DtypeError
from singe._types.shape import Size
from singe.quantization._arithmetic import calibrated, dequantized, packed, rounded, unpacked
from singe.quantization._format import KEY_START, Format


@dataclass(frozen=True, eq=False, repr=False)
class QuantizedTensor:
    """Integers that stand for the floats (integer - zero_point) * scale. `quantize` makes one.

    `values` is int8, or for int4 is uint8 with two integers in each byte. `scale` has the dtype of
    the floats. It is 0-d, or has size 1 except along `axis`, or has an entry for each block.
    """

    values: Tensor
    scale: Tensor
    _zero_point: Tensor | None  # the symmetric scheme stores none
    _format: Format
    shape: Size

    @property
    def zero_point(self) -> Tensor:
        """The int8 integers that stand for 0, shaped like `scale`."""
        if self._zero_point is None:
            return zeros_like(self.scale, dtype=dtypes.int8)
        return self._zero_point

    @property
    def scheme(self) -> str:
        """The `scheme` that it was quantized with."""
        return self._format.scheme

    @property
    def dtype(self) -> str:
        """The name of the integer type."""
        return self._format.dtype

    @property
    def axis(self) -> int | None:
        """The axis along which the scale varies, if any."""
        return self._format.axis

    @property
    def block_size(self) -> int | None:
        """How many elements share a scale, if it is quantized by blocks."""
        return self._format.block_size

    @property
    def device(self) -> Device:
        """Where the integers are."""
        return self.values.device

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        """The memory that it takes, with its scales and zero points."""
        return sum(each.nbytes for each in self._parts if each is not None)

    @property
    def _parts(self) -> tuple[Tensor, Tensor, Tensor | None]:
        return self.values, self.scale, self._zero_point

    def int_repr(self) -> Tensor:
        """The integers, unpacked: int8 in the tensor's shape."""
        return unpacked(self.values, self._format, self.shape).clone()

    def dequantize(self) -> Tensor:
        """The floats that it stands for."""
        return dequantized(*self._parts, format=self._format, shape=self.shape)

    def to(self, device: str) -> QuantizedTensor:
        """The same integers and parameters on a device."""
        place = Device(device)
        zero_point = None if self._zero_point is None else self._zero_point.to(place)
        values, scale = self.values.to(place), self.scale.to(place)
        return replace(self, values=values, scale=scale, _zero_point=zero_point)

    def state_dict(self) -> dict[str, Tensor]:
        """The tensors that a recorder saves. An empty one has the format as its name."""
        marker = zeros(0, *self.shape, dtype=dtypes.uint8, device=self.device)
        state = {"values": self.values, "scale": self.scale}
        if self._zero_point is not None:
            state["zero_point"] = self._zero_point
        return state | {self._format.key: marker}

    @staticmethod
    def from_state_dict(state: Mapping[str, Tensor], name: str = "") -> QuantizedTensor:
        """The quantized tensor in a state dict or a Record, at its top or under a dotted name."""
        prefix = f"{name}." if name else ""
        keys = [key for key in state if key.startswith(prefix + KEY_START)]
        if len(keys) != 1:
            raise ValueError(f"{name!r} is not a quantized tensor: it needs one {KEY_START}* entry")
        shape = Size(state[keys[0]].shape[1:])
        format = Format.from_key(keys[0].removeprefix(prefix)).fitted(shape)

        def part(key: str, size: tuple[int, ...], *allowed: Any) -> Tensor:
            found = state.get(prefix + key)
            if found is None or found.shape != size or found.dtype not in allowed:
                kinds = " or ".join(dtype.name for dtype in allowed)
                raise ValueError(f"{format} needs {prefix + key!r}, {kinds} of the shape {size}")
            return found

        sizes = format.scale_shape(shape)
        floats = [dtype for dtype in dtypes.KINDS if dtype.is_floating_point]
        zero_point = part("zero_point", sizes, dtypes.int8) if format.is_affine else None
        values, scale = part("values", *format.stored_as(shape)), part("scale", sizes, *floats)
        return QuantizedTensor(values, scale, zero_point, format, shape)

    def __repr__(self) -> str:
        shown = {"values": self.int_repr(), "scale": self.scale, "zero_point": self.zero_point}
        lines = [f"{self._format}, shape={tuple(self.shape)}, device={str(self.device)!r}"]
        digits: Any = {"float_kind": "{:.5g}".format}  # scales are too small for fixed decimals
        for name, tensor in shown.items():
            tensor = tensor if name == "values" or self.axis is None else tensor.flatten()
            array = tensor.double().numpy() if tensor.is_floating_point() else tensor.numpy()
            text = np.array2string(array, separator=", ", prefix=f"  {name}=", formatter=digits)
            lines.append(f"{name}={text}")
        return "QuantizedTensor(" + ",\n  ".join(lines) + ")"


def quantize(
    x: Tensor,
    scheme: str = "affine",
    dtype: Dtype | str = "int8",
    axis: int | None = None,
    *,
    block_size: int | None = None,
    calibration: str = "minmax",
    percentile: float | None = None,
) -> QuantizedTensor:
    """The nearest integers to `x`, on its device. In the range, each errs by at most half a step.

    Args:
        x: Finite floats.
        scheme: "affine" spans the range with all integers; "symmetric" has 0 as its zero point.
        dtype: "int8" or "int4".
        axis: Gives each position along this axis a scale of its own.
        block_size: Gives each run of this many elements along the last axis a scale of its own.
        calibration: The range is "minmax", or with "percentile" leaves out the outliers.
        percentile: Where that range ends, above 50 and up to 100; by default 99.99.
    """
    format = Format.checked(scheme, dtype, axis, block_size)
    return quantized_as(format, as_tensor(x), percentile_for(calibration, percentile))


def percentile_for(calibration: str, percentile: float | None) -> float | None:
    """The percentile that the range ends at, or None for min-max calibration."""
    if calibration not in ("minmax", "percentile"):
        raise ValueError(f"calibration is 'minmax' or 'percentile', not {calibration!r}")
    if percentile is None:
        return 99.99 if calibration == "percentile" else None
    if calibration != "percentile" or not 50 < percentile <= 100:
        raise ValueError("percentile is above 50 and up to 100, with calibration='percentile'")
    return percentile


def check_floats(name: str, x: Tensor) -> None:
    if not x.is_floating_point():
        raise DtypeError("it takes real floats; cast with .float()").naming(name, x)


def quantized_as(format: Format, x: Tensor, percentile: float | None) -> QuantizedTensor:
    check_floats("quantize", x)
    x, format = x.detach(), format.fitted(x.shape)

    def attempt() -> tuple[QuantizedTensor, Tensor]:
        scale, zero_point = calibrated(x, format, percentile)
        integers = rounded(x, scale, zero_point, format).clamp(*format.limits).char()
        quantized = QuantizedTensor(packed(integers, format), scale, zero_point, format, x.shape)
        # The extremes carry any NaN or infinity into a scale, which is quicker to check.
        return quantized, (scale if percentile is None else x).isfinite().all()

    quantized, is_finite = (jit(attempt) if x.is_cpu else attempt)()  # a GPU fuses it anyway
    if not is_finite:
        raise ValueError("can't quantize NaN or infinity; replace them, as with nan_to_num")
    return quantized
