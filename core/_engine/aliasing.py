"""Views and writes, on top of immutable values.

Tensors that alias each other share a `Storage`, and each remembers the cuts that lead from it. A
write goes back through the cuts into the storage; a view whose storage has changed is cut again.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from singe._engine.dispatch import apply, evaluate, with_history, wrap
from singe._engine.handle import Handle
from singe._engine.history import Edge, Leaf
from singe._engine.modes import modes, switched
from singe._engine.op import Call
from singe._engine.value import Value

if TYPE_CHECKING:
    from singe import Tensor
    from singe._primitives.views import View


class Storage:
    """The value that a family of views is cut from."""

    __slots__ = ("value", "version")

    def __init__(self, value: Value) -> None:
        self.value = value
        self.version = 0

    def replace(self, value: Value) -> Value:
        """Take a new value, which leaves every view stale. Returns the old one."""
        old, self.value = self.value, value
        self.version += 1
        return old


class Root:
    """The tensor, `depth` cuts from the storage, whose history its views share.

    `detach()` starts a new root on the same storage.
    """

    __slots__ = ("depth", "edge")

    def __init__(self, edge: Edge | None, depth: int) -> None:
        self.edge = edge
        self.depth = depth


class Alias:
    """How one tensor is cut from a storage, and which version of it the tensor has seen."""

    __slots__ = ("cuts", "root", "storage", "version")

    def __init__(self, storage: Storage, root: Root, cuts: tuple[Call, ...]) -> None:
        self.storage = storage
        self.root = root
        self.cuts = cuts
        self.version = storage.version

    def cut_again(self, tensor: Handle) -> None:
        with switched(grad=True):
            fresh = _cut(self._root_tensor(), self.cuts[self.root.depth :])
        tensor._value, tensor._edge = fresh._value, fresh._edge
        self.version = self.storage.version

    def write_back(self, new: Tensor) -> Edge | None:
        """Put `new` into the storage. Returns the edge that the root's new value has."""
        storage, depth = self.storage, self.root.depth
        root = _put_back(self._root_tensor(), self.cuts[depth:], new)
        whole = _put_back(wrap(storage.value), self.cuts[:depth], wrap(root._current()))
        old = storage.replace(whole._value)
        if whole._value.tape is not None:
            whole._value.tape.note_writes([old], [whole._value])
        return root._edge

    def _root_tensor(self) -> Tensor:
        untracked = _cut(wrap(self.storage.value), self.cuts[: self.root.depth])
        return wrap(untracked._value, self.root.edge)


def view(op: View, tensor: Tensor) -> Tensor:
    """Apply `op`, and tie the result to `tensor` so that each sees the other's writes."""
    call, *rest = evaluate(op, (tensor,))
    (result,) = with_history(call, *rest)  # type: ignore[arg-type]
    parent = tensor._alias or _alias_of(tensor)
    cuts = (*parent.cuts, call)
    root = parent.root if modes.grad else Root(None, len(cuts))
    result._alias = Alias(parent.storage, root, cuts)
    return result


def share(result: Handle, tensor: Tensor) -> None:
    """Make `result` another name for the values of `tensor`, with a history of its own."""
    result._value = tensor._current()
    parent = _alias_of(tensor)
    result._alias = Alias(parent.storage, Root(result._edge, len(parent.cuts)), parent.cuts)


def share_among_copies(twin: Handle, original: Handle, memo: dict[int, Any]) -> None:
    """For `deepcopy`: the copies of tensors that share their writes do so too."""
    if alias := original._alias:
        storage = memo.setdefault(id(alias.storage), Storage(alias.storage.value))
        twin._alias = Alias(storage, Root(twin._edge, len(alias.cuts)), alias.cuts)


def set_history(tensor: Handle, edge: Edge | None) -> None:
    """Give `tensor` a new edge, which its later views inherit."""
    tensor._current()
    tensor._edge = edge
    if alias := tensor._alias:
        alias.root = Root(edge, len(alias.cuts))


def write(target: Tensor, new: Tensor) -> None:
    """Rebind `target`, and all that aliases it, to the value of `new`, which has the same spec."""
    alias = target._alias
    edge = alias.root.edge if alias else target._edge
    if not modes.grad or (edge is None and new._edge is None):
        return overwrite(target, new)
    if edge is not None and isinstance(edge[0], Leaf):
        raise RuntimeError(
            "a leaf tensor that requires grad (or a view of one) can't be written in place; "
            "write inside `with singe.no_grad():`"
        )
    if alias is None:
        overwrite(target, new)
        target._edge = new._edge
    else:
        alias.root.edge = alias.write_back(new)
        if not alias.cuts:
            target._current()


def overwrite(target: Tensor, new: Tensor) -> None:
    """Like `write`, but unseen by autodiff, as for a parameter's update."""
    overwrite_all([target], [new._current()])


def overwrite_all(targets: Sequence[Tensor], values: Sequence[Value]) -> None:
    """The values come from one call, so they are all on one tape or on none."""
    olds, news = [], []
    for target, value in zip(targets, values):
        alias = target._alias
        if alias is None:
            olds.append(target._value)
        elif not alias.cuts:
            olds.append(alias.storage.replace(value))
            alias.version, target._edge = alias.storage.version, alias.root.edge
        else:  # the target is cut again on its next read, if one comes
            with switched(grad=False):
                alias.write_back(wrap(value))
            continue
        target._value = value
        news.append(value)
    if tape := values[0].tape:
        tape.note_writes(olds, news)


def _alias_of(tensor: Tensor) -> Alias:
    if tensor._alias is None:
        tensor._alias = Alias(Storage(tensor._value), Root(tensor._edge, 0), ())
    return tensor._alias


def _cut(tensor: Tensor, cuts: Sequence[Call]) -> Tensor:
    for cut in cuts:
        tensor = apply(cut.op, tensor)
    return tensor


def _put_back(base: Tensor, cuts: Sequence[Call], new: Tensor) -> Tensor:
    if not cuts:
        return new
    first = cast("View", cuts[0].op)
    inner = _put_back(apply(first, base), cuts[1:], new) if cuts[1:] else new
    return first.put_back(base, inner)
