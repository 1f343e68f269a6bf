"""Quantizing a model's weights, after training or in expectation of it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import singe
from singe import Tensor
from singe._types.dtypes import Dtype
from singe.nn._module import Module
from singe.nn._parameter import Parameter
from singe.quantization._fake import between_bounds, round_trip, steps_for
from singe.quantization._format import Format
from singe.quantization._tensor import QuantizedTensor, percentile_for, quantized_as
from singe.quantization._weights import as_weight

__all__ = ["FakeQuantize", "fake_quantize_module", "quantize_module"]

Model = TypeVar("Model", bound=Module)
Patterns = str | Sequence[str]


class QuantizedWeight(Module):
    """A weight's integers and parameters as buffers, with all axes but the first merged."""

    def __init__(self, quantized: QuantizedTensor, shape: singe.Size) -> None:
        super().__init__()
        self._format, self._matrix_shape, self._shape = quantized._format, quantized.shape, shape
        for name, tensor in quantized.state_dict().items():
            self.register_buffer(name, tensor)

    @property
    def tensor(self) -> QuantizedTensor:
        zero_point = self._buffers.get("zero_point")
        return QuantizedTensor(
            self.values, self.scale, zero_point, self._format, self._matrix_shape
        )

    def forward(self, owner: Module | None = None) -> Tensor:
        """The weight. Its `owner` calls this on each read of that attribute."""
        return as_weight(self.tensor, self._shape)

    def extra_repr(self) -> str:
        return f"{self._format}, shape={tuple(self._shape)}"


@dataclass
class _RoundedWeight:
    """Computes a weight from the parameter that is trained in its place."""

    parameter: str
    format: Format

    def __call__(self, module: Module) -> Tensor:
        weight = getattr(module, self.parameter)
        return round_trip(weight.flatten(1), format=self.format).view(weight.shape)


class _Place(NamedTuple):
    """Where a parameter is registered, and the attribute that its module reads."""

    path: str
    module: Module
    key: str
    name: str

    @property
    def rounding(self) -> _RoundedWeight | None:
        """What `fake_quantize_module` left here, if anything."""
        computed = self.module._computed.get(self.name)
        return computed if isinstance(computed, _RoundedWeight) else None


def _parameters(model: Module) -> dict[Parameter, list[_Place]]:
    """Each parameter, with all the places that it is tied to."""
    found: dict[Parameter, list[_Place]] = {}
    for prefix, module in model.named_modules():
        computed = module._computed.items()
        names = {each.parameter: name for name, each in computed if type(each) is _RoundedWeight}
        for key, parameter in module.named_parameters(recurse=False, remove_duplicate=False):
            name = names.get(key, key)
            place = _Place(f"{prefix}.{name}" if prefix else name, module, key, name)
            found.setdefault(parameter, []).append(place)
    return found


def _has_float_rows(weight: Tensor) -> bool:
    """A row of one element, as in weight norm's lengths, would need a scale as large as itself."""
    return weight.is_floating_point() and weight.ndim > 1 and weight.numel() > len(weight)


def _weights(model: Module, exclude: Patterns) -> list[tuple[Parameter, list[_Place]]]:
    """Those of `_parameters` to quantize."""
    found = _parameters(model)
    patterns = [exclude] if isinstance(exclude, str) else exclude
    paths = [place.path for places in found.values() for place in places]
    for pattern in patterns:
        if not any(re.search(pattern, path) for path in paths):
            raise ValueError(f"exclude's {pattern!r} matches no parameter; see named_parameters()")

    def is_wanted(place: _Place) -> bool:
        is_container = hasattr(type(place.module), "__getitem__")  # and can't compute its items
        is_excluded = any(re.search(pattern, place.path) for pattern in patterns)
        return "weight" in place.name and not is_container and not is_excluded

    weights = [
        (weight, places)
        for weight, places in found.items()
        if _has_float_rows(weight) and all(map(is_wanted, places))
    ]
    if not weights:
        raise ValueError(f"{type(model).__name__} has no float weight matrices left to quantize")
    return weights


def _weight_format(scheme: str, dtype: Any, axis: int | None, block_size: int | None) -> Format:
    if axis not in (0, None):
        raise ValueError(f"axis is 0, for a scale in each output channel, or None; not {axis!r}")
    return Format.checked(scheme, dtype, axis if block_size is None else None, block_size)


