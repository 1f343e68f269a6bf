"""Numbers the values of traces, so that those which are computed alike have the same number."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from singe._engine.reading import read_value
from singe._engine.value import Value
from singe._planner.sizes import parts_of, substituted
from singe._primitives.loop import Loop
from singe._primitives.moves import Clone
from singe._primitives.slices import Slice
from singe._primitives.sources import Uniform
from singe._primitives.views import Expand, Reshape
from singe._types.shape import Shape
from singe.nn._functions.padding import _pad_constant
from singe.record.onnx._export.nodes import Block, Node, needed
from singe.record.onnx._export.rules.resize import Resize
from singe.record.onnx._export.sizes import Dim


class Numbering:
    """For traces at the sample `at`. Calls that change nothing there are passed over."""

    def __init__(self, state: Iterable[Value], at: int) -> None:
        self._state, self._at = {value: number for number, value in enumerate(state)}, at
        self._numbers: dict[Hashable, int] = dict(self._state.items())

    def of_values(
        self, block: Block, labels: Mapping[Value, int] | None = None
    ) -> dict[Value, int]:
        """Values that have the same one of the `labels` are taken to be equal."""
        known = dict(self._state)
        for value, label in (labels or {}).items():
            known[value] = self._numbers.setdefault(("label", label), len(self._numbers))
        _numbered(block, self._at, self._numbers, known)
        return known

    def of_outputs(self, block: Block, labels: Mapping[Value, int] | None = None) -> list[int]:
        known = self.of_values(block, labels)
        return [known[each] for each in block.outputs]


def _numbered(block: Block, at: int, numbers: dict[Hashable, int], known: dict[Value, int]) -> Any:
    """A number for each output. Values that are computed alike have the same one."""

    def number(value: Value) -> int:
        if value not in known:
            known[value] = numbers.setdefault(_constant(value, size), len(numbers))
        return known[value]

    def size(symbol: Any) -> Any:
        return symbol.column[at].item() if isinstance(symbol, Dim) else symbol

    reshaped: dict[int, tuple[int, Shape]] = {}  # what each was reshaped from
    depth = sum(getattr(each, "node", 0) is None for each in known)
    for position, value in enumerate(block.inputs, depth):
        known[value] = numbers.setdefault(("input", position), len(numbers))
    for node in needed(block.nodes, block.outputs, known.__contains__):
        operands = tuple(map(number, node.operands))
        if _changes_nothing(node, size):
            known[node.results[0]] = operands[0]
            continue
        op: Any = node.call.op
        if isinstance(op, Reshape):  # several in a row are one, or none
            before = (operands[0], substituted(node.call.inputs[0].shape, size))
            first, shape = reshaped.get(operands[0], before)
            if shape == substituted(op.shape, size):
                known[node.results[0]] = first
                continue
            operands = (first,)
        if isinstance(op, Uniform):  # the file has neither the seed nor the draw
            operands = ()
        if isinstance(op, Loop) and node.body:
            turn = _numbered(node.body, at, numbers, dict(known))
            op = (turn, op.carries, op.length, op.is_reversed)
        call = (_hashable(substituted(op, size)), operands)
        for position, value in enumerate(node.results):
            known[value] = numbers.setdefault((call, position), len(numbers))
            if isinstance(op, Reshape):
                reshaped[known[value]] = first, shape
    return tuple(map(number, block.outputs))


def _constant(value: Value, size: Callable[[Any], Any]) -> Hashable:
    if value.spec.is_number:
        return repr(size(value.data))
    return value.spec, hash(np.asarray(read_value(value)).tobytes())


def _changes_nothing(node: Node, size: Callable[[Any], Any]) -> bool:
    op = node.call.op
    if isinstance(op, Slice):
        may_keep_all = all(size(span.step) == 1 or size(span.size) == 1 for span in op.spans)
    elif getattr(op, "function", None) is _pad_constant:
        may_keep_all = not np.any(substituted(vars(op)["statics"]["sides"], size))
    elif isinstance(op, Resize):
        may_keep_all = op.factors is None
    else:
        may_keep_all = isinstance(op, Expand | Clone)
    shapes = (substituted(each.shape, size) for each in (*node.call.inputs[:1], node.call.output))
    return may_keep_all and len(set(shapes)) == 1


def _hashable(thing: Any) -> Hashable:
    """Equal for ops that have equal arguments, as composites are not."""
    parts = parts_of(thing)
    return thing if parts is None else (type(thing), *map(_hashable, parts))
