"""The Tensor class: its attributes and protocols. Most of its methods are in _methods/."""

from __future__ import annotations

import builtins
import copy
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar, overload

import numpy as np

from singe._engine import aliasing
from singe._engine.dispatch import value_of
from singe._engine.handle import Handle, register_tensor_class
from singe._engine.history import Leaf, Step
from singe._engine.modes import modes
from singe._engine.reading import copy_of
from singe._engine.value import Value
from singe._methods.burn import BurnMethods
from singe._methods.elementwise import ElementwiseMethods
from singe._methods.numerical import NumericalMethods
from singe._methods.reducing import ReducingMethods
from singe._methods.structural import StructuralMethods
from singe._ops import (
    backward,
    conversion,
    creation,
    gradients,
    hooks,
    information,
    legacy,
    printing,
)
from singe._ops.arguments import existing_axis
from singe._primitives.base import Array
from singe._types import dtypes
from singe._types.device import CPU, Device, DeviceLike
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError
from singe._types.shape import Size

Subclass = TypeVar("Subclass", bound="Tensor")


def _cast_to(dtype: Dtype) -> Callable[[Tensor], Tensor]:
    def cast(self: Tensor) -> Tensor:
        return self.to(dtype=dtype)

    cast.__doc__ = f"This tensor as {dtype.name}."
    return cast


def _restored(cls: type[Tensor], data: Any, device: Device, requires_grad: bool) -> Tensor:
    tensor = object.__new__(cls)
    if isinstance(data, tuple):  # a shape and a dtype are all that a meta tensor has
        data = creation.zeros(data[0], dtype=data[1], device=device)._value
    tensor._value = data if isinstance(data, Value) else creation.adopt(data, device)._value
    tensor._edge = tensor._alias = tensor._grad = None
    return gradients.requires_grad_(tensor, requires_grad)


