"""The graph form that a model is imported into. A value's name is unique in the whole model."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from singe._types.dtypes import Dtype
from singe.record.onnx._values import Host, Value


@dataclass(frozen=True)
class Declared:
    """What a model says of an input or output. A size is a number, a name, or "?" if it is free."""

    dtype: Dtype | None = None
    shape: tuple[int | str, ...] | None = None
    is_sequence: bool = False
    is_optional: bool = False

    def __str__(self) -> str:
        sizes = "any shape" if self.shape is None else f"[{', '.join(map(str, self.shape))}]"
        tensor = f"{'any dtype' if self.dtype is None else self.dtype.name} {sizes}"
        return "optional " * self.is_optional + "sequence of " * self.is_sequence + tensor


@dataclass(eq=False)
class Node:
    """One operator. An input or output that is left out has the name ""."""

    name: str
    op_type: str
    opset: int
    inputs: list[str]
    outputs: list[str]
    attributes: dict[str, Any] = field(default_factory=dict)
    subgraphs: dict[str, Graph] = field(default_factory=dict)
    body: Callable[[Sequence[Value]], Graph] | None = None  # ONNX's own definition, by input types
    last_reads: list[str] = field(default_factory=list)  # values to drop once this has run
    remembered: dict[tuple[Any, ...], list[Any] | None] = field(default_factory=dict)

    def reads(self) -> list[str]:
        """Its inputs, and what its subgraphs take from around them."""
        captured = (name for graph in self.subgraphs.values() for name in graph.captures)
        return [name for name in (*self.inputs, *captured) if name]

    def __str__(self) -> str:
        return f"{self.op_type} node {self.name!r}"


@dataclass(eq=False)
class Graph:
    """Nodes between inputs and outputs. The outermost graph holds every constant."""

    inputs: list[str]
    outputs: list[str]
    nodes: list[Node]
    input_types: list[Declared] = field(default_factory=list)
    output_types: list[Declared] = field(default_factory=list)
    constants: dict[str, Host] = field(default_factory=dict)
    captures: list[str] = field(init=False)  # what it reads but does not define

    def __post_init__(self) -> None:
        self.find_captures()

    def find_captures(self) -> None:
        defined = {*self.inputs, "", *(name for node in self.nodes for name in node.outputs)}
        used = [*(name for node in self.nodes for name in node.reads()), *self.outputs]
        self.captures = [name for name in dict.fromkeys(used) if name not in defined]

    def walk(self) -> Iterator[Node]:
        """Every node, each after those in its subgraphs."""
        for node in self.nodes:
            for subgraph in node.subgraphs.values():
                yield from subgraph.walk()
            yield node
