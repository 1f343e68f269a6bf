"""In-place methods. Each computes a new value and rebinds the tensor, and its views, to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from singe._engine import dtypes
from singe._engine.aliasing import write
from singe._engine.errors import DtypeError, OperandError, ShapeError
from singe._engine.handle import Handle
from singe._engine.modes import modes
from singe._engine.op import checked
from singe._ops.creation import as_tensor, full_like
from singe._ops.pointwise import where
from singe._ops.random import Generator, rand_like, randn_like
from singe._primitives.views import Expand

if TYPE_CHECKING:
    from singe import Tensor


def in_place(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The method that writes the result of `function` to its first operand."""
    name = f"{function.__name__}_"

    def method(self: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        result = function(self, *args, **kwargs)
        if result._spec is not self._spec:
            operands = [self, *(each for each in args if isinstance(each, Handle))]
            if result.shape != self.shape:
                reason = f"the result has the shape {result.shape}, so it can't be written back"
                raise ShapeError(reason).naming(name, *operands)
            if dtypes.kind(result.dtype) > dtypes.kind(self.dtype):
                reason = f"the result is {result.dtype}; use {function.__name__}, or cast first"
                raise DtypeError(reason).naming(name, *operands)
            result = result.to(self)
        write(self, result)
        return self

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`{function.__name__}`, in place."
    return method


def copy_(self: Tensor, other: Any, non_blocking: bool = False) -> Tensor:
    """Take the values of `other`, which is broadcast, cast and moved to fit."""
    source = as_tensor(other, self.dtype, self.device)
    if source.shape != self.shape:
        try:
            checked(Expand(self.shape), source._spec)
        except OperandError:
            raise ShapeError("the source doesn't broadcast to it").naming(
                "copy_", self, source
            ) from None
        source = source.expand(self.shape)
    if modes.grad and (self.requires_grad or source.requires_grad):
        source = where(True, source, self)  # type: ignore[arg-type]  # the old values' gradient is 0
    write(self, source)
    return self


def fill_(self: Tensor, value: Any) -> Tensor:
    """Set every element to a number or a 0-d tensor."""
    return copy_(self, value if isinstance(value, Handle) else full_like(self, value))


def zero_(self: Tensor) -> Tensor:
    """Set every element to 0."""
    return fill_(self, 0)


def uniform_(
    self: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with uniform numbers in [a, b)."""
    noise = rand_like(self, dtype=dtypes.wide(self.dtype), generator=generator)
    return copy_(self, noise * (b - a) + a)


def normal_(
    self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None
) -> Tensor:
    """Fill with normal numbers."""
    noise = randn_like(self, dtype=dtypes.wide(self.dtype), generator=generator)
    return copy_(self, noise * std + mean)
