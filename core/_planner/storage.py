"""Decides which nodes are worth keeping in memory. Every other is recomputed by its readers."""

from __future__ import annotations

import operator
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from singe._engine.updates import Gate
from singe._planner.demands import is_library_call
from singe._planner.layout import Layouts
from singe._planner.node import Node
from singe._primitives.assembly import Cat
from singe._primitives.base import Fusible
from singe._primitives.elementwise import Cast
from singe._primitives.indexed import Gather, Lookup
from singe._primitives.reduce import Reduce
from singe._primitives.slices import Paste
from singe._primitives.updates import Update
from singe._primitives.views import Expand, Reshape
from singe._primitives.windows import OverlapAdd
from singe._types.layout import order_of
from singe._types.symbols import always

_UNROLLED_TERMS = 27  # the most that a reduction across memory, such as a pool, unrolls
_MOST_OPS = 300  # in one expression, which bounds compile time
_MOST_DEPTH = 48  # likewise, for Python's stack
_MOST_READS = 40  # likewise, for a kernel's parameters
_OPS_A_BYTE = 10  # that a GPU does in the time that it moves one
_WORTH_OVERWRITING = 256 << 20  # bytes
_FEW_ELEMENTS = 1 << 18  # a GPU takes longer to start a kernel than to go through them
_MANY_READS = 16  # of each element
_DEAR = 25  # even for one scalar, or an expression that reads nothing


class Expression(NamedTuple):
    """What computing one element takes, down to nodes that are in memory."""

    costs: dict[Hashable, int]  # of each op, once for each different index that it is read at
    reads: frozenset[Node]
    depth: int

    @property
    def cost(self) -> int:
        return sum(self.costs.values())


def is_along_memory(node: Node, layouts: Layouts) -> bool:
    """Whether a reduction's axes include the one whose elements are adjacent."""
    assert isinstance(node.op, Reduce)
    layout = layouts.of[node.inputs[0]]
    moving = [axis for axis in order_of(layout) if layout.strides[axis]]
    return not moving or moving[-1] in node.op.axes


def is_inlinable(node: Node, layouts: Layouts) -> bool:
    if isinstance(node.op, Reduce):
        is_short = always(operator.le, node.op.count(node.inputs[0].spec), _UNROLLED_TERMS)
        return is_short and not is_along_memory(node, layouts)
    return isinstance(node.op, Fusible) and node.op.is_pure


def is_worth_overwriting(node: Node) -> bool:
    """Whether it is a result so large that its last reader should reuse its memory."""
    return node.op is not None and node.rough_nbytes >= _WORTH_OVERWRITING


def segments(nodes: Iterable[Node]) -> dict[Node, int]:
    """Library calls cut a graph into segments, and kernels rarely span two. This numbers them."""
    segment, found = 0, {}
    for node in nodes:
        segment += is_library_call(node)
        found[node] = segment
    return found


