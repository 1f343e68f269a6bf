"""A trace: the calls that a model made, with symbols for its dynamic sizes."""

from __future__ import annotations

import enum
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from singe._engine.op import Call, Op
from singe._engine.value import Value
from singe.record.onnx._export.sizes import Dim


class Source(enum.Flag):
    """What a value is computed from, besides fixed numbers."""

    NOTHING = 0
    STATE = enum.auto()  # the model's parameters and buffers
    SIZES = enum.auto()
    DATA = enum.auto()  # the inputs' values, or random numbers


class Traced(Value):
    """An input, or a result of a `node`. It has data only once something has read it."""

    __slots__ = ("node", "source")
    node: Node | None
    source: Source

    @property
    def is_constant(self) -> bool:
        return self.source in Source.STATE


@dataclass(eq=False)
class Node:
    call: Call
    operands: list[Value]
    line: str
    results: list[Traced] = field(default_factory=list)
    body: Block | None = None  # a turn, if it is a loop


@dataclass(eq=False)
class Block:
    """The whole model, or a turn of a loop, which also sees the values around it."""

    inputs: Sequence[Value]
    nodes: list[Node] = field(default_factory=list)
    outputs: Sequence[Value] = ()


class Write(NamedTuple):
    """To a tensor, or the storage of one, that was there before the trace."""

    owner: weakref.ref[Any]
    old: Value
    line: str


class Layer(Op):
    """An op that exists only in traces. It stands for a call of `decompose`."""


def needed(
    nodes: Sequence[Node],
    wanted: Iterable[Value],
    is_given: Callable[[Any], bool] = lambda _: False,
) -> list[Node]:
    """Those that `wanted` are computed from, and those that give a count, which any may use."""
    values, kept = set(wanted), []
    for node in reversed(nodes):
        is_used = any(each in values and not is_given(each) for each in node.results)
        if is_used or gives_count(node):
            values.update(node.operands)
            kept.append(node)
    return kept[::-1]


def gives_count(node: Node) -> bool:
    """Whether the length of its result depends on values."""
    return node.call.op.name == "argwhere"


def largest(block: Block, at: int) -> int:
    """The elements of its largest result, at a sample."""
    counts: list[Any] = [node.call.output.numel for node in block.nodes]
    return max((n.column[at] for n in counts if isinstance(n, Dim) and not n.is_counted), default=0)
