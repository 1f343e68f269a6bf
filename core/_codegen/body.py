"""The straight-line code for one element of a group, with its indices still symbolic."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from singe._planner.node import Node
from singe._planner.schedule import Place
from singe._primitives.views import broadcast_source
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe._types.index import Bound, Index, Indices, Variable, flatten
from singe._types.layout import extent
from singe._types.spec import Number
from singe._types.symbols import always, roughly

_C_TYPES = {
    dtypes.bool_: "bool", dtypes.uint8: "uint8", dtypes.int8: "int8", dtypes.int16: "short",
    dtypes.int32: "int", dtypes.int64: "int64", dtypes.float16: "float16",
    dtypes.bfloat16: "bfloat16", dtypes.float32: "float", dtypes.float64: "double",
    dtypes.complex64: "complex64",
}  # fmt: skip
_CACHED = 8192  # elements; loads from so few need no guard, and can then be shared


def c_type(dtype: Dtype) -> str:
    """The type in memory. Variables have that of `wide(dtype)`."""
    dtypes.kind(dtype)
    return _C_TYPES[dtype]


@dataclass
class Statement:
    """`type name = text;`, or just `text;` if it has no name.

    The text names indices as {0}, {1}, ..., and then the numbers in `constants`.
    """

    name: str
    type: str
    text: str
    indices: Sequence[Index] = ()
    constants: Sequence[Number] = ()
    place: Place | None = None  # memory that the text calls {memory}
    is_bound: bool = False  # that its one index is below its one constant


@dataclass
class Access:
    """A load into `name` or a store of it, which happens only if all `guards` hold."""

    name: str
    place: Place
    address: Index
    guards: tuple[str, ...] = ()
    is_added: bool = False  # atomically, to what is there


@dataclass
class Body:
    """Primitives write themselves into a body through `emit`, which calls back to `read`."""

    places: dict[Node, Place]  # what is loaded rather than computed
    names: Iterator[str] = field(default_factory=lambda: (f"t{n}" for n in itertools.count()))
    known: dict[Node, str] = field(default_factory=dict)  # a row's values, the same at any index
    lines: list[Statement | Access] = field(default_factory=list)
    stores: list[Access] = field(default_factory=list)
    favoured: list[Index] = field(default_factory=list)  # for the loops to step through in order
    _guards: tuple[str, ...] = ()
    _seen: dict[object, str] = field(default_factory=dict)

    def sibling(self) -> Body:
        """A body for another part of the same kernel."""
        return Body(self.places, self.names, self.known)

    def add(self, type: str, text: str, *indices: Index, constants: Sequence[Number] = ()) -> str:
        self.lines.append(Statement(name := next(self.names), type, text, indices, constants))
        return name

    def rounded(self, dtype: Dtype, expression: str) -> str:
        """A variable with the value of `expression` as a tensor of `dtype` would hold it."""
        text = expression.replace("{", "{{").replace("}", "}}")
        return self.add(c_type(dtypes.wide(dtype)), f"as<{c_type(dtype)}>({text})")

    def read(self, node: Node, at: Indices) -> str:
        """A variable that holds the element of `node` at `at`."""
        if node in self.known:
            return self.known[node]
        name = self._seen.get((node, at, ())) or self._seen.get((node, at, self._guards))
        if name is None:
            name = self._seen[node, at, self._guards] = self._fresh(node, at)
        return name

    def _fresh(self, node: Node, at: Indices) -> str:
        if node in self.places:
            return self.load(self.places[node], at)
        if node.literal is not None:
            return self.add(c_type(node.spec.dtype), "{0}", constants=[node.literal])
        op: Any = node.op
        expression = op.emit(self, node, at)
        if not op.selects:
            return self.rounded(node.spec.dtype, expression)
        return (
            expression
            if expression.isidentifier()
            else self.rounded(dtypes.wide(node.spec.dtype), expression)
        )

    def read_as(self, dtype: Dtype, node: Node, at: Indices) -> str:
        """Like `read`, for an operand that is broadcast to `at` and converted to `dtype`."""
        name = self.read(node, broadcast_source(node.spec.shape, at))
        return name if dtype == node.spec.dtype else self.rounded(dtype, name)

    def read_within(self, bounds: Sequence[Bound], node: Node, at: Indices, otherwise: str) -> str:
        """The element if all `bounds` hold, and `otherwise` if not; then nothing is loaded."""
        if any(index.high < 0 or index.low >= size or size == 0 for index, size in bounds):
            return otherwise
        open_bounds = [bound for bound in bounds if not _is_sure(bound)]
        conditions, outer = tuple(map(self._condition, open_bounds)), self._guards
        self._guards = (*outer, *conditions)
        inside, self._guards = self.read(node, at), outer
        if not conditions:
            return inside
        type = c_type(dtypes.wide(node.spec.dtype))
        return self.add(type, f"chosen({' & '.join(conditions)}, {inside}, {type}({otherwise}))")

    def _condition(self, bound: Bound) -> str:
        if bound not in self._seen:
            name = self._seen[bound] = next(self.names)
            text = "below({0}, {1})"
            self.lines.append(Statement(name, "bool", text, bound[:1], bound[1:], is_bound=True))
        return self._seen[bound]

    def read_index(self, node: Node, at: Indices, size: int, wraps: bool) -> Index:
        """An element of `node` as a position in an axis. A bad one is reported, and becomes 0."""
        raw, is_read = self.read_as(dtypes.int64, node, at), " && ".join(self._guards) or "true"
        text = f"checked_index({raw}, {{0}}, {str(wraps).lower()}, {is_read}, fault)"
        return Index.of(Variable(self.add("offset", text, constants=[size]), size))

    def is_index(self, node: Node, at: Indices, size: int, wraps: bool) -> str:
        """Whether an element of `node` is a good position in an axis."""
        raw = self.read_as(dtypes.int64, node, at)
        return self.add(
            "bool", f"{raw} >= -{int(wraps)} * int64({{0}}) && {raw} < {{0}}", constants=[size]
        )

    def read_offset(self, node: Node, limit: int, at: Indices = ()) -> Index:
        """An element, or a Python number, that is known to lie in range(limit)."""
        name = self.read(node, broadcast_source(node.spec.shape, at))
        # Tuning runs a kernel on scratch memory, where it is arbitrary.
        text = f"minimum<counter>({name}, {{0}} - 1)"
        return Index.of(Variable(self.add("offset", text, constants=[limit]), limit))

    def integer(self, index: Index) -> str:
        return self.add("int64", "{0}", index)

    def load(self, place: Place, at: Indices) -> str:
        name, address = next(self.names), flatten(at, *place.layout)
        span = extent(place.spec.shape, place.layout)
        is_harmless = roughly(span.size) <= _CACHED and _is_sure(
            Bound(address - span.start, span.size)
        )
        self.lines.append(Access(name, place, address, () if is_harmless else self._guards))
        return name

    def store(self, place: Place, at: Indices, name: str) -> None:
        self.stores.append(Access(name, place, flatten(at, *place.layout)))

    def rewrite(self, change: Callable[[Index], Index]) -> None:
        for line in (*self.lines, *self.stores):
            if isinstance(line, Access):
                line.address = change(line.address)
            else:
                line.indices = list(map(change, line.indices))

    def accesses(self) -> list[Access]:
        return [*(line for line in self.lines if isinstance(line, Access)), *self.stores]

    def other_indices(self) -> list[Index]:
        return [i for line in self.lines if isinstance(line, Statement) for i in line.indices]


def _is_sure(bound: Bound) -> bool:
    index, size = bound
    return always(operator.ge, index.low, 0) and always(operator.lt, index.high, size)


def c_literal(number: Number) -> str:
    if isinstance(number, bool):
        return str(number).lower()
    if isinstance(number, int):
        return str(number) if abs(number) < 2**31 else f"int64({number % 2**64}ULL)"
    if math.isnan(number):
        return "not_a_number()"
    return repr(number) if math.isfinite(number) else f"{'-' * (number < 0)}infinity()"