class Storage:
    """`stored` holds the nodes that get a kernel's output, unless only that kernel reads them.

    If it `saves_launches`, as a loop's short turns need, small nodes are not stored to save work.
    """

    def __init__(self, layouts: Layouts, roots: Iterable[Node], saves_launches: bool) -> None:
        self.saves_launches = saves_launches
        nodes = [node for node in layouts.nodes if not node.spec.is_number]
        self.stored = {*layouts.pinned, *roots}
        self.stored.update(node for node in nodes if not is_inlinable(node, layouts))
        self._readers: dict[Node, set[Node]] = defaultdict(set)
        for node in nodes:
            for operand in node.inputs:
                self._readers[operand].add(node)
        self._segments = self._segments_of_use(nodes)
        self._turns = {node: turn for turn, node in enumerate(nodes)}
        self._updates = {node.inputs[0]: node for node in nodes if isinstance(node.op, Update)}
        self._gates = [node for node in nodes if isinstance(node.op, Gate)]
        self._looks_up: set[Node] = set()  # the nodes whose expressions hold an index check
        self._expressions: dict[Node, Expression] = {}
        for node in nodes:
            if node.op is not None and not is_library_call(node):
                self._decide(node, reads_per_element(node) if is_inlinable(node, layouts) else 1)

    def depth(self, node: Node) -> int:
        """The longest chain of ops from `node` down to stored nodes."""
        return self._expressions[node].depth if node in self._expressions else 0

    def is_updated(self, node: Node) -> bool:
        """Whether an update may write in its memory."""
        return node in self._updates

    def _segments_of_use(self, nodes: list[Node]) -> dict[Node, set[int]]:
        """Some segments in which each node would be computed, if nothing optional were stored."""
        own, found = segments(nodes), dict[Node, set[int]]()
        for node in reversed(nodes):
            uses: set[int] = set()
            for reader in self._readers[node]:
                uses |= {own[reader]} if reader in self.stored else found[reader]
            found[node] = set(sorted(uses)[:4])
        return found

    def _decide(self, node: Node, repeats: int) -> None:
        expression = self._expression(node)
        while _is_too_large(expression, repeats):
            inlined = [n for n in node.inputs if n in self._expressions and n not in self.stored]
            if not inlined:
                break
            self.stored.add(max(inlined, key=lambda each: _bulk(self._expressions[each])))
            expression = self._expression(node)
        if repeats > 1 or _moves_index(node):
            ops = expression.costs.items()
            costs = {(node, n, key): cost for n in range(repeats) for key, cost in ops}
            expression = expression._replace(costs=costs)  # type: ignore[arg-type]
        self._expressions[node] = expression
        inlined = [operand for operand in node.inputs if operand not in self.stored]
        if isinstance(node.op, Gather) or self._looks_up.intersection(inlined):
            self._looks_up.add(node)
        if self._cannot_wait(node, expression) or self._pays_to_store(node, expression):
            self.stored.add(node)

    def _cannot_wait(self, node: Node, expression: Expression) -> bool:
        """Whether it would be computed too late in a reader: after an update that writes over what
        it reads, or after a gate that has to know of its bad indices.
        """
        deadlines = [self._updates[read] for read in expression.reads if read in self._updates]
        deadlines += self._gates if node in self._looks_up else []
        if not deadlines:
            return False
        turn, last_read = (
            self._turns[node],
            max((self._turns[each] for each in self._readers[node]), default=0),
        )
        return any(turn < self._turns[deadline] <= last_read for deadline in deadlines)

    def _expression(self, node: Node) -> Expression:
        costs: dict[Hashable, int] = {node: cost} if (cost := getattr(node.op, "cost", 1)) else {}
        reads: set[Node] = set()
        depth = 0
        for operand in node.inputs:
            if operand in self.stored:
                reads.add(operand)
            elif operand in self._expressions:
                costs |= self._expressions[operand].costs
                reads |= self._expressions[operand].reads
                depth = max(depth, self._expressions[operand].depth)
        return Expression(costs, frozenset(reads), depth + 1)

    def _pays_to_store(self, node: Node, expression: Expression) -> bool:
        readers, size, cost = self._readers[node], node.rough_numel, expression.cost
        if isinstance(node.op, Gather) and any(map(is_worth_overwriting, expression.reads)):
            return True  # now, so that it does not keep its source alive
        if _widens(node):
            return False  # its operand is smaller, and was judged by this node's readers
        readers = {
            r for each in readers for r in (self._readers[each] if _widens(each) else [each])
        }
        if self.saves_launches and _is_quick_to_repeat(node, readers, expression):
            return False
        if any(reader.rough_numel >= 2 * size for reader in readers if not _only_places(reader)):
            if _repeats(node) and any(each.rough_numel >= _MANY_READS * size for each in readers):
                return True  # or it would cut its readers' loops into short ones, as in group norm
            # Each element would be computed many times. One scalar is computed once a thread.
            return cost > (_DEAR if size == 1 or not expression.reads else 1)
        if len(readers) < 2:
            return False
        kernels = max(2, len(self._segments[node]))
        read = sum(
            min(each.rough_nbytes, 32 * node.rough_nbytes) for each in _large(expression, size)
        )
        traffic = (kernels - 1) * (read - node.rough_nbytes) > node.rough_nbytes
        return traffic or (kernels - 1) * cost > 2 * _OPS_A_BYTE * node.spec.dtype.itemsize


def _is_quick_to_repeat(node: Node, readers: Iterable[Node], expression: Expression) -> bool:
    """What follows a reduction is better stored, since that reduction's kernel can do it."""
    most = min(4 * node.rough_numel, _FEW_ELEMENTS)
    follows_a_total = any(isinstance(each.op, Reduce) for each in expression.reads)
    return not follows_a_total and all(each.rough_numel <= most for each in (node, *readers))


def _bulk(expression: Expression) -> int:
    return len(expression.costs) + len(expression.reads) + expression.depth


def _is_too_large(expression: Expression, repeats: int) -> bool:
    ops, reads, depth = len(expression.costs) * repeats, len(expression.reads), expression.depth
    return ops > _MOST_OPS or reads > _MOST_READS or depth > _MOST_DEPTH


def _large(expression: Expression, size: int) -> Iterable[Node]:
    """The reads that don't just stay in cache."""
    return (node for node in expression.reads if 8 * node.rough_numel > size)


def reads_per_element(node: Node) -> int:
    """How many elements of its operand an inlined node reads for each of its own."""
    if isinstance(node.op, Reduce):
        return node.op.count(node.inputs[0].spec)
    return node.op.overlap if isinstance(node.op, OverlapAdd) else 1


def _widens(node: Node) -> bool:
    return isinstance(node.op, Cast) and node.rough_nbytes > node.inputs[0].rough_nbytes


def _repeats(node: Node) -> bool:
    """Whether it merges a broadcast axis with another."""
    return isinstance(node.op, Reshape) and isinstance(node.inputs[0].op, Expand)


def _only_places(node: Node) -> bool:
    return isinstance(node.op, Paste | Cat | Update)


def _moves_index(node: Node) -> bool:
    is_view = node.op is not None and node.op.is_view and not isinstance(node.op, Reshape)
    return is_view or isinstance(node.op, Paste | Cat | OverlapAdd | Gather | Lookup)
