"""What tensors offer of autodiff: backward, detach and hooks."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Self

from singe._engine import aliasing, autodiff, dtypes
from singe._engine.dispatch import apply, wrap
from singe._engine.errors import DtypeError, ShapeError
from singe._engine.handle import Handle
from singe._engine.history import Edge, Hook, Leaf
from singe._engine.modes import switched
from singe._primitives.sources import Full

if TYPE_CHECKING:
    from singe import Tensor

    Tensors = Tensor | Sequence[Tensor]
    Grads = Tensor | Sequence[Tensor | None] | None

__all__ = ["detach"]


def edge_of(tensor: Tensor) -> Edge | None:
    """Where the tensor's gradient goes, after any write through another view."""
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

    def checked(grad: Tensor) -> Tensor:
        own = wrap(grad._current(), grad._edge)  # other tensors may have the same gradient
        result = own if (returned := hook(own)) is None else returned
        if (found := getattr(result, "_spec", type(result).__name__)) is not grad._spec:
            raise ShapeError(f"a hook turned a gradient of {grad._spec} into {found}")
        return result

    origin, position = _tracked(self, "register a hook on")
    origin.hooks = origin.hooks or {}
    return RemovableHandle(origin.hooks.setdefault(position, {}), checked)


def register_post_accumulate_grad_hook(
    self: Tensor, hook: Callable[[Tensor], None]
) -> RemovableHandle:
    """Call `hook(self)` whenever backward has added to this leaf's `.grad`."""
    if not isinstance(_tracked(self, "register a hook on")[0], Leaf):
        raise RuntimeError("only a leaf collects a gradient; use register_hook")
    return RemovableHandle(vars(self).setdefault("_accumulate_hooks", {}), hook)


_retainers: weakref.WeakKeyDictionary[RemovableHandle, weakref.ref[Tensor]]
_retainers = weakref.WeakKeyDictionary()


def retain_grad(self: Tensor) -> None:
    """Fill `.grad` in backward, though this is no leaf."""
    if isinstance(_tracked(self, "retain the gradient of")[0], Leaf):
        return
    reference = weakref.ref(self)

    def keep(grad: Tensor) -> None:
        if (tensor := reference()) is not None:
            autodiff.accumulate(tensor, autodiff.fresh_handle(grad))

    if retains_grad(self):
        vars(self)["_retainer"].remove()
    handle = vars(self)["_retainer"] = register_hook(self, keep)
    _retainers[handle] = reference


def retains_grad(self: Tensor) -> bool:
    """Whether `retain_grad` was called on this tensor, which is no leaf."""
    return "_retainer" in vars(self)


def _gradients(
    seeds: autodiff.Seeds, targets: Any, retain_graph: bool | None, create_graph: bool
) -> dict[Edge, Tensor]:
    # A retained gradient is that of the tensor's latest write, and comes after all its hooks.
    for reference in list(_retainers.values()) if _retainers else ():
        if (tensor := reference()) is not None and tensor.requires_grad:
            retain_grad(tensor)
    retains = create_graph if retain_graph is None else retain_graph
    return autodiff.gradients(seeds, targets, retain_graph=retains, create_graph=create_graph)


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
    given = [None] * len(tensors) if grads is None else _listed(grads)
    if len(given) != len(tensors):
        raise ShapeError(f"there are {len(tensors)} outputs, but {len(given)} gradients for them")
    seeds = []
    for output, grad in zip(tensors, given):
        edge = _tracked(output, "differentiate")
        if grad is None and output.numel() != 1:
            reason = "it needs one element or a gradient; reduce it first, as with .sum()"
            raise ShapeError(reason).naming("backward", output)
        if grad is not None and (grad.shape, grad.device) != (output.shape, output.device):
            reason = "the gradient must have the tensor's shape and device"
            raise ShapeError(reason).naming("backward", output, grad)
        seeds.append((edge, apply(Full(output._spec), 1) if grad is None else grad))
    return seeds


def backward(
    tensors: Tensors,
    grad_tensors: Grads = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradients of `tensors` to the `.grad` of the leaves, or of `inputs` alone."""
    chosen = None
    if inputs is not None:
        chosen = {_tracked(each, "differentiate by"): each for each in _listed(inputs)}
        if not chosen:
            raise RuntimeError("inputs is empty; leave it out to differentiate by every leaf")
    found = _gradients(_seeds(tensors, grad_tensors), chosen, retain_graph, create_graph)
    for edge, grad in found.items():
        tensor = chosen[edge] if chosen else edge[0].tensor()  # type: ignore[attr-defined]
        if tensor is None or tensor._edge is None:  # dropped or frozen since it was used
            continue
        if chosen and retains_grad(tensor):  # its hook has added the gradient already
            continue
        autodiff.accumulate(tensor, grad)
        if hooks := getattr(tensor, "_accumulate_hooks", None):
            with switched(grad=create_graph):
                for hook in list(hooks.values()):
                    hook(tensor)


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
    found = _gradients(_seeds(outputs, grad_outputs), edges, retain_graph, create_graph)
    results: list[Tensor | None] = []
    for position, (edge, source) in enumerate(zip(edges, sources)):
        if edge in found:
            results.append(autodiff.fresh_handle(found[edge]))
        elif materialize_grads or allow_unused:
            results.append(source.new_zeros(source.shape) if materialize_grads else None)
        else:
            raise RuntimeError(
                f"the outputs don't depend on input {position}; pass allow_unused=True"
            )
    return tuple(results)
