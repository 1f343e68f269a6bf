"""The state of a tensor: a handle to an immutable value, and its ties to the tensors it aliases."""

from __future__ import annotations

import weakref
from typing import TYPE_CHECKING

from singe._engine.history import Edge
from singe._engine.op import Call
from singe._engine.value import Value
from singe._engine.weak import WeakList, alive
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

_new = object.__new__

STALE = -1  # the version of an alias that has to be cut again before it is read


class Handle:
    """A write rebinds `_value`; whoever holds the old value is not affected.

    `_edge` leads to the op that made the value, and is None if no gradient is wanted. `_alias` is
    set once the tensor shares its writes with others. Then `_value` and `_edge` may be out of
    date, and `dispatch.value_of` brings them up to date.
    """

    __slots__ = ("__dict__", "__weakref__", "_alias", "_edge", "_grad", "_value")
    _value: Value
    _edge: Edge | None
    _alias: Alias | None
    _grad: Tensor | None

    @property
    def _spec(self) -> Spec:
        return self._value.spec

    def _go_stale(self) -> None:
        """Let go of the value, which can be cut from the storage again."""
        assert self._alias is not None
        # Both at once, since Python may switch to a thread that reads the tensor at any call.
        self._alias.version, self._value = STALE, Value(self._value.spec, None)


class Storage:
    """The value that a family of tensors is cut from. A write gives it another."""

    __slots__ = (
        "__weakref__", "family", "home", "is_borrowed", "is_written_by_views", "loan", "value",
        "version",
    )  # fmt: skip
    # Only addresses.py sets these, and on few storages.
    home: object
    loan: object
    is_borrowed: bool

    def __init__(self, value: Value, first: Handle) -> None:
        self.value = value
        self.version = 0
        self.family = WeakList(first)  # all that may keep a value cut from this one
        self.is_written_by_views = False

    def replace(self, value: Value, writer: Handle | None = None) -> None:
        """Take a new value. The family lets go of the old one, so that its memory can be reused.

        A `writer` that has no cuts takes the new value at once.
        """
        self.value = value
        self.version += 1
        family = self.family.references
        if writer is None or len(family) != 1 or family[0]() is not writer:
            for member in alive(family):
                if member._alias and member._alias.storage is self:
                    member._go_stale()
            family[:] = [] if writer is None else [weakref.ref(writer)]
        if writer is not None and (alias := writer._alias):
            writer._value, alias.version = value, self.version


class Root:
    """The history that a tensor shares with its views. `detach()` starts another on one storage."""

    __slots__ = ("edge",)

    def __init__(self, edge: Edge | None) -> None:
        self.edge = edge


class Alias:
    """How one tensor is cut from a storage. The first `depth` of the `cuts` lead to its root.

    `version` and `root_edge` are the storage's and the root's when the tensor was last cut.
    """

    __slots__ = ("cuts", "depth", "root", "root_edge", "storage", "version")

    def __init__(self, storage: Storage, root: Root, cuts: tuple[Call, ...], depth: int) -> None:
        self.storage = storage
        self.root = root
        self.cuts = cuts
        self.depth = depth
        self.version = storage.version
        self.root_edge = root.edge

    def cut_by(self, call: Call, shares_history: bool) -> Alias:
        """The alias of a view of this tensor."""
        view = _new(Alias)  # which is quicker than a call of __init__
        view.storage, view.version = self.storage, self.storage.version
        view.cuts = (*self.cuts, call)
        if shares_history:
            view.root, view.root_edge, view.depth = self.root, self.root.edge, self.depth
        else:
            view.root, view.root_edge, view.depth = Root(None), None, len(view.cuts)
        return view


_tensor_class: type[Tensor]


def register_tensor_class(cls: type[Tensor]) -> None:
    """Tensor's methods are the ops, so it is defined above them, and makes itself known here."""
    global _tensor_class
    _tensor_class = cls


def wrap(value: Value, edge: Edge | None = None) -> Tensor:
    """A new handle to `value`."""
    tensor = _new(_tensor_class)
    tensor._value = value
    tensor._edge = edge
    tensor._alias = tensor._grad = None
    return tensor