def quantize_module(
    module: Model,
    scheme: str = "symmetric",
    dtype: Dtype | str = "int8",
    axis: int | None = 0,
    *,
    block_size: int | None = None,
    calibration: str = "minmax",
    percentile: float | None = None,
    exclude: Patterns = (),
) -> Model:
    """Store a model's weights as integers, in place, and return it. An error leaves it unchanged.

    It takes each parameter that has "weight" in its name and two or more axes, unless a regular
    expression in `exclude` is found in its dotted name. `layer.weight` becomes a read-only tensor,
    computed from `layer.weight_quantized`. The other arguments are those of `quantize`.
    """
    format = _weight_format(scheme, dtype, axis, block_size)
    percentile = percentile_for(calibration, percentile)
    replacements = []
    for weight, places in _weights(module, exclude):
        if (rounding := places[0].rounding) and rounding.format != format:
            raise ValueError(f"{places[0].path} was trained for {rounding.format}; ask for that")
        try:
            quantized = quantized_as(format, weight.detach().flatten(1), percentile)
        except ValueError as error:
            raise ValueError(f"{places[0].path}: {error}") from None
        replacements.append((places, QuantizedWeight(quantized, weight.shape)))
    for places, stored in replacements:
        _replace(places, stored)
    return module


def quantize_as_saved(module: Module, state: Mapping[str, Tensor]) -> None:
    """Give `module` the quantized weights in a state dict, without reading its own."""
    for weight, places in _parameters(module).items():
        name = f"{places[0].path}_quantized"
        if f"{name}.values" in state:
            quantized = QuantizedTensor.from_state_dict(state, name)
            if quantized.shape != (len(weight), weight.numel() // len(weight)):
                raise ValueError(f"{name} is {quantized.shape}, but {weight.shape} in the model")
            _replace(places, QuantizedWeight(quantized, weight.shape))


def _replace(places: list[_Place], stored: QuantizedWeight) -> None:
    for place in places:
        delattr(place.module, place.key)
        place.module.add_module(f"{place.name}_quantized", stored.train(place.module.training))
        place.module._computed[place.name] = stored


def fake_quantize_module(
    module: Model,
    scheme: str = "symmetric",
    dtype: Dtype | str = "int8",
    axis: int | None = 0,
    *,
    block_size: int | None = None,
    exclude: Patterns = (),
) -> Model:
    """Prepare a model for quantization-aware training, in place, and return it.

    Each weight that `quantize_module` would take is now rounded on every use, and gradients pass
    straight through to the parameter, renamed `weight_orig`. After training, `quantize_module`
    with the same arguments keeps the model's outputs.
    """
    format = _weight_format(scheme, dtype, axis, block_size)
    for weight, places in _weights(module, exclude):
        for place in places:
            delattr(place.module, place.key)
            place.module.register_parameter(f"{place.name}_orig", weight)
            place.module._computed[place.name] = _RoundedWeight(f"{place.name}_orig", format)
    return module


class FakeQuantize(Module):
    """Rounds activations as `fake_quant_with_min_max` does, over a range that it learns.

    In training, the buffers `min` and `max` follow each batch's extremes. Until it has seen
    something other than zeros, it changes nothing.

    Args:
        bits: There are 2**bits levels.
        narrow_range: Whether the lowest level is left out.
        momentum: A batch's share in the range.
    """

    def __init__(self, bits: int = 8, narrow_range: bool = False, momentum: float = 0.01) -> None:
        super().__init__()
        self.bits, self.narrow_range, self.momentum = bits, narrow_range, momentum
        steps_for(bits, narrow_range)  # raises now if `bits` is out of range
        self.register_buffer("min", singe.zeros(()))
        self.register_buffer("max", singe.zeros(()))

    def forward(self, input: Tensor) -> Tensor:
        if self.training and input.numel():
            low, high = input.detach().float().aminmax()
            share = singe.where(self.min == self.max, 1.0, self.momentum)
            for bound, seen in ((self.min, low.clamp(max=0)), (self.max, high.clamp(min=0))):
                bound.copy_(singe.where(seen.isfinite(), bound + share * (seen - bound), bound))
        steps = steps_for(self.bits, self.narrow_range)
        rounded = between_bounds(input, self.min.float(), self.max.float(), steps=steps)
        return singe.where(self.min == self.max, input, rounded)
