"""The recorder that makes a trace. What has no ONNX form of its own, it takes apart."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from singe import Tensor
from singe._engine.composite import Composite
from singe._engine.dispatch import decomposed, value_of
from singe._engine.handle import wrap
from singe._engine.modes import switched
from singe._engine.op import Call, Op
from singe._engine.recorders import Recorder, execute
from singe._engine.turns import give, held_by
from singe._engine.value import Value
from singe._primitives.loop import Loop
from singe._primitives.sort import Argwhere
from singe._primitives.sources import Uniform
from singe._types import dtypes
from singe._types.spec import Spec
from singe.record.onnx._export import rules
from singe.record.onnx._export.errors import model_line
from singe.record.onnx._export.graph import Sketch
from singe.record.onnx._export.nodes import Block, Node, Source, Traced, Write
from singe.record.onnx._export.replay import compute
from singe.record.onnx._export.sizes import Sizes, is_static
from singe.record.onnx._export.stand_ins import STAND_INS


class _Pending:
    """In place of a tape, for one traced value. Only a constant can be read."""

    def __init__(self, recorder: Exporting, value: Traced) -> None:
        self._recorder, self._value = recorder, value

    def flush(self) -> None:
        if not self._value.is_constant:
            self._recorder.sizes.refuse(
                "the model reads the value of a tensor that depends on its inputs, as a branch, "
                "item() or numpy() does, and the file would keep the example's; use singe.where "
                "or singe.while_loop"
            )
        compute(self._value)

    def note_view(self, view: Any) -> None:
        pass

    def note_writes(
        self, olds: Sequence[Value], news: Sequence[Value], owners: Sequence[Any]
    ) -> None:
        for old, owner in zip(olds, owners):
            if not isinstance(old, Traced):
                owner = owner._alias.storage if getattr(owner, "_alias", None) else owner
                self._recorder.writes.append(Write(weakref.ref(owner), old, model_line()))


class Exporting(Recorder):
    """`count` gives the length to assume for what `nonzero` finds in a mask."""

    is_jitted = hides_values = True

    def __init__(
        self,
        sizes: Sizes,
        opset: int,
        state: Mapping[Value, str],
        count: Callable[[Value], int],
        before_op: Callable[[], None],
    ) -> None:
        super().__init__()
        self.stand_ins, self._before_op = STAND_INS, before_op
        self.sizes, self.sketch, self._state, self._count = sizes, Sketch(opset), state, count
        self.block = Block([])
        self.writes: list[Write] = []

    def traced(self, spec: Spec, source: Source = Source.DATA, node: Node | None = None) -> Traced:
        value = Traced(spec, None)
        value.tape, value.source, value.node = _Pending(self, value), source, node
        return value

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        self._before_op()
        op = call.op
        if call.output.is_number and not self._source(call, values):
            return execute(call, values)
        with switched(recorder=self, grad=False, autocast=None):
            if isinstance(op, Composite) and op.narrow is not None:
                arguments = op._arguments([*map(wrap, values)])
                return _values(op.function(*arguments, **op.statics))
            if (rewritten := rules.rewritten(call, values)) is not NotImplemented:
                return _values(rewritten)
            if isinstance(op, Loop):
                return self._node(call, values, self._turn(op, values))
            if type(op).decompose is not Op.decompose and not self.sketch.can_write(call, values):
                return decomposed(call, values)
        return self._node(call, values)

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        specs = tuple(each.spec for each in values)
        if all(self._source_of(each) in Source.STATE for each in values):
            return super().run_opaque(op, values)
        if isinstance(op, Argwhere):
            count: Any = self.sizes.counted(self._count(values[0]))
            results: Any = specs[0].like((count, len(specs[0].shape)), dtypes.int64)
        elif type(op).infer is Op.infer:
            self.sizes.refuse(rules.no_form(op))
        else:
            results = op.infer(*specs)
        call = Call(op, specs, results if isinstance(results, tuple) else (results,))
        return list(self._node(call, values))

    def _node(
        self, call: Call, values: Sequence[Value], body: Block | None = None
    ) -> Sequence[Value]:
        node, source = Node(call, list(values), model_line(), body=body), self._source(call, values)
        node.results = [self.traced(spec, source, node) for spec in call.outputs]
        self.block.nodes.append(node)
        return node.results

    def _turn(self, loop: Loop, values: Sequence[Value]) -> Block:
        specs = loop.specs_in_a_turn([each.spec for each in values])
        changing = [self.traced(spec) for spec in specs[: loop.carries + loop.stacks]]
        around, self.block = self.block, Block(changing)
        try:
            operands = map(wrap, [*changing, *values[len(changing) :]])
            self.block.outputs = _values(loop.body.decompose(*operands))
            return self.block
        finally:
            self.block = around

    def _source(self, call: Call, values: Sequence[Value]) -> Source:
        source = Source.DATA if isinstance(call.op, Uniform) else Source.NOTHING
        for value in values:
            source |= self._source_of(value)
        return source if Source.DATA in source or is_static(call) else source | Source.SIZES

    def _source_of(self, value: Value) -> Source:
        if isinstance(value, Traced):
            return value.source
        if value.spec.is_number:
            return Source.NOTHING if is_static(value.data) else Source.SIZES
        return Source.STATE if value in self._state else Source.NOTHING

    def keeps(self, device: Any) -> bool:
        return True

    def maps(self, value: Value) -> bool:
        return isinstance(value, Traced) and not value.is_constant

    def check_shared_write(self) -> None:
        self.sizes.refuse(
            "the model writes to memory that NumPy shares; write to a clone of the tensor"
        )

    def undo_writes(self) -> None:
        for reference, old, _ in reversed(self.writes):
            if (owner := reference()) is not None and held_by(owner) is not old:
                give(owner, old)


def _values(results: Any) -> list[Value]:
    return [value_of(each) for each in ([results] if isinstance(results, Tensor) else results)]
