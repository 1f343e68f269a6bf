"""The passes that a graph goes through once, when it is loaded."""

import contextlib
import heapq
from graphlib import CycleError, TopologicalSorter

from singe import Tensor
from singe.record._errors import RecordError, listing
from singe.record.onnx._graph import Graph
from singe.record.onnx._run import run_node, shapes_only
from singe.record.onnx._values import Host, Value


def normalize(graph: Graph) -> None:
    """The passes that need no operator to run."""
    sort_topologically(graph)
    remove_identities(graph, {})


def simplify(graph: Graph, known: dict[str, Tensor]) -> None:
    """The passes after those. `known` has a tensor for each value whose shape is fixed."""
    fold_constants(graph, graph.constants, known)
    remove_dead_nodes(graph)
    graph.constants = {k: graph.constants[k] for k in graph.captures if k in graph.constants}


def sort_topologically(graph: Graph) -> None:
    """Put each node after those that it reads from, and otherwise keep the file's order."""
    makers = {name: place for place, node in enumerate(graph.nodes) for name in node.outputs}
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for place, node in enumerate(graph.nodes):
        sorter.add(place, *(makers[name] for name in node.reads() if name in makers))
        for subgraph in node.subgraphs.values():
            sort_topologically(subgraph)
    try:
        sorter.prepare()
    except CycleError as error:
        names = listing(graph.nodes[place].name for place in error.args[1][1:])
        raise RecordError(f"the graph has a cycle, through the nodes {names}") from None
    ready: list[int] = []
    order = []
    while sorter.is_active():
        for place in sorter.get_ready():
            heapq.heappush(ready, place)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    graph.nodes = [graph.nodes[place] for place in order]


def remove_identities(graph: Graph, sources: dict[str, str]) -> None:
    """Let the readers of each Identity read its source."""
    for node in graph.nodes:
        node.inputs = [sources.get(name, name) for name in node.inputs]
        for subgraph in node.subgraphs.values():
            remove_identities(subgraph, sources)
        if node.op_type == "Identity":
            sources.update(zip(node.outputs, node.inputs))
    graph.nodes = [node for node in graph.nodes if node.op_type != "Identity"]
    graph.outputs = [sources.get(name, name) for name in graph.outputs]
    graph.find_captures()


def fold_constants(graph: Graph, constants: dict[str, Host], known: dict[str, Tensor]) -> None:
    """Infer shapes and fold constants in one walk, since each feeds the other.

    Each operator runs on tensors that have no data. What it leaves on the host, from constants or
    from fixed shapes, is a constant. A node that fails here is left for the run to report.
    """
    for node in graph.nodes:
        for subgraph in node.subgraphs.values():
            fold_constants(subgraph, constants, known)
        values: list[Value] = [constants.get(name, known.get(name)) for name in node.inputs]
        if node.subgraphs or any(name and x is None for name, x in zip(node.inputs, values)):
            continue
        with contextlib.suppress(Exception), shapes_only():
            for name, result in zip(node.outputs, run_node(node, values, "cpu", {})):
                if name and isinstance(result, Host):
                    constants[name] = result
                elif name and isinstance(result, Tensor):
                    known[name] = result
    graph.nodes = [n for n in graph.nodes if not all(x in constants for x in n.outputs if x)]


def remove_dead_nodes(graph: Graph) -> None:
    """Drop the nodes that no output needs, and note where each value is read for the last time."""
    needed, kept = set(graph.outputs), []
    for node in reversed(graph.nodes):
        if needed.isdisjoint(filter(None, node.outputs)):
            continue
        for subgraph in node.subgraphs.values():
            remove_dead_nodes(subgraph)
        node.last_reads = list({*node.reads(), *filter(None, node.outputs)} - needed)
        needed.update(node.reads())
        kept.append(node)
    graph.nodes = kept[::-1]
    graph.find_captures()
