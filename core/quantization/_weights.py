"""Quantized weights in layers: products and lookups that read the integers directly."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Literal

from singe._engine import program
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.dispatch import apply, value_of
from singe._engine.handle import Alias, Root, Storage, wrap
from singe._engine.modes import modes, switched
from singe._engine.recorders import Jitted
from singe._engine.weak import WeakList
from singe._primitives.quantized import BLOCK_UNIT, QuantizedLinear
from singe._primitives.static import static
from singe._tensor import Tensor
from singe._types import dtypes
from singe._types.errors import DtypeError, ShapeError
from singe._types.shape import Shape, Size
from singe.quantization._arithmetic import dequantized, half_byte, restored, unpacked
from singe.quantization._format import Format
from singe.quantization._tensor import QuantizedTensor

Method = Literal["integers", "fused", "floats"]

_FEW_ROWS = 8  # with more, a library's product repays dequantizing into scratch memory
_FEW_WEIGHTS, _FEW_INPUTS = 1 << 14, 64  # a layer with fewer gains nothing by integer arithmetic


def _refuse(self: object, value: object) -> None:
    raise RuntimeError("a quantized weight can't be written; change it before quantizing")


class _Dequantized(Storage):
    """The floats of a quantized tensor. A write could not reach the integers, so it raises."""

    __slots__ = ("_floats", "source")
    value = property(lambda self: self._floats, _refuse)

    def __init__(self, floats: Tensor, source: QuantizedTensor) -> None:
        self._floats, self.source, self.version = value_of(floats), source, 0
        self.family, self.is_written_by_views = WeakList(floats), False


class _ReadOnly(Tensor):
    __slots__ = ()
    data = property(Tensor.detach, _refuse)


def as_weight(quantized: QuantizedTensor, shape: Shape) -> Tensor:
    """A read-only tensor of the floats, which are computed only if something reads them."""
    is_lazy = modes.recorder.is_tracing or modes.recorder.keeps(quantized.device)
    with switched(recorder=modes.recorder if is_lazy else Jitted()):
        weight = quantized.dequantize()
        weight = weight if shape == weight.shape else weight.view(shape)
        weight = wrap(value_of(weight))
    weight._alias = Alias(_Dequantized(weight, quantized), Root(None), (), 0)
    weight.__class__ = _ReadOnly
    return weight


def source_of(weight: Tensor | QuantizedTensor) -> QuantizedTensor | None:
    """The quantized matrix that `weight` is or stands for, if any."""
    if isinstance(weight, QuantizedTensor):
        return weight
    alias = weight._alias
    if alias is None or not isinstance(alias.storage, _Dequantized):
        return None
    is_whole = not alias.cuts and weight.ndim == 2 and weight._edge is None
    return alias.storage.source if is_whole else None


def linear(input: Tensor, weight: QuantizedTensor, bias: Tensor | None) -> Tensor:
    """input @ weight.T + bias."""
    x, scale, bias = narrowed(input, weight.scale, bias)
    if weight.ndim != 2 or x.shape[-1:] != weight.shape[1:]:
        reason = f"it doesn't fit a quantized weight of the shape {tuple(weight.shape)}"
        raise ShapeError(reason).naming("linear", x)
    if any(each is not None and each.dtype != scale.dtype for each in (x, bias)):
        reason = f"the quantized weight stands for {scale.dtype.name}; cast with .to(dtype)"
        raise DtypeError(reason).naming("linear", x, bias)
    method = _method(x, weight)
    return _linear(
        x, *weight._parts, bias, format=weight._format, shape=weight.shape, method=method
    )


def _method(x: Tensor, weight: QuantizedTensor) -> Method:
    is_large = math.prod(weight.shape) >= _FEW_WEIGHTS and weight.shape[1] >= _FEW_INPUTS
    has_kernel = weight.axis != 1 and (weight.block_size or 0) % BLOCK_UNIT == 0
    is_allowed = x.is_cpu and program.settings.cpu_int8 and x.dtype != dtypes.float64
    if is_large and has_kernel and is_allowed:
        return "integers"
    is_planned = modes.recorder.is_jitted or not x.is_cpu  # eager NumPy fuses nothing
    return "fused" if is_planned and math.prod(x.shape[:-1]) <= _FEW_ROWS else "floats"


@static
class IntegerLinear(QuantizedLinear):
    format: Format

    @property
    def is_int4(self) -> bool:
        return self.format.is_packed

    @property
    def block_size(self) -> int | None:
        return self.format.block_size

    def weight(self, depth: int, *parts: Tensor) -> Tensor:
        values, scale, *rest = parts
        zero_point, shape = rest[0] if rest else None, (values.shape[0], depth)
        return dequantized(values, scale, zero_point, format=self.format, shape=shape)


@composite
def _linear(
    x: Tensor,
    values: Tensor,
    scale: Tensor,
    zero_point: Tensor | None,
    bias: Tensor | None,
    *,
    format: Format,
    shape: Shape,
    method: Method,
) -> Tensor:
    if method == "integers":
        flat = x.reshape(math.prod(x.shape[:-1]), shape[1]).float()
        parts = [values, scale.float(), *([] if zero_point is None else [zero_point])]
        product = apply(IntegerLinear(format), flat, *parts).view(*x.shape[:-1], shape[0])
    elif method == "fused":
        product = _terms(x, values, scale, zero_point, format).sum(-1)
    else:
        weight = dequantized(values, scale, zero_point, format=format, shape=shape)
        product = x @ weight.to(x.dtype).t()
    return (product if bias is None else product + bias).to(x.dtype)


def _terms(
    x: Tensor, values: Tensor, scale: Tensor, zero_point: Tensor | None, format: Format
) -> Tensor:
    """What each output adds up. With that sum it is one kernel, which stores no float weight."""
    # Broadcast first, because the planner would store floats that several rows share.
    values = values.expand(*x.shape[:-1], *values.shape)
    x = x.to(dtypes.wide(x.dtype)).unsqueeze(-2)
    width, block = x.shape[-1], format.block_size
    splits_pairs = format.axis == 1 or width % 2 or (block or 0) % 2
    if not format.is_packed or splits_pairs:
        integers = unpacked(values, format, (*values.shape[:-1], width))
        return x * restored(integers, scale, zero_point, format)
    # A byte's two weights share a scale. Taking both at once keeps the loop vectorized.
    bytewise = replace(format, block_size=block and block // 2)
    even, odd = (restored(half_byte(values, n), scale, zero_point, bytewise) for n in (0, 4))
    return x[..., 0::2] * even + x[..., 1::2] * odd


def rows(weight: QuantizedTensor, ids: Tensor) -> Tensor:
    """The floats of the rows that `ids` names. No other row is dequantized."""
    flat = ids.flatten()

    def picked(part: Tensor) -> Tensor:
        return part.index_select(0, flat)

    chosen = replace(weight, values=picked(weight.values), shape=Size((len(flat), weight.shape[1])))
    if weight.axis == 0 or weight.block_size is not None:
        zero_point = None if weight._zero_point is None else picked(weight._zero_point)
        chosen = replace(chosen, scale=picked(weight.scale), _zero_point=zero_point)
    return chosen.dequantize().view(*ids.shape, weight.shape[1])
