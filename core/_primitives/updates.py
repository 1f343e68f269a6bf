"""Ops that change part of a tensor. Where nobody needs the old value, they cost only that part."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from singe._engine.aliasing import Cuts
from singe._engine.op import Call, Op, checked
from singe._primitives.base import Array
from singe._primitives.emitting import Body, Node
from singe._primitives.reduce import Combiner
from singe._primitives.slices import Slice
from singe._primitives.static import static
from singe._primitives.views import View
from singe._types.index import Indices
from singe._types.layout import Span
from singe._types.spec import Spec

Item = TypeVar("Item")


class Region(NamedTuple):
    """Some elements in NumPy: `array[key]`."""

    array: Array
    key: Any

    @staticmethod
    def through(cuts: Cuts, whole: Array, key: Any) -> Region:
        """`key` of the part of `whole` that `cuts` lead to."""
        part = _cut(cuts, whole)
        if part is whole or np.may_share_memory(part, whole):
            return Region(part, key)
        positions = _cut(cuts, np.arange(whole.size).reshape(whole.shape))[key]  # a reshape copied
        return Region(whole, np.unravel_index(positions, whole.shape))


def _cut(cuts: Cuts, array: Array) -> Array:
    for cut in cuts:
        array = cut.op.compute(cut, array)
    return array


class Update(Op):
    """Its first operand, with the elements of a source written into the part that `cuts` show.

    With `cuts`, it has no gradient.
    """

    cuts: Cuts
    combiner: Combiner | None  # merges the new elements with the old, or else they replace them

    def within(self, cuts: Cuts) -> tuple[Update, Sequence[int]]:
        """The same change to a view of a larger tensor, and the numbers that it takes last."""
        raise NotImplementedError

    def source_of(self, operands: Sequence[Item]) -> Item:
        """Which of the operands after the first has the new elements."""
        raise NotImplementedError

    def region(self, whole: Array, *operands: Array) -> Region:
        """Where the new elements go."""
        raise NotImplementedError

    def target(self, body: Body, node: Node, at: Indices) -> Indices:
        """Where the source's element `at` goes."""
        raise NotImplementedError

    def has_target(self, body: Body, node: Node, at: Indices) -> str | None:
        """The condition on which the source's element `at` goes anywhere, if there is one."""
        return None

    def compute(self, call: Call, whole: Array, *operands: Array) -> Array:
        result = whole.copy()
        self.write(self.region(result, *operands), operands)
        return result

    def write(self, region: Region, operands: Sequence[Array]) -> None:
        source = self.source_of(operands)
        if np.may_share_memory(source, region.array):  # NumPy misses some, as in a[::2] = a[:4]
            source = source.copy()
        if self.combiner is None:
            region.array[region.key] = source
        else:
            self.combiner.numpy.at(*region, source)


@static
class Assign(Update):
    """Replaces the whole part. Numbers follow the source: how far each slice in `cuts` is moved.

    They are data, so writing to row 7 and to row 8 is one program.
    """

    cuts: Cuts = ()
    combiner = None

    def infer(self, whole: Spec, source: Spec, *shifts: Spec) -> Spec:
        assert source is (self.cuts[-1].output if self.cuts else whole)
        return whole

    def within(self, cuts: Cuts) -> tuple[Update, Sequence[int]]:
        anchored, shifts = list(cuts), []
        for position, cut in enumerate(cuts):
            if isinstance(cut.op, Slice):
                spans = list(cut.op.spans)
                for axis, _ in _movable_axes(cut):
                    start, size, step = spans[axis]
                    spans[axis] = Span(max((size - 1) * -step, 0), size, step)
                    shifts.append(start - spans[axis].start)
                anchored[position] = checked(Slice(tuple(spans)), *cut.inputs)
        return Assign(tuple(anchored)), shifts

    def source_of(self, operands: Sequence[Item]) -> Item:
        return operands[0]

    def region(self, whole: Array, *operands: Array) -> Region:
        shifts, cuts = map(int, operands[1:]), list(self.cuts)
        for position, cut in enumerate(cuts if len(operands) > 1 else ()):
            if isinstance(cut.op, Slice):
                spans = list(cut.op.spans)
                for axis, _ in _movable_axes(cut):
                    spans[axis] = spans[axis]._replace(start=spans[axis].start + next(shifts))
                cuts[position] = checked(Slice(tuple(spans)), *cut.inputs)
        return Region.through(tuple(cuts), whole, ...)

    def target(self, body: Body, node: Node, at: Indices) -> Indices:
        shifts = list(node.inputs[2:])
        for cut in reversed(self.cuts):
            moved = list(cast(View, cut.op).source(cut, at))
            for axis, room in reversed([*_movable_axes(cut)]):
                moved[axis] += body.read_offset(shifts.pop(), room + 1)
            at = tuple(moved)
        return at


def _movable_axes(cut: Call) -> Iterator[tuple[int, int]]:
    """The axes along which a slice could move, and how far."""
    if isinstance(cut.op, Slice):
        for axis, (span, size) in enumerate(zip(cut.op.spans, cut.inputs[0].shape)):
            if (room := size - 1 - (span.size - 1) * abs(span.step)) > 0:
                yield axis, room
