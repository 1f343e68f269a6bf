"""Views and writes, on top of immutable values.

Tensors that alias each other share a `Storage`, and each remembers the cuts that lead from it. A
write goes back through the cuts into the storage; a view whose storage has changed is cut again.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from singe._engine import memory
from singe._engine.backend import Array, backend_of
from singe._engine.dispatch import apply, cut, evaluate, snapshot, value_of
from singe._engine.handle import STALE, Alias, Handle, Root, Storage, wrap
from singe._engine.history import Edge, Leaf
from singe._engine.modes import modes, switched
from singe._engine.op import Call, Op, checked
from singe._engine.value import Value
from singe._engine.weak import alive
from singe._types.device import CPU
from singe._types.spec import Spec
from singe._types.symbols import roughly

if TYPE_CHECKING:
    from singe._tensor import Tensor

Cuts = tuple[Call, ...]

_MOST_CUTS = 12  # past this they are merged, so that a chain of views costs the same at any length


class Cut(Op):
    """An op whose result shares its writes with its operand."""

    def put_back(self, base: Tensor, new: Tensor) -> Tensor:
        """`base`, with the part that this cut shows replaced by `new`."""
        raise NotImplementedError

    def always_shares(self, call: Call) -> bool:
        """Whether NumPy's result lies in its operand's memory, whatever layout that has."""
        return False

    def merged(self, cuts: Cuts) -> Cuts:
        """Fewer cuts, if there can be, that show the same elements."""
        return cuts


class _Replace(Op):
    is_composite = True

    def infer(self, old: Spec, new: Spec) -> Spec:
        return new

    def decompose(self, old: Tensor, new: Tensor) -> Tensor:
        return new


_REPLACE = _Replace()


def replacement(old: Tensor, new: Tensor) -> Tensor:
    """`new`, on a tape that also holds `old`: to reuse its memory, or to undo a failure."""
    if value_of(new).tape is None or value_of(old).is_exported:
        return new
    return wrap(evaluate(_REPLACE, (old, new), may_track=False)[0][0])


# Sharing


def alias_of(tensor: Handle) -> Alias:
    if tensor._alias is None:
        tensor._alias = Alias(Storage(tensor._value, tensor), Root(tensor._edge), (), 0)
    return tensor._alias


def view(op: Cut, tensor: Tensor) -> Tensor:
    """Apply `op`, and tie the result to `tensor` so that each sees the other's writes."""
    return view_by(checked(op, tensor._value.spec), tensor)


def view_by(call: Call, tensor: Tensor) -> Tensor:
    parent = tensor._alias or alias_of(tensor)
    alias, storage, value = parent.cut_by(call, modes.grad), parent.storage, tensor._value
    if len(alias.cuts) > _MOST_CUTS:
        _merge_cuts(alias, cast(Cut, call.op))
    if alias.root_edge is not None:
        result = wrap(*cut(call, value_of(tensor), tensor._edge, storage))
    elif parent.version != storage.version or (not parent.cuts and _takes_a_part(call)):
        # Cut when it is first read. One that is only written, as in x[i] = y, then records nothing.
        result, alias.version = wrap(Value(call.output, None)), STALE
    else:
        tape = modes.recorder.untracked_tape
        routine = tape.record_routine((call, value.slot)) if value.tape is tape and tape else None
        value = routine or cut(call, value, None, storage)[0]
        result = wrap(value)
        if value.tape is None:
            storage.family.add(result)
        else:  # which makes the view let go of its value, as a write to the storage would
            value.tape.note_view(result)
    if call.device is CPU and storage.value.is_exported:  # this cut may have copied
        alias.version = STALE
    result._alias = alias
    return result


def _merge_cuts(alias: Alias, last: Cut) -> None:
    to_root, from_root = map(last.merged, (alias.cuts[: alias.depth], alias.cuts[alias.depth :]))
    alias.cuts, alias.depth = to_root + from_root, len(to_root)


@functools.lru_cache(maxsize=4096)
def _takes_a_part(call: Call) -> bool:
    return roughly(call.output.numel) < roughly(call.inputs[0].numel)


def share(result: Handle, tensor: Handle) -> None:
    """Make `result` another name for the values of `tensor`, with a history of its own."""
    parent = alias_of(tensor)
    result._value = tensor._value
    result._alias = Alias(parent.storage, Root(result._edge), parent.cuts, len(parent.cuts))
    result._alias.version = parent.version
    parent.storage.family.add(result)
    if parent.cuts and result._value.tape is not None:
        result._value.tape.note_view(result)


def untie_if_alone(tensor: Handle) -> None:
    """Drop a storage that never had a view and that no other tensor shares: writes cost less."""
    storage = alias_of(tensor).storage
    if len(alive(storage.family.references)) == 1 and not storage.value.is_exported:
        tensor._alias = None


def become(tensor: Handle, view: Handle) -> None:
    """Make `tensor` take the place of `view`, which nobody else has."""
    tensor._value, tensor._edge, tensor._alias = view._value, view._edge, view._alias
    if view._alias:
        view._alias.storage.family.add(tensor)


def return_to(tensor: Handle, alias: Alias) -> None:
    """Give a tensor back the storage that it had, if it has been given another since."""
    if tensor._alias is not alias:
        tensor._alias = alias
        tensor._go_stale()


def duplicate_of(value: Value) -> Value:
    """For `deepcopy`: a pending value gets a slot of its own, as a tape follows writes by slot."""
    return snapshot(replacement(wrap(value), wrap(value)))


