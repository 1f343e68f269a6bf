"""PyTorch's older spellings: FloatTensor and its kin, `x.type()` and `x.new()`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, overload

from singe._engine.handle import Handle
from singe._ops.creation import tensor, zeros
from singe._types import dtypes
from singe._types.device import CPU, DeviceLike
from singe._types.dtypes import Dtype
from singe._types.shape import Size

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "BFloat16Tensor", "BoolTensor", "ByteTensor", "CharTensor", "DoubleTensor", "FloatTensor",
    "HalfTensor", "IntTensor", "LongTensor", "ShortTensor",
]  # fmt: skip


def _is_size(argument: Any) -> bool:
    is_integer = hasattr(argument, "__index__") and not hasattr(argument, "__len__")
    return is_integer or isinstance(argument, Size)


def from_sizes_or_data(
    arguments: tuple[Any, ...], dtype: Dtype, device: DeviceLike | None
) -> Tensor:
    """Integers are the sizes of a tensor of zeros; anything else is data."""
    if all(map(_is_size, arguments)):
        return zeros(*(arguments or (0,)), dtype=dtype, device=device)
    if len(arguments) > 1:
        raise TypeError("a tensor is made from sizes, or from one list or array of values")
    data: Any = arguments[0]
    if isinstance(arguments[0], Handle):  # as in PyTorch, it shares writes and gradients
        return data.to(device, dtype)[...]
    return tensor(data, dtype, device)


@dataclass(frozen=True)
class TensorType:
    """Makes CPU tensors of one dtype from sizes or data, and recognizes them in `isinstance`."""

    name: str
    dtype: Dtype

    def __call__(self, *arguments: Any) -> Tensor:
        return from_sizes_or_data(arguments, self.dtype, CPU)

    def __instancecheck__(self, other: object) -> bool:
        if not isinstance(other, Handle):
            return False
        return other._spec.dtype == self.dtype and other._spec.device is CPU


if TYPE_CHECKING:  # programs also write them in annotations and in `isinstance`
    BoolTensor = Tensor
    ByteTensor = Tensor
    CharTensor = Tensor
    ShortTensor = Tensor
    IntTensor = Tensor
    LongTensor = Tensor
    HalfTensor = Tensor
    BFloat16Tensor = Tensor
    FloatTensor = Tensor
    DoubleTensor = Tensor
else:
    BoolTensor = TensorType("BoolTensor", dtypes.bool_)
    ByteTensor = TensorType("ByteTensor", dtypes.uint8)
    CharTensor = TensorType("CharTensor", dtypes.int8)
    ShortTensor = TensorType("ShortTensor", dtypes.int16)
    IntTensor = TensorType("IntTensor", dtypes.int32)
    LongTensor = TensorType("LongTensor", dtypes.int64)
    HalfTensor = TensorType("HalfTensor", dtypes.float16)
    BFloat16Tensor = TensorType("BFloat16Tensor", dtypes.bfloat16)
    FloatTensor = TensorType("FloatTensor", dtypes.float32)
    DoubleTensor = TensorType("DoubleTensor", dtypes.float64)
_TYPES: dict[str, TensorType] = {name: globals()[name] for name in __all__}


@overload
def type_(input: Tensor, dtype: None = None, non_blocking: bool = False) -> str: ...
@overload
def type_(
    input: Tensor, dtype: Dtype | type[Tensor] | str, non_blocking: bool = False
) -> Tensor: ...
def type_(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """Cast to a dtype, a tensor type or its name. With no argument, that name."""
    if dtype is None:
        names = (each.name for each in _TYPES.values() if each.dtype == input.dtype)
        return f"singe.{'cuda.' * input.is_cuda}{next(names, input.dtype.name)}"
    if isinstance(dtype, TensorType):
        return input.to(CPU, dtype.dtype)
    if isinstance(dtype, str):
        *prefix, name = dtype.split(".")
        device = (input.device if input.is_cuda else "cuda") if "cuda" in prefix else CPU
        return input.to(device, dtypes.as_dtype(_TYPES[name].dtype if name in _TYPES else name))
    return input.to(dtype=dtype)


def new(input: Tensor, *arguments: Any, device: DeviceLike | None = None) -> Tensor:
    """A tensor of this dtype and device, from sizes or data."""
    return from_sizes_or_data(arguments, input.dtype, device or input.device)
