"""Whether two traces do the same, at some sizes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.reading import read_value
from singe._engine.value import Value
from singe._planner.sizes import parts_of, substituted
from singe._primitives.loop import Loop
from singe._primitives.moves import Clone
from singe._primitives.slices import Slice
from singe._primitives.views import Expand, Reshape
from singe.nn._functions.padding import _pad_constant
from singe.record.onnx._export.nodes import Block, Node, needed
from singe.record.onnx._export.sizes import Dim

_SMALL = 1 << 16  # elements of a constant that is known by its contents


def have_same_ops(blocks: Sequence[Block], at: int) -> bool:
    """Whether, at this sample, they are the same calls, but for those that change nothing."""
    numbers: dict[Hashable, int] = {}
    first, *others = (_numbered(each, at, numbers, {}) for each in blocks)
    return all(each == first for each in others)


def _numbered(block: Block, at: int, numbers: dict[Hashable, int], known: dict[Value, int]) -> Any:
    """A number for each output. Values that are computed alike have the same one."""

    def number(value: Value) -> int:
        if value not in known:
            known[value] = numbers.setdefault(_constant(value, size), len(numbers))
        return known[value]

    def size(symbol: Any) -> Any:
        return symbol.column[at].item() if isinstance(symbol, Dim) else symbol

    depth = sum(getattr(each, "node", 0) is None for each in known)
    for position, value in enumerate(block.inputs, depth):
        known[value] = numbers.setdefault(("input", position), len(numbers))
    for node in needed(block.nodes, block.outputs):
        operands = tuple(map(number, node.operands))
        if _changes_nothing(node, size):
            known[node.results[0]] = operands[0]
            continue
        op: Any = node.call.op
        if isinstance(op, Loop) and node.body:
            turn = _numbered(node.body, at, numbers, dict(known))
            op = (turn, op.carries, op.length, op.is_reversed)
        call = (_hashable(substituted(op, size)), operands)
        for position, value in enumerate(node.results):
            known[value] = numbers.setdefault((call, position), len(numbers))
    return tuple(map(number, block.outputs))


def _constant(value: Value, size: Callable[[Any], Any]) -> Hashable:
    if value.spec.is_number:
        return repr(size(value.data))
    is_small = value.spec.numel <= _SMALL and value.spec.device.has_values
    return (value.spec, np.asarray(read_value(value)).tobytes()) if is_small else value


def _changes_nothing(node: Node, size: Callable[[Any], Any]) -> bool:
    op = node.call.op
    if isinstance(op, Slice):
        may_keep_all = all(size(span.step) == 1 or size(span.size) == 1 for span in op.spans)
    elif getattr(op, "function", None) is _pad_constant:
        may_keep_all = not np.any(substituted(vars(op)["statics"]["sides"], size))
    else:
        may_keep_all = isinstance(op, Reshape | Expand | Clone)
    shapes = (substituted(each.shape, size) for each in (*node.call.inputs[:1], node.call.output))
    return may_keep_all and len(set(shapes)) == 1


def _hashable(thing: Any) -> Hashable:
    """Equal for ops that have equal arguments, as composites are not."""
    parts = parts_of(thing)
    return thing if parts is None else (type(thing), *map(_hashable, parts))


def are_close(first: Tensor, second: Tensor) -> bool:
    """Whether they differ by no more than another order of rounding would explain."""
    if (first.shape, first.dtype) != (second.shape, second.dtype):
        return False
    if not (first.is_floating_point() and first.numel()):
        return singe.equal(first, second)
    tolerance = singe.finfo(first.dtype).eps ** (2 / 3)
    scale = second.nan_to_num(0, 0, 0).abs().clamp(max=1e4).float().mean().item()
    return singe.allclose(first, second, tolerance, 4 * tolerance * scale, equal_nan=True)
