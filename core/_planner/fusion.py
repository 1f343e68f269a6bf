"""Gathers stored nodes into groups, each of which becomes one kernel."""

from __future__ import annotations

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from singe._engine.updates import Gate
from singe._planner.demands import is_library_call
from singe._planner.layout import Layouts
from singe._planner.node import Node
from singe._planner.storage import Storage, is_along_memory, is_inlinable, segments
from singe._primitives.elementwise import Cast, Elementwise
from singe._primitives.moves import Clone
from singe._primitives.reduce import Reduce
from singe._primitives.updates import Update
from singe._primitives.views import Expand, Permute, Reshape
from singe._types.shape import Shape
from singe._types.spec import Spec
from singe._types.symbols import always, roughly

# A shape as alternating runs of axes: each run's size, and whether it is reduced (or broadcast).
Pattern = tuple[tuple[int, bool], ...]
# How an element finds its operand's: ALIGNED, broadcast along a pattern, or None for any other way.
Relation = Pattern | None
ALIGNED: Pattern = ()
Reads = dict[Node, Relation]

_MOST_MEMBERS, _MOST_READS, _MOST_DEPTH = 24, 64, 100
_LONGEST_LONE_ROW = 1 << 14  # past this, a few rows can't keep a GPU busy
_LONGEST_CROSSED_ROW = 8192  # a block's threads keep a total for each column
_FEWEST_CROSSED_ROWS = 1024


def pattern_of(shape: Shape, axes: Collection[int]) -> Pattern:
    sized = [(size, axis in axes) for axis, size in enumerate(shape) if size != 1]
    runs = itertools.groupby(sized, key=lambda each: each[1])
    return tuple((math.prod(size for size, _ in run), is_reduced) for is_reduced, run in runs)


@dataclass(eq=False)
class Group:
    """Nodes that one loop nest computes: over `shape`, reduced by `pattern` if it is set.

    `rows` are the members with one element for each result of the reduction. With `chains`, a row
    is reduced on chip, so its results may feed further work on the same row. Such a group may also
    take the totals of `columns` on its way, as a norm's gradient does for its weights.
    """

    position: int
    segment: int
    shape: Shape  # of its first member; others may have as many elements in another shape
    is_open: bool = True  # to more members; library calls, updates and gates stand alone
    pattern: Pattern = ()
    chains: bool = False
    writes_in_place: bool = False
    members: list[Node] = field(default_factory=list)
    reductions: set[Node] = field(default_factory=set)
    rows: set[Node] = field(default_factory=set)
    columns: set[Node] = field(default_factory=set)
    phase_of: dict[Node, int] = field(default_factory=dict)  # the pass over a row that computes it
    reads: Reads = field(default_factory=dict)
    recomputed: set[Node] = field(default_factory=set)  # stored elsewhere, but cheaper to redo

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_count(self) -> int:
        return math.prod(size for size, is_reduced in self.pattern if not is_reduced)

    def has_one_a_row(self, node: Node) -> bool:
        return bool(self.pattern) and always(operator.eq, node.spec.numel, self.row_count)

    def has_at_hand(self, member: Node, relation: Relation) -> bool:
        """Whether a thread holds the element of `member` that it would read in this way."""
        if member in self.rows:  # a row's total, broadcast back along that row
            return self.chains and relation == self.pattern
        return relation == ALIGNED and member not in self.columns


