"""Rewrites that remove a node as it is about to be added. None changes a result."""

from __future__ import annotations

from typing import Protocol

from singe._engine.op import Call, Op
from singe._planner.node import Node
from singe._primitives.assembly import Cat
from singe._primitives.elementwise import WHERE, Cast
from singe._primitives.moves import Clone
from singe._primitives.reduce import Reduce
from singe._primitives.slices import Paste, Slice
from singe._primitives.sources import Full
from singe._primitives.updates import Update
from singe._primitives.views import Expand, Permute, Reshape
from singe._types.spec import Number

_MOST_PARTS = 16  # of one Cat, since a kernel's parameters are limited


class Builder(Protocol):
    """The graph, as a rewrite sees it."""

    def add(self, op: Op, *inputs: Node) -> Node: ...

    def constant(self, number: Number) -> Node: ...


def simplified(graph: Builder, call: Call, inputs: tuple[Node, ...]) -> Node | None:
    """A simpler node with the value that `call` would have, if there is one."""
    op, out = call.op, call.output
    if isinstance(op, Full):
        return None
    if out.numel == 0:
        return graph.add(Full(out), graph.constant(0))
    if not inputs:
        return None
    x = inputs[0]
    match op, x.op:
        case Clone() | Cast() | Reshape() | Expand() | Reduce(), _ if out is x.spec:
            return x
        case Reshape(), Reshape():
            return graph.add(op, x.inputs[0])
        case Permute(order), Permute(inner):
            return graph.add(Permute(tuple(inner[axis] for axis in order)), x.inputs[0])
        case Permute(order), _ if order == tuple(sorted(order)):
            return x
        case Slice(), _ if op == Slice.corner(x.spec.shape):
            return x
        case Paste(region), _ if region == Slice.corner(out.shape):
            return inputs[1]
        case Paste(), _ if inputs[-1].spec.numel == 0:
            return x
        case Update(), _ if op.source_of(inputs[1:]).spec.numel == 0:
            return x
        case Cat(), _ if len(inputs) > _MOST_PARTS:
            runs = (inputs[n : n + _MOST_PARTS] for n in range(0, len(inputs), _MOST_PARTS))
            return graph.add(op, *(graph.add(op, *run) for run in runs))
        case Reduce(combiner), _ if x.spec.numel == 0:
            return graph.add(Full(out), graph.constant(combiner.identity(out.dtype)))
    if op is WHERE and x.literal is True and inputs[1].spec is out:
        return inputs[1]
    return None
