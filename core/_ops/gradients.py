"""A tensor's place in autodiff: joining it, leaving it, and clearing `.grad`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from singe._engine import aliasing
from singe._engine.aliasing import edge_of
from singe._engine.handle import Handle, wrap
from singe._engine.history import Edge, Leaf
from singe._types import dtypes
from singe._types.errors import DtypeError

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = ["detach"]


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Choose whether this leaf collects a gradient."""
    if requires_grad == (edge_of(self) is not None):
        return self
    if not self.is_leaf:
        raise RuntimeError("only a leaf can stop requiring grad; use .detach()")
    if requires_grad and not dtypes.is_differentiable(self.dtype):
        raise DtypeError(f"only floats can require grad, not {self.dtype.name}; cast with .float()")
    # Hooks outlast a spell without gradients, as when a layer is frozen for a while.
    if self._edge is None:
        leaf = Leaf(self)
        leaf.hooks = vars(self).pop("_idle_hooks", None)
        aliasing.set_history(self, (leaf, 0))
    else:
        if hooks := self._edge[0].hooks:
            vars(self)["_idle_hooks"] = hooks
        aliasing.set_history(self, None)
    return self


def detach(input: Tensor) -> Tensor:
    """The same values with no history. A write to either is seen by both."""
    result = wrap(input._value)
    aliasing.share(result, input)
    return result


def detach_(self: Tensor) -> Tensor:
    """Forget this tensor's history."""
    aliasing.set_history(self, None)
    return self


def set_data(self: Tensor, source: Tensor) -> None:
    """Make the tensor another name for the values of `source`; it keeps its identity and hooks."""
    if not isinstance(source, Handle):
        raise TypeError(f".data must be a tensor, not {type(source).__name__}")
    edge = edge_of(self)
    if edge and not dtypes.is_differentiable(source.dtype):
        raise DtypeError(f"a tensor that requires grad can't hold {source.dtype.name}")
    aliasing.share(self, source)
    if edge and edge[0].spec(edge[1]) is not source._spec:
        leaf = Leaf(self)
        leaf.hooks = edge[0].hooks
        aliasing.set_history(self, (leaf, 0))


def tracked_edge(tensor: Tensor, action: str) -> Edge:
    """`edge_of`, for an action that needs one."""
    edge = edge_of(tensor)
    if edge is None:
        raise RuntimeError(
            f"can't {action} a tensor that does not require grad: "
            "it came from no parameter, or was computed under no_grad"
        )
    return edge


def clear_grads(tensors: Iterable[Tensor], set_to_none: bool) -> None:
    """Drop each `.grad`, or else zero it in place, so that whatever holds it sees the zeros."""
    for tensor in tensors:
        if set_to_none:
            tensor._grad = None
        elif tensor._grad is not None:
            tensor._grad.detach_().zero_()
