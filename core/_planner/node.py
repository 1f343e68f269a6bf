"""The nodes of a plan's graph."""

from __future__ import annotations

from singe._engine.op import Call, Op
from singe._types.spec import Number, Spec
from singe._types.symbols import roughly


class Node:
    """One result of a primitive, or an operand from outside (which has no op).

    Its rough sizes are for weighing choices.
    """

    __slots__ = (
        "call", "entry", "inputs", "literal", "number", "op", "rough_nbytes", "rough_numel",
        "siblings", "spec",
    )  # fmt: skip
    call: Call

    def __init__(self, number: int, spec: Spec, op: Op | None, inputs: tuple[Node, ...]) -> None:
        self.number = number  # inputs come before their readers
        self.entry = 0  # of the program, to blame if this node fails
        self.spec = spec
        self.rough_numel = roughly(spec.numel)
        self.rough_nbytes = self.rough_numel * spec.dtype.itemsize
        self.op = op
        self.inputs = inputs
        self.literal: Number | None = None
        self.siblings: tuple[Node, ...] | None = None  # all results of a call that has several

    def __repr__(self) -> str:
        return f"%{self.number}"