class Fusion:
    """Each node joins a group that it shares data with, at or after all that it waits for."""

    def __init__(
        self, layouts: Layouts, storage: Storage, may_hoist: bool, may_cross: bool
    ) -> None:
        self.groups: list[Group] = []
        self.group_of: dict[Node, Group] = {}
        self.reads: dict[Node, Reads] = {}
        self._layouts, self._stored, self._may_hoist = layouts, storage.stored, may_hoist
        self._storage, self._depths, self._may_cross = storage, dict[Node, int](), may_cross
        self._segments = segments(layouts.nodes)
        self._groups_reading: dict[Node, list[Group]] = defaultdict(list)
        for node in layouts.nodes:
            if node.op is not None and not node.spec.is_number:
                self.reads[node] = self._reads_of(node)
        for node in layouts.nodes:
            if node in storage.stored and node.op is not None:
                self._place(node)
        for group in self.groups:
            if group.is_open:
                self._prefer_recomputing(group)

    def copy_at_the_end(self, node: Node) -> Node:
        """A copy of a stored copy, in a new last group."""
        copy, last = Node(node.number, node.spec, node.op, (node,)), self.groups[-1]
        copy.call, copy.entry, self.reads[copy] = node.call, node.entry, {node: ALIGNED}
        group = Group(last.position + 1, last.segment, node.spec.shape, writes_in_place=True)
        self.groups.append(group)
        self._join(copy, group)
        return copy

    def _reads_of(self, node: Node) -> Reads:
        if is_library_call(node):
            windows = self._layouts.operands[(node.siblings or (node,))[0]]
            return dict.fromkeys(window.base for window in windows)
        reads: Reads = {}
        is_unrolled = isinstance(node.op, Reduce) and is_inlinable(node, self._layouts)
        for operand in node.inputs:
            first = _relation(node, operand)
            onward = {operand: ALIGNED} if operand in self._stored else self.reads.get(operand, {})
            for leaf, second in onward.items():
                if is_unrolled:
                    relation = ALIGNED if second == _pattern(node) else None
                else:
                    relation = second if first == ALIGNED else first if second == ALIGNED else None
                _merge(reads, leaf, relation)
        return reads

    def _place(self, node: Node) -> None:
        if node.siblings and node is not node.siblings[0]:
            self._join(node, self.group_of[node.siblings[0]])
            return
        if found := self._layouts.packed.get(node):  # it is there once its parts are
            self.group_of[node] = self.group_of[next(iter(found.parts))]
            return
        is_alone = is_library_call(node) or isinstance(node.op, Update | Gate)
        fitting = (each for each in self._candidates(node) if self._fits(node, each))
        group = None if is_alone else next(fitting, None)
        if group is None:
            shape = self._domain(node).shape
            group = Group(len(self.groups), self._segments[node], shape, is_open=not is_alone)
            self.groups.append(group)
        self._join(node, group)

    def _is_reduction(self, node: Node) -> bool:
        return isinstance(node.op, Reduce) and not is_inlinable(node, self._layouts)

    def _domain(self, node: Node) -> Spec:
        """The elements that its loops run over."""
        return (node.inputs[0] if self._is_reduction(node) else node).spec

    def _candidates(self, node: Node) -> Iterator[Group]:
        """The groups that share data with `node`, and run late enough for it to join."""
        producers = [self.group_of[leaf] for leaf in self.reads[node] if leaf in self.group_of]
        earliest = self._earliest_position(node, producers)
        may_hoist = self._pays_to_hoist(node)
        for group in dict.fromkeys([*producers, *self._fellow_readers(node)]):
            is_near = may_hoist or group.segment == self._segments[node]
            if group.is_open and group.position >= earliest and is_near:
                yield group

    def _earliest_position(self, node: Node, producers: Sequence[Group]) -> int:
        """A node waits for its operands. One that overwrites an input waits for its readers too."""
        old = self._layouts.replaces.get(node)
        awaited = [*producers, *(self._groups_reading[old] if old else ())]
        return max((group.position for group in awaited), default=0)

    def _fellow_readers(self, node: Node) -> Iterator[Group]:
        """Recent groups that go through a large operand of `node` as it does, to share loads."""
        shape = [*map(roughly, self._domain(node).shape)]
        for leaf, relation in self.reads[node].items():
            if 4 * leaf.rough_numel >= math.prod(shape):
                for group in self._groups_reading[leaf][-8:]:
                    reads_alike = relation is not None and group.reads[leaf] == relation
                    if reads_alike or [*map(roughly, group.shape)] == shape:
                        yield group

    def _pays_to_hoist(self, node: Node) -> bool:
        """Moving work to an earlier segment keeps its result alive longer, so it must be small."""
        is_small = 2 * node.rough_nbytes < sum(leaf.rough_nbytes for leaf in self.reads[node])
        pays = is_small or self._storage.saves_launches
        return self._may_hoist and pays and node not in self._layouts.replaces

    def _fits(self, node: Node, group: Group) -> bool:
        """Whether the group's loops can compute `node` too."""
        if not self._has_room(node, group):
            return False
        if group.pattern and node in self._layouts.replaces:
            return False  # other threads may still be reading the old value
        members = {n: how for n, how in self.reads[node].items() if self.group_of.get(n) is group}
        if self._is_reduction(node):
            is_alike = group.pattern in ((), _pattern(node))
            if group.writes_in_place or not (is_alike or self._crosses(node, group)):
                return False
        elif group.has_one_a_row(node):  # it is computed once a row, from that row's totals
            return bool(members) and all(n in group.rows and members[n] == ALIGNED for n in members)
        is_same_size = always(operator.eq, self._domain(node).numel, group.size)
        return is_same_size and all(group.has_at_hand(*read) for read in members.items())

    def _crosses(self, reduction: Node, group: Group) -> bool:
        """Whether one of the two reduces many short rows on chip, and the other their columns."""
        if not self._may_cross or len(group.pattern) != 2:
            return False
        (rows, _), (width, is_by_row) = group.pattern
        if _pattern(reduction) != ((rows, is_by_row), (width, not is_by_row)):
            return False
        are_short = type(width) is int and width <= _LONGEST_CROSSED_ROW
        if not are_short or roughly(rows) < _FEWEST_CROSSED_ROWS:
            return False
        if is_by_row:
            return group.chains and not is_along_memory(reduction, self._layouts)
        # The columns' totals will be known only in a second kernel, so no member may read them.
        inner_reads = (self.reads[each] for each in (*group.members, reduction))
        are_unread = all(map(group.reductions.isdisjoint, inner_reads))
        return are_unread and not group.chains and is_along_memory(reduction, self._layouts)

    def _has_room(self, node: Node, group: Group) -> bool:
        return (
            len(group.members) < _MOST_MEMBERS
            and len(group.reads | self.reads[node]) <= _MOST_READS
            and self._depth(node, group) <= _MOST_DEPTH
        )

    def _depth(self, node: Node, group: Group) -> int:
        """Members are written into each other's expressions, which Python's stack must hold."""
        inside = (
            n for n in self.reads[node] if self.group_of.get(n) is group and n not in group.rows
        )
        return self._storage.depth(node) + max((self._depths[n] for n in inside), default=0)

    def _join(self, node: Node, group: Group) -> None:
        self._depths[node] = self._depth(node, group)
        if self._is_reduction(node):
            self._add_reduction(node, group)
        elif group.has_one_a_row(node):
            group.rows.add(node)
        group.phase_of[node] = self._phase(node, group)
        group.members.append(node)
        group.writes_in_place |= node in self._layouts.replaces
        self.group_of[node] = group
        for leaf, relation in self.reads[node].items():
            if self.group_of.get(leaf) is not group:
                if leaf not in group.reads:
                    self._groups_reading[leaf].append(group)
                _merge(group.reads, leaf, relation)

    def _add_reduction(self, node: Node, group: Group) -> None:
        if group.pattern not in ((), _pattern(node)):  # the two cross
            _, (_, is_by_row) = group.pattern
            if is_by_row:
                group.columns.add(node)
                return
            group.columns = group.reductions
            group.pattern, group.reductions, group.rows = (), set(), set()
        if not group.pattern:
            group.pattern = _pattern(node)
            rows = roughly(group.row_count)
            has_work = rows >= 64 or roughly(group.size) // rows <= _LONGEST_LONE_ROW
            group.chains = has_work and is_along_memory(node, self._layouts)
        group.reductions.add(node)
        group.rows.add(node)

    def _phase(self, node: Node, group: Group) -> int:
        """A row's value is known as its phase ends, so a pass over the row waits for the next."""
        is_in_pass = node not in group.rows or node in group.reductions
        inside = (leaf for leaf in self.reads[node] if leaf in group.phase_of)
        return max(
            (group.phase_of[n] + (is_in_pass and n in group.rows) for n in inside), default=0
        )

    def _prefer_recomputing(self, group: Group) -> None:
        """Redo a stored node whose large operands the group reads anyway, such as a ReLU's mask."""
        for leaf in list(group.reads):
            if not isinstance(leaf.op, Elementwise | Cast) or group.reads[leaf] != ALIGNED:
                continue
            operands = self.reads[leaf]
            large = [each for each in operands if 8 * each.rough_numel > leaf.rough_numel]
            is_free = all(group.reads.get(each) == operands[each] == ALIGNED for each in large)
            is_current = not any(
                self.group_of.get(each) is group or self._storage.is_updated(each)
                for each in operands
            )
            if (
                large
                and is_free
                and is_current
                and not group.writes_in_place
                and _is_cheap(leaf, operands)
            ):
                del group.reads[leaf]
                group.recomputed.add(leaf)
                for operand, relation in operands.items():
                    _merge(group.reads, operand, relation)


