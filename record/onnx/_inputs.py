"""Check a call's arguments against the inputs that the model declares."""

from collections.abc import Mapping, Sequence
from typing import Any

import singe
from singe import Tensor
from singe._engine.modes import modes
from singe._types import dtypes
from singe._types.errors import DeviceError, DtypeError, ShapeError
from singe.record._errors import listing
from singe.record.onnx._graph import Declared
from singe.record.onnx._values import Value


def matched(
    inputs: Mapping[str, Declared], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """The arguments by name."""
    given = dict(zip(inputs, args)) | dict(kwargs)
    missing = [k for k, each in inputs.items() if given.get(k) is None and not each.is_optional]
    if len(args) > len(inputs):
        problem = f"got {len(args)} inputs"
    elif unknown := [name for name in kwargs if name not in inputs]:
        problem = f"unknown input {listing(unknown)}"
    elif twice := [name for name, _ in zip(inputs, args) if name in kwargs]:
        problem = f"input {listing(twice)} is given twice"
    elif missing:
        problem = f"missing input {listing(missing)}"
    else:
        return given
    expected = ", ".join(f"{name!r} ({each})" for name, each in inputs.items())
    raise TypeError(f"{problem}; the model takes {expected or 'none'}")


def checked(name: str, value: Any, declared: Declared, device: str, cast_to: dtypes.Dtype) -> Value:
    """The argument as a tensor on `device`. `cast_to` is the float dtype that the module is in."""
    if value is None:
        return None
    if declared.is_sequence:
        if not isinstance(value, list | tuple):
            raise TypeError(f"input {name!r} must be a list of tensors")
        return [_tensor(name, each, Declared(declared.dtype), device, cast_to) for each in value]
    return _tensor(name, value, declared, device, cast_to)


def _tensor(name: str, value: Any, declared: Declared, device: str, cast_to: Any) -> Tensor:
    if not isinstance(value, Tensor):
        value = singe.tensor(value, device=device)
    elif value.device != device:
        raise DeviceError(
            f"input {name!r} is on {value.device} and the model on {device}; move one with .to()"
        )
    if declared.dtype and not _dtype_fits(value.dtype, declared.dtype, cast_to):
        raise DtypeError(
            f"input {name!r} must be {declared.dtype.name}, not {value.dtype.name}; cast it"
        )
    if not _shape_fits(value.shape, declared.shape):
        raise ShapeError(f"input {name!r} must be {declared}, but has the shape {[*value.shape]}")
    return value


def _shape_fits(shape: Sequence[int], wanted: Sequence[int | str] | None) -> bool:
    if wanted is None:
        return True
    agree = (isinstance(want, str) or want == size for want, size in zip(wanted, shape))
    return len(shape) == len(wanted) and all(agree)


def _dtype_fits(dtype: dtypes.Dtype, wanted: dtypes.Dtype | None, cast_to: dtypes.Dtype) -> bool:
    if wanted is None or dtype == wanted:
        return True
    is_cast = dtype == cast_to != singe.float32
    is_autocast = bool(modes.autocast) and dtype in dtypes.HALVES
    return wanted == singe.float32 and (is_cast or is_autocast)
