"""Moves collectives up into backward, so that gradients travel while others are being computed."""

from __future__ import annotations

from singe._planner.node import Node
from singe._primitives.base import Fusible
from singe._primitives.collective import AllReduce


def with_early_collectives(nodes: list[Node]) -> list[Node]:
    """Each collective right after the last product or reduction that it needs.

    The cheap ops in between move with it. Collectives keep their own order, which is thus the same
    on every rank, whatever else differs between the ranks' graphs.
    """
    ready: dict[Node, int] = {}  # the number of the node after which each could run
    latest = 0  # of the collectives so far
    for node in nodes:
        ready[node] = max((ready[operand] for operand in node.inputs), default=0)
        if isinstance(node.op, AllReduce):
            ready[node] = latest = max(latest, ready[node])
        elif node.op is not None and not isinstance(node.op, Fusible):
            ready[node] = (node.siblings or (node,))[-1].number
    due = {node: ready[node] if isinstance(node.op, AllReduce) else node.number for node in nodes}
    for node in reversed(nodes):
        for operand in node.inputs:
            due[operand] = min(due[operand], due[node])
    return sorted(nodes, key=due.__getitem__)
