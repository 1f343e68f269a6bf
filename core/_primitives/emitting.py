"""All that a primitive needs to know of the code generator in order to write itself in C."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from singe._engine.op import Call
from singe._types.dtypes import Dtype
from singe._types.index import Bound, Index, Indices
from singe._types.spec import Spec


class Node(Protocol):
    """One result of a primitive in a plan, or an operand from outside."""

    @property
    def spec(self) -> Spec: ...
    @property
    def call(self) -> Call: ...
    @property
    def inputs(self) -> Sequence[Node]: ...


class Body(Protocol):
    """The code for one element. Each method adds to it, and gives the name of a C variable."""

    favoured: list[Index]  # for the loops to step through in order

    def read(self, node: Any, at: Indices) -> str:
        """The element of `node` at `at`."""

    def read_as(self, dtype: Dtype, node: Any, at: Indices) -> str:
        """Like `read`, for an operand that is broadcast to `at` and converted to `dtype`."""

    def read_within(self, bounds: Sequence[Bound], node: Any, at: Indices, otherwise: str) -> str:
        """The element if all `bounds` hold, and `otherwise` if not; then nothing is loaded."""

    def read_index(self, node: Any, at: Indices, size: int, wraps: bool) -> Index:
        """An element of `node` as a position in an axis. A bad one is reported, and becomes 0."""

    def is_index(self, node: Any, at: Indices, size: int, wraps: bool) -> str:
        """Whether an element of `node` is a good position in an axis."""

    def read_offset(self, node: Any, limit: int, at: Indices = ()) -> Index:
        """An element, or a Python number, that is known to lie in range(limit)."""

    def integer(self, index: Index) -> str:
        """The value of an index."""

    def rounded(self, dtype: Dtype, expression: str) -> str:
        """The value of `expression` as a tensor of `dtype` would hold it."""

    def add(self, type: str, text: str) -> str:
        """The value of `text`, in any C type."""