def share_among_copies(duplicate: Handle, original: Handle, memo: dict[int, Any]) -> None:
    """For `deepcopy`: the copies of tensors that share their writes do so too."""
    if alias := original._alias:
        if id(alias.storage) not in memo:
            memo[id(alias.storage)] = Storage(duplicate_of(alias.storage.value), duplicate)
        duplicate._alias = Alias(
            memo[id(alias.storage)], Root(duplicate._edge), alias.cuts, len(alias.cuts)
        )
        duplicate._go_stale()


def set_history(tensor: Handle, edge: Edge | None) -> None:
    """Give `tensor` a new edge, which its later views inherit."""
    tensor._edge = edge
    if alias := tensor._alias:
        alias.root, alias.root_edge, alias.depth = Root(edge), edge, len(alias.cuts)


def edge_of(tensor: Handle) -> Edge | None:
    """Where the tensor's gradient goes, after any write through another view."""
    alias = tensor._alias
    if alias is not None and alias.root_edge is not alias.root.edge:
        value_of(tensor)
    return tensor._edge


# Writing


def write(target: Tensor, new: Tensor) -> None:
    """Rebind `target`, and all that aliases it, to the value of `new`, which has the same spec."""
    alias = target._alias
    edge = alias.root.edge if alias else target._edge
    if modes.grad and (edge is not None or edge_of(new) is not None):
        _check_not_leaf(edge)
        modes.recorder.check_tracked_write(target)
        if alias is None:
            overwrite(target, new)
            target._edge = new._edge
        else:
            alias.root.edge = _write_back(alias, new)
    elif alias is not None and (alias.cuts or alias.storage.value.is_exported):
        with switched(grad=False):
            _write_back(alias, wrap(snapshot(new)))
    else:
        overwrite(target, new)


def edge_after_write(target: Tensor, new: Tensor) -> Edge | None:
    """The edge that the root of `target` would have after a `write`."""
    alias = alias_of(target)
    _check_not_leaf(alias.root.edge)
    return _new_root(alias, new)._edge


def _check_not_leaf(edge: Edge | None) -> None:
    if edge is not None and isinstance(edge[0], Leaf):
        raise RuntimeError(
            "a leaf tensor that requires grad (or a view of one) can't be written in place; "
            "write inside `with singe.no_grad():`"
        )


def overwrite(target: Tensor, new: Tensor) -> None:
    """Like `write`, but unseen by autodiff, as for a parameter's update."""
    overwrite_all([target], [snapshot(new)])


def overwrite_all(targets: Sequence[Tensor], values: Sequence[Value]) -> None:
    """The values come from one call, so they are all on one tape or on none."""
    olds, news, indirect = [], [], []
    for target, value in zip(targets, values):
        alias = target._alias
        if alias is None:
            olds.append(target._value)
            target._value = value
        elif alias.cuts or alias.storage.value.is_exported:
            indirect.append((target, value))
            continue
        else:
            olds.append(alias.storage.value)
            alias.storage.replace(value, target if alias.root_edge is alias.root.edge else None)
        news.append(value)
    if tape := values[0].tape:
        tape.note_writes(olds, news, targets)
    for target, value in indirect:
        with switched(grad=False):
            target.copy_(wrap(value))  # which costs a part of a flat buffer only that part


def store(storage: Storage, new: Value) -> None:
    """Give a storage a new value. Memory that NumPy shares takes it at once."""
    old = storage.value
    if old.is_exported and old.data.flags.writeable:
        modes.recorder.check_shared_write()
        old.data[...] = new.realize()
        new = memory.successor(old)
    storage.replace(new)
    if new.tape is not None:
        new.tape.note_writes([old], [new], [storage])


def writable_array(storage: Storage) -> Array:
    """The memory of a storage on the host, which then only its family and NumPy can see."""
    value = storage.value
    if value.is_exported or value.realize().flags.c_contiguous:
        value = memory.successor(value)
    else:  # made row-major, as its tensor claims to be, so that a reshape of it is no copy
        value = Value(value.spec, value.data.copy())
    storage.replace(value)
    if not (value.is_exported and value.data.flags.writeable):
        memory.make_sole_holder(value, backend_of(value.spec.device))
    return value.data


def _write_back(alias: Alias, new: Tensor) -> Edge | None:
    """Put `new` into the storage. Returns the edge that the root's new value has."""
    root, whole = _new_root(alias, new), wrap(alias.storage.value)
    new_whole = _put_back(whole, alias.cuts[: alias.depth], wrap(value_of(root)))
    if alias.cuts and new_whole._value.tape is not None:  # a reshape's `put_back` reads no base
        new_whole, alias.storage.is_written_by_views = replacement(whole, new_whole), True
    store(alias.storage, snapshot(new_whole))
    return root._edge


def _new_root(alias: Alias, new: Tensor) -> Tensor:
    to_root, from_root = alias.cuts[: alias.depth], alias.cuts[alias.depth :]
    if not from_root:
        return new
    old_root = _cut_in_turn(wrap(alias.storage.value), to_root)[-1]
    return _put_back(wrap(old_root._value, alias.root.edge), from_root, new)


def _cut_in_turn(base: Tensor, cuts: Cuts) -> list[Tensor]:
    """`base`, and then the result of each cut."""
    parts = [base]
    for call in cuts:
        parts.append(apply(call.op, parts[-1]))
    return parts


def _put_back(base: Tensor, cuts: Cuts, new: Tensor) -> Tensor:
    for call, outer in reversed(list(zip(cuts, _cut_in_turn(base, cuts[:-1])))):
        new = cast(Cut, call.op).put_back(outer, new)
    return new
