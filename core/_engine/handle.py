"""The state of a tensor: a handle to an immutable value."""

from __future__ import annotations

from typing import TYPE_CHECKING

from singe._engine.value import Spec, Value

if TYPE_CHECKING:
    from singe import Tensor
    from singe._engine.aliasing import Alias
    from singe._engine.history import Edge


class Handle:
    """A write rebinds `_value`; whoever holds the old value is not affected.

    `_edge` leads to the op that made the value, and is None if no gradient is wanted. `_alias` is
    set once the tensor shares its writes with others.
    """

    __slots__ = ("__dict__", "__weakref__", "_alias", "_edge", "_grad", "_value")
    _value: Value
    _edge: Edge | None
    _alias: Alias | None
    _grad: Tensor | None

    @property
    def _spec(self) -> Spec:
        return self._value.spec

    def _current(self) -> Value:
        """The value, after any write through another view."""
        alias = self._alias
        if alias is not None and alias.version != alias.storage.version:
            alias.cut_again(self)
        return self._value
