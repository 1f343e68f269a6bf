"""Moving a module between devices and dtypes."""

from __future__ import annotations

import builtins
from collections.abc import Callable, Iterator, Mapping
from typing import Self

import singe
from singe import Tensor
from singe._engine.aliasing import untie_if_alone
from singe._ops.conversion import MemoryFormat, destination
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn._uninitialized import is_lazy


class Convertible:
    """The part of a Module that converts its tensors. Every conversion goes through `_apply`."""

    _parameters: Mapping[str, Tensor | None]
    _buffers: Mapping[str, Tensor | None]

    def children(self) -> Iterator[Convertible]:
        raise NotImplementedError

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Give each parameter, gradient and buffer the values of `fn`; it keeps its identity.

        Override this to convert tensors that the module holds in some other way.
        """
        if recurse:
            for child in self.children():
                child._apply(fn)
        with singe.no_grad():
            for tensor in (*self._parameters.values(), *self._buffers.values()):
                if tensor is not None:
                    _convert(tensor, fn)
        return self

    def to(
        self,
        *targets: Tensor | Dtype | DeviceLike | None,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        non_blocking: bool = False,
        memory_format: MemoryFormat | None = None,
    ) -> Self:
        """Move all state, and cast what is floating point. Tensors keep their identity."""
        place, dtype = destination(targets, device, dtype)
        if dtype is not None:
            sample = singe.empty(0, dtype=dtype, device="cpu")
            if not (sample.is_floating_point() or sample.is_complex()):
                raise TypeError(
                    f"a module casts to floats, not {dtype.name}; see nn.quantize_module"
                )
        return self._apply(lambda each: each.to(place, dtype if each.is_floating_point() else None))

    def share_memory(self) -> Self:
        """Move all state to memory that the processes of `multiprocessing` share."""
        return self._apply(Tensor.share_memory_)

    def to_empty(self, *, device: DeviceLike | None, recurse: bool = True) -> Self:
        """Move all state without its values, which are then to be loaded or initialized."""
        return self._apply(lambda each: singe.empty_like(each, device=device), recurse=recurse)

    def cpu(self) -> Self:
        """Move all state to the CPU."""
        return self._apply(Tensor.cpu)

    def cuda(self, device: DeviceLike | None = None) -> Self:
        """Move all state to a GPU, by default the first."""
        return self._apply(lambda each: each.cuda(device))

    def half(self) -> Self:
        """Cast floating-point state to float16."""
        return self._apply(_on_floats(Tensor.half))

    def bfloat16(self) -> Self:
        """Cast floating-point state to bfloat16."""
        return self._apply(_on_floats(Tensor.bfloat16))

    def float(self) -> Self:
        """Cast floating-point state to float32."""
        return self._apply(_on_floats(Tensor.float))

    def double(self) -> Self:
        """Cast floating-point state to float64."""
        return self._apply(_on_floats(Tensor.double))

    def type(self, dst_type: Dtype | builtins.type[Tensor] | str) -> Self:
        """Cast all state, integers too, as `Tensor.type` does."""
        return self._apply(lambda each: each.type(dst_type))


def _convert(tensor: Tensor, fn: Callable[[Tensor], Tensor]) -> None:
    grad = tensor.grad
    if is_lazy(tensor):
        tensor.data = fn(tensor.data)
    elif (converted := fn(tensor)) is not tensor:
        is_new = not converted.is_sparse and converted._alias is None
        tensor.data = converted
        del converted
        if is_new:
            untie_if_alone(tensor)
    if grad is not None:
        tensor.grad = fn(grad)


def _on_floats(cast: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    return lambda tensor: cast(tensor) if tensor.is_floating_point() else tensor
