"""Runs a trace on singe, at any sizes: to read a constant, or to compare two traces."""

from __future__ import annotations

import collections
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

import singe
from singe import Tensor
from singe._engine.deferral import Deferring
from singe._engine.dispatch import apply_all, value_of
from singe._engine.handle import wrap
from singe._engine.modes import switched
from singe._engine.value import Value
from singe._planner.sizes import substituted
from singe._primitives.loop import Loop
from singe.record.onnx._export.nodes import Block, Layer, Node, Traced, gives_count, needed
from singe.record.onnx._export.sizes import evaluator


def replay(block: Block, inputs: Sequence[Tensor], axes: Mapping[str, int]) -> list[Tensor]:
    """The block's outputs, computed. `axes` has the size of each dynamic one."""
    with switched(recorder=Deferring(), grad=False, autocast=None):
        outputs = _Replay(axes).run(block, inputs, {})
        for each in outputs:
            value_of(each).realize()
    return outputs


def compute(constant: Traced) -> None:
    """Give it its data."""
    nodes, waiting = dict[Node, None](), [constant]
    while waiting:
        node = waiting[-1].node
        assert node is not None
        missing = [x for x in node.operands if isinstance(x, Traced) and x.data is None]
        if missing := [each for each in missing if each.node not in nodes]:
            waiting += missing
        else:
            nodes[node] = None
            waiting.pop()
    (result,) = map(value_of, replay(Block([], [*nodes], [constant]), [], {}))
    constant.data, constant.tape = result.data, None
    result.share_memory_with(constant)


class _Replay:
    def __init__(self, axes: Mapping[str, int]) -> None:
        self._sizes = dict(axes)
        self._number = evaluator(self._sizes)

    def run(
        self, block: Block, inputs: Sequence[Tensor], around: MutableMapping[Value, Tensor]
    ) -> list[Tensor]:
        known = collections.ChainMap(dict(zip(block.inputs, inputs)), around)
        nodes = needed(block.nodes, block.outputs)
        last_uses = {value: node for node in nodes for value in node.operands}
        for node in nodes:
            operands = [self._tensor(each, known) for each in node.operands]
            known.update(zip(node.results, self._results(node, operands, known)))
            for value in set(node.operands).difference(block.outputs):
                if last_uses[value] is node:
                    known.maps[0].pop(value, None)
        return [self._tensor(each, known) for each in block.outputs]

    def _tensor(self, value: Value, known: Mapping[Value, Tensor]) -> Tensor:
        if value in known:
            return known[value]
        return wrap(Value(value.spec, self._number(value.data)) if value.spec.is_number else value)

    def _results(self, node: Node, operands: list[Tensor], known: Any) -> Sequence[Tensor]:
        op = node.call.op
        if isinstance(op, Loop):
            return self._looped(op, node, operands, known)
        op = substituted(op, self._number)
        results: Any = op.decompose(*operands) if isinstance(op, Layer) else apply_all(op, operands)
        if gives_count(node):
            count: Any = node.call.output.shape[0]
            self._sizes[count.name] = results[0].shape[0]
        return results

    def _looped(self, op: Loop, node: Node, operands: list[Tensor], known: Any) -> list[Tensor]:
        assert node.body is not None
        carries, stacks, _ = op.split(operands)
        length, rows = self._number(op.length), list[list[Tensor]]()
        while carries[0] if length is None else len(rows) < length:
            turn = -1 - len(rows) if op.is_reversed else len(rows)
            results = self.run(node.body, [*carries, *(each[turn] for each in stacks)], known)
            carries = results[: op.carries]
            rows.append(results[op.carries :])
        if not rows:
            empty = (substituted(each, self._number) for each in node.call.outputs[op.carries :])
            return [
                *carries,
                *(singe.zeros(x.shape, dtype=x.dtype, device=x.device) for x in empty),
            ]
        return [*carries, *map(singe.stack, zip(*(rows[::-1] if op.is_reversed else rows)))]