def _is_cheap(node: Node, leaves: Collection[Node]) -> bool:
    """Whether only plain arithmetic lies between `node` and `leaves`."""
    seen, stack = {node}, [node]
    while stack:
        fresh = {each for each in stack.pop().inputs if each not in leaves and each.op} - seen
        seen |= fresh
        stack += fresh
    return sum(getattr(each.op, "cost", 8) for each in seen) <= 12


def _merge(reads: Reads, leaf: Node, relation: Relation) -> None:
    reads[leaf] = relation if reads.get(leaf, relation) == relation else None


def _pattern(node: Node) -> Pattern:
    assert isinstance(node.op, Reduce)
    return pattern_of(node.inputs[0].spec.shape, node.op.axes)


def _relation(node: Node, operand: Node) -> Relation:
    op, shape = node.op, node.spec.shape
    if isinstance(op, Reshape | Reduce):  # a reduction's loops run over its operand
        return ALIGNED
    if isinstance(op, Permute):
        moving = [axis for axis in op.order if operand.spec.shape[axis] != 1]
        return ALIGNED if moving == sorted(moving) else None
    if not isinstance(op, Elementwise | Cast | Clone | Expand):
        return None
    if operand.spec.numel == node.spec.numel:
        return ALIGNED
    sizes = (1,) * (len(shape) - len(operand.spec.shape)) + operand.spec.shape
    return pattern_of(shape, [axis for axis, size in enumerate(sizes) if size == 1])
