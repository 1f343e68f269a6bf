"""What tensors offer of autodiff: backward, detach, hooks and the switches around them."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from singe._engine import aliasing, autodiff, dtypes
from singe._engine.dispatch import wrap
from singe._engine.errors import DtypeError, ShapeError
from singe._engine.handle import Handle
from singe._engine.history import Edge, Hook, Leaf
from singe._engine.modes import modes, switched
from singe._ops.creation import ones_like

if TYPE_CHECKING:
    from singe import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Grads = Tensor | Sequence[Tensor | None] | None

__all__ = [
    "detach",
    "enable_grad",
    "inference_mode",
    "is_grad_enabled",
    "no_grad",
    "set_grad_enabled",
]


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorated function, that records nothing for autodiff."""
    return switched(grad=False)(function) if function else switched(grad=False)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorated function, that records for autodiff even inside `no_grad`."""
    return switched(grad=True)(function) if function else switched(grad=True)


def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`, unless `mode` is false."""
    return no_grad(mode) if callable(mode) else switched(grad=False) if mode else switched()


class set_grad_enabled:
    """Switches recording now; as a block or a decorator, only for its duration."""

    def __init__(self, mode: bool) -> None:
        self._mode, self._before = mode, modes.grad
        modes.grad = mode

    def __enter__(self) -> None:
        modes.grad = self._mode

    def __exit__(self, *exception: object) -> None:
        modes.grad = self._before

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return switched(grad=self._mode)(function)


def is_grad_enabled() -> bool:
    """Whether ops record for autodiff on this thread."""
    return modes.grad


def edge_of(tensor: Tensor) -> Edge | None:
    tensor._current()
    return tensor._edge


def requires_grad_(self: Tensor, requires_grad: bool = True) -> Tensor:
    """Choose whether this leaf collects a gradient."""
    if requires_grad == (edge_of(self) is not None):
        return self
    if not self.is_leaf:
        raise RuntimeError("only a leaf can stop requiring grad; use .detach()")
    if requires_grad and not dtypes.is_differentiable(self.dtype):
        raise DtypeError(f"only floats can require grad, not {self.dtype}; cast with .float()")
    aliasing.set_history(self, (Leaf(self), 0) if requires_grad else None)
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
        raise DtypeError(f"a tensor that requires grad can't hold {source.dtype}")
    aliasing.share(self, source)
    if edge and edge[0].spec(edge[1]) is not source._spec:
        leaf = Leaf(self)
        leaf.hooks = edge[0].hooks
        aliasing.set_history(self, (leaf, 0))


class RemovableHandle:
    """Undoes the registration of a hook, on `remove()` or at the end of a `with` block."""

    _ids = itertools.count()

    def __init__(self, hooks: dict[int, Any], hook: Any) -> None:
        self.id = next(self._ids)
        self._hooks = hooks
        hooks[self.id] = hook

    def remove(self) -> None:
        self._hooks.pop(self.id, None)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


def register_hook(self: Tensor, hook: Hook) -> RemovableHandle:
    """Call `hook(grad)` in backward. A tensor that it returns replaces the gradient."""
    origin, position = _tracked(self, "register a hook on")
    origin.hooks = origin.hooks or {}
    return RemovableHandle(origin.hooks.setdefault(position, {}), hook)


def retain_grad(self: Tensor) -> None:
    """Fill `.grad` in backward, though this is no leaf."""
    if isinstance(_tracked(self, "retain the gradient of")[0], Leaf) or "_retains" in vars(self):
        return
    reference = weakref.ref(self)

    def keep(grad: Tensor) -> None:
        if (tensor := reference()) is not None:
            autodiff.accumulate(tensor, grad)

    vars(self)["_retains"] = register_hook(self, keep)


def _tracked(tensor: Tensor, action: str) -> Edge:
    edge = edge_of(tensor)
    if edge is None:
        raise RuntimeError(
            f"can't {action} a tensor that does not require grad: "
            "it came from no parameter, or was computed under no_grad"
        )
    return edge


def _listed(items: Any) -> list[Any]:
    return [items] if isinstance(items, Handle) else list(items)


def _seeds(outputs: Tensors, grads: Grads) -> autodiff.Seeds:
    tensors = _listed(outputs)
    seeds = []
    for output, grad in zip(
        tensors, [None] * len(tensors) if grads is None else _listed(grads), strict=True
    ):
        edge = _tracked(output, "differentiate")
        if grad is None and output.numel() != 1:
            reason = "it needs one element or a gradient; reduce it first, as with .sum()"
            raise ShapeError(reason).naming("backward", output)
        if grad is not None and (grad.shape, grad.device) != (output.shape, output.device):
            reason = "the gradient must have the tensor's shape and device"
            raise ShapeError(reason).naming("backward", output, grad)
        seeds.append((edge, ones_like(output) if grad is None else grad))
    return seeds


def backward(
    tensors: Tensors,
    grad_tensors: Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of the leaves, or of `inputs` alone."""
    chosen = inputs is not None and {_tracked(x, "differentiate by"): x for x in _listed(inputs)}
    found = autodiff.gradients(
        _seeds(tensors, grad_tensors),
        chosen or None,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
    )
    for edge, grad in found.items():
        tensor = chosen[edge] if chosen else edge[0].tensor()  # type: ignore[attr-defined]
        if tensor is not None and tensor._edge is not None:
            autodiff.accumulate(tensor, grad)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    *,
    allow_unused: bool | None = None,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """The gradients of `outputs` by each of `inputs`. No `.grad` changes."""
    sources = _listed(inputs)
    edges = [_tracked(each, "differentiate by") for each in sources]
    found = autodiff.gradients(
        _seeds(outputs, grad_outputs),
        edges,
        retain_graph=create_graph if retain_graph is None else retain_graph,
        create_graph=create_graph,
    )
    results: list[Tensor | None] = []
    for position, (edge, source) in enumerate(zip(edges, sources)):
        if edge in found:
            results.append(wrap(found[edge]._current(), found[edge]._edge))
        elif materialize_grads or allow_unused:
            results.append(source.new_zeros(source.shape) if materialize_grads else None)
        else:
            raise RuntimeError(
                f"the outputs don't depend on input {position}; pass allow_unused=True"
            )
    return tuple(results)