class Tensor(
    Handle, ElementwiseMethods, StructuralMethods, ReducingMethods, NumericalMethods, BurnMethods
):
    """An n-dimensional array on a device, with PyTorch's methods. Make one with `singe.tensor`.

    `Tensor(data)` and `Tensor(2, 3)` have the default dtype, as in PyTorch.
    """

    __slots__ = ()
    __array_priority__ = 1000  # so that `array + tensor` is a tensor
    __hash__ = object.__hash__

    def __init__(self, *data: Any, device: DeviceLike | None = None, **options: Any) -> None:
        if hasattr(self, "_grad"):  # a subclass's `__new__` has made it, with `as_subclass`
            return
        if options:
            raise TypeError(f"Tensor takes no {', '.join(options)}; use singe.tensor")
        aliasing.become(self, legacy.from_sizes_or_data(data, dtypes.default_float, device))
        self._grad = None

    # What it is

    @property
    def shape(self) -> Size:
        """The size of each axis."""
        return self._value.spec.shape

    @property
    def dtype(self) -> Dtype:
        """The type of the elements."""
        return self._value.spec.dtype

    @property
    def device(self) -> Device:
        """Where the elements are."""
        return self._value.spec.device

    @property
    def ndim(self) -> builtins.int:
        """The number of axes."""
        return len(self._value.spec.shape)

    @property
    def itemsize(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    @property
    def nbytes(self) -> builtins.int:
        """The bytes that the elements take when packed."""
        return self._value.spec.nbytes

    @property
    def is_cuda(self) -> builtins.bool:
        """Whether it is on a GPU."""
        # Inside a composite, a Python number is a tensor with no device.
        return self.device is not None and self.device.type == "cuda"

    @property
    def is_cpu(self) -> builtins.bool:
        """Whether it is on the CPU."""
        return self.device is CPU

    @property
    def is_meta(self) -> builtins.bool:
        """Whether it is on the meta device, and so has no values."""
        return self.device is not None and not self.device.has_values

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: builtins.int) -> builtins.int: ...
    def size(self, dim: builtins.int | None = None) -> Size | builtins.int:
        """The shape, or the size of one axis."""
        return self.shape if dim is None else self.shape[existing_axis("size", self, dim)]

    def dim(self) -> builtins.int:
        """The number of axes."""
        return self.ndim

    def element_size(self) -> builtins.int:
        """The bytes in one element."""
        return self.dtype.itemsize

    def get_device(self) -> builtins.int:
        """The GPU's index, or -1 on the CPU."""
        return -1 if self.device.index is None else self.device.index

    ndimension = dim
    layout = conversion.strided
    is_mkldnn = is_mps = is_nested = is_quantized = is_sparse = is_sparse_csr = False
    is_xla = is_xpu = False
    is_complex = information.is_complex
    is_floating_point = information.is_floating_point
    is_nonzero = information.is_nonzero
    is_same_size = information.is_same_size
    is_signed = information.is_signed
    numel = nelement = information.numel

    # Autodiff

    @property
    def requires_grad(self) -> builtins.bool:
        """Whether autodiff follows what is done with it."""
        return aliasing.edge_of(self) is not None

    @requires_grad.setter
    def requires_grad(self, requires_grad: builtins.bool) -> None:
        gradients.requires_grad_(self, requires_grad)

    @property
    def is_leaf(self) -> builtins.bool:
        """Whether autodiff knows of no op that made it."""
        edge = aliasing.edge_of(self)
        return edge is None or isinstance(edge[0], Leaf)

    @property
    def grad_fn(self) -> Step | None:
        """Autodiff's note of the op that made it; None for a leaf."""
        edge = aliasing.edge_of(self)
        return edge[0] if edge and isinstance(edge[0], Step) else None

    @property
    def grad(self) -> Tensor | Any:  # not None, which every use would then have to rule out
        """The sum of the gradients that `backward` has left here, or None."""
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None and grad._spec is not self._spec:
            reason = "a gradient must have its tensor's shape, dtype and device"
            raise ShapeError(reason).naming("setting .grad", self, grad)
        self._grad = grad

    @property
    def retains_grad(self) -> builtins.bool:
        """Whether `retain_grad` was called on this tensor, which is no leaf."""
        return hooks.retains_grad(self)

    @property
    def data(self) -> Tensor:
        """The same elements, unseen by autodiff. Writes to them reach this tensor."""
        return gradients.detach(self)

    @data.setter
    def data(self, source: Tensor) -> None:
        gradients.set_data(self, source)

    def backward(
        self,
        gradient: Tensor | None = None,
        retain_graph: builtins.bool | None = None,
        create_graph: builtins.bool = False,
        inputs: Sequence[Tensor] | None = None,
    ) -> None:
        """Add this tensor's gradients to the `.grad` of the leaves that it came from."""
        backward.backward(self, gradient, retain_graph, create_graph, inputs)

    detach = gradients.detach
    detach_ = gradients.detach_
    register_hook = hooks.register_hook
    register_post_accumulate_grad_hook = hooks.register_post_accumulate_grad_hook
    requires_grad_ = gradients.requires_grad_
    retain_grad = hooks.retain_grad

    # Python's protocols

    def __len__(self) -> builtins.int:
        if not self.shape:
            raise TypeError("a 0-d tensor has no length; use .item()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self.unbind() if len(self) else ())

    def __reversed__(self) -> Tensor:
        return self.flip(0)

    def __contains__(self, element: object) -> builtins.bool:
        return builtins.bool((self == element).any())

    def __bool__(self) -> builtins.bool:
        return builtins.bool(self.item())

    def __int__(self) -> builtins.int:
        return builtins.int(self.item())

    def __float__(self) -> builtins.float:
        return builtins.float(self.item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __index__(self) -> builtins.int:
        if self.numel() != 1 or self.is_floating_point():
            raise TypeError(f"only an integer tensor of one element is an index, not {self._spec}")
        return operator.index(builtins.int(self.item()))

    def __format__(self, format_spec: str) -> str:
        if modes.recorder.maps(value_of(self)):  # it has no one value to show
            return repr(self)
        return format(self.item() if self.ndim == 0 else repr(self), format_spec)

    def __array__(self, dtype: Any = None, copy: builtins.bool | None = None) -> Array:
        array = copy_of(self) if copy else self.numpy()
        if copy is False and not value_of(self).is_exported:
            raise ValueError(f"this tensor ({self._spec}) can't share its memory; allow a copy")
        return np.asarray(array, dtype, copy=False if copy is False else None)

    def __reduce__(self) -> tuple[Any, ...]:
        data = copy_of(self) if self.device.has_values else (self.shape, self.dtype)
        return _restored, (type(self), data, self.device, self.requires_grad), vars(self) or None

    def __copy__(self) -> Tensor:
        duplicate = _restored(type(self), value_of(self), self.device, False)
        aliasing.share(duplicate, self)
        vars(duplicate).update(vars(self))
        return duplicate.requires_grad_(self.requires_grad)

    def __deepcopy__(self, memo: dict[builtins.int, Any]) -> Tensor:
        is_plain = type(self) is Tensor  # as in PyTorch, the copy of a Parameter is always its own
        is_cut = not is_plain and self._alias and self._alias.cuts  # from memory that it won't need
        value = aliasing.duplicate_of(value_of(self.detach().clone() if is_cut else self))
        duplicate = _restored(type(self), value, self.device, self.requires_grad)
        if is_plain:
            aliasing.share_among_copies(duplicate, self, memo)
        duplicate._grad = copy.deepcopy(self._grad, memo)
        vars(duplicate).update(copy.deepcopy(vars(self), memo))
        return duplicate

    __repr__ = printing.describe

    # Conversion

    def cpu(self) -> Tensor:
        """This tensor on the CPU."""
        return self.to(CPU)

    def cuda(self, device: DeviceLike | None = None, non_blocking: builtins.bool = False) -> Tensor:
        """This tensor on a GPU, by default the first."""
        return self.to("cuda" if device is None else device, non_blocking=non_blocking)

    def is_pinned(self) -> builtins.bool:
        """False, since `pin_memory` changes nothing."""
        return False

    def as_subclass(self, cls: builtins.type[Subclass]) -> Subclass:
        """A view of this tensor that is a `cls`. The results of ops on it are plain tensors."""
        tensor = object.__new__(cls)
        aliasing.become(tensor, self.view_as(self))
        tensor._grad = None
        return tensor

    def pin_memory(self) -> Tensor:
        """A speed hint that changes nothing."""
        return self

    def to_dense(self) -> Tensor:
        """This tensor, since it is not sparse."""
        return self

    def sparse_dim(self) -> builtins.int:
        """How many of its axes are sparse."""
        return 0

    def dense_dim(self) -> builtins.int:
        """How many of its axes are not sparse."""
        return self.ndim - self.sparse_dim()

    if TYPE_CHECKING:  # _sparse.py defines these, the last four only for sparse tensors

        def to_sparse(self, sparse_dim: builtins.int | None = None) -> Tensor: ...
        def to_sparse_coo(self) -> Tensor: ...
        def coalesce(self) -> Tensor: ...
        def is_coalesced(self) -> builtins.bool: ...
        def indices(self) -> Tensor: ...
        def values(self) -> Tensor: ...

    clone = conversion.clone
    item = conversion.item
    numpy = conversion.numpy
    to = conversion.to
    tolist = conversion.tolist
    type = legacy.type_
    type_as = conversion.type_as
    bfloat16 = _cast_to(dtypes.bfloat16)
    bool = _cast_to(dtypes.bool_)
    byte = _cast_to(dtypes.uint8)
    cfloat = _cast_to(dtypes.complex64)
    char = _cast_to(dtypes.int8)
    double = _cast_to(dtypes.float64)
    float = _cast_to(dtypes.float32)
    half = _cast_to(dtypes.float16)
    int = _cast_to(dtypes.int32)
    long = _cast_to(dtypes.int64)
    short = _cast_to(dtypes.int16)
    new = legacy.new
    new_empty = new_zeros = creation.new_zeros
    new_full = creation.new_full
    new_ones = creation.new_ones
    new_tensor = creation.new_tensor


register_tensor_class(Tensor)
