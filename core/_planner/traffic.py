"""How much of its operands a kernel really touches: of a table, only the rows that it looks up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable

from singe._planner.fusion import Group
from singe._planner.node import Node
from singe._planner.storage import reads_per_element
from singe._primitives.updates import Update


def elements_touched(group: Group, is_in_place: bool, fill: Callable[[int], int]) -> Counter[Node]:
    """At most how many elements of each node the group's kernels read or compute."""
    touched = Counter({node: fill(node.spec.numel) for node in group.members})
    for node in reversed(_computed_in_order(group)):
        operands = node.inputs
        if is_in_place and isinstance(node.op, Update):
            operands = operands[1:]
            touched[node] = fill(node.op.source_of(operands).spec.numel)
        wanted = touched[node] * fill(reads_per_element(node))
        for operand in operands:
            if isinstance(node.op, Update):
                wanted = fill(operand.spec.numel)
            touched[operand] = min(touched[operand] + wanted, fill(operand.spec.numel))
    return touched


def _computed_in_order(group: Group) -> list[Node]:
    """Operands before their readers."""
    order: dict[Node, None] = {}

    def visit(node: Node) -> None:
        if node not in order and node not in group.reads:
            for operand in node.inputs:
                visit(operand)
            order[node] = None

    for member in group.members:
        visit(member)
    return list(order)
