"""The tables of rules. Either kind may decline a call, with NotImplemented.

A rule gets the arguments of its composite or, for a primitive, the op and then its operands.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from singe._engine.composite import Composite
from singe._engine.handle import wrap
from singe._engine.op import Call, Op
from singe._engine.value import Value
from singe._primitives.elementwise import Elementwise
from singe._types.spec import Spec

Rule = TypeVar("Rule", bound=Callable[..., Any])

_WRITERS: dict[Any, Callable[..., Any]] = {}
_REWRITERS: dict[Any, Callable[..., Any]] = {}


def writes(*ops: Any) -> Callable[[Rule], Rule]:
    """The rule takes a `Graph` first, adds nodes to it, and gives the names of the results."""
    return _registering(_WRITERS, ops)


def rewrites(*ops: Any) -> Callable[[Rule], Rule]:
    """The rule computes the same with other ops of singe's, which are traced in its place."""
    return _registering(_REWRITERS, ops)


def _registering(table: dict[Any, Any], ops: Sequence[Any]) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        table.update(dict.fromkeys(map(inspect.unwrap, ops), rule))
        return rule

    return register


def write(graph: Any, call: Call, values: Sequence[Value]) -> Any:
    graph.call = call
    try:
        return _applied(_WRITERS, call, values, graph)
    except NotImplementedError:  # this opset lacks an operator
        return NotImplemented


def rewritten(call: Call, values: Sequence[Value]) -> Any:
    return _applied(_REWRITERS, call, values)


def _applied(table: dict[Any, Any], call: Call, values: Sequence[Value], *first: Any) -> Any:
    op, tensors = call.op, [*map(wrap, values)]
    if isinstance(op, Composite):
        rule = table.get(inspect.unwrap(op.function))
    else:
        rule = table.get(op if isinstance(op, Elementwise) else type(op))
    if rule is None or any(each.dtype.is_complex for each in (*call.inputs, *call.outputs)):
        return NotImplemented
    if not isinstance(op, Composite):
        return rule(*first, op, *tensors)
    if "settings" in op.statics:  # a `fused` formula
        return rule(
            *first, **dict(zip(op.statics["names"], tensors)), **dict(op.statics["settings"])
        )
    return rule(*first, *op._arguments(tensors), **op.statics)


def no_form(op: Op, inputs: Sequence[Spec] = (), opset: int | None = None) -> str:
    operands = f" of {' and '.join(map(repr, inputs))}" if inputs else ""
    where = f" in opset {opset}" if opset else ""
    return (
        f"{op.name}{operands} has no ONNX form{where}; write it with other ops, or compute it "
        "outside the model"
    )
