"""Run a graph: tensors on the device, and shape arithmetic on the host."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from singe import Tensor
from singe._engine.modes import modes, switched, traced_by
from singe._engine.recorders import Recorder, Tracer
from singe._types.errors import OperandError
from singe.record.onnx import _unsigned
from singe.record.onnx._graph import Graph, Node
from singe.record.onnx._registry import Operator, Role, find
from singe.record.onnx._values import Host, Value, placed, read_number, read_vector

HOST_ELEMENTS = 4096  # Anything larger is work for the device.
REMEMBERED_INPUTS = 64  # for each node


def shapes_only() -> switched:
    """A mode in which ops give shapes and dtypes, and compute nothing."""
    return traced_by(Tracer())


@dataclass(frozen=True)
class Subgraph:
    """A branch or a loop's body, as a function that sees the values around it."""

    graph: Graph
    around: Mapping[str, Value]
    device: str

    def __call__(self, *inputs: Value) -> list[Value]:
        if len(inputs) != len(self.graph.inputs):
            raise ValueError(f"its body takes {len(self.graph.inputs)} inputs, not {len(inputs)}")
        captured = {name: self.around[name] for name in self.graph.captures}
        return run_graph(self.graph, inputs, self.device, captured)


def run_graph(
    graph: Graph, inputs: Sequence[Value], device: str, around: Mapping[str, Value]
) -> list[Value]:
    values: dict[str, Value] = {**graph.constants, **around, **dict(zip(graph.inputs, inputs))}
    values[""] = None
    for node in graph.nodes:
        try:
            results = run_node(node, [values[name] for name in node.inputs], device, values)
        except (RuntimeError, ValueError, TypeError, IndexError) as error:
            keeps_type = isinstance(error, OperandError) or type(error).__module__ == "builtins"
            raise (type(error) if keeps_type else RuntimeError)(f"{node}: {error}") from error
        if len(results) < len(node.outputs):
            raise NotImplementedError(f"{node} gives only {len(results)} outputs")
        values.update(zip(node.outputs, results))
        values[""] = None  # again, since an output that is left out has this name too
        for name in node.last_reads:
            del values[name]
    return [values[name] for name in graph.outputs]


def run_node(
    node: Node, inputs: Sequence[Value], device: str, around: Mapping[str, Value]
) -> list[Value]:
    operator, results = find(node.op_type, node.opset), None
    if operator is not None:
        if operator.is_random and modes.recorder.is_tracing:
            raise LookupError("shape inference must not draw random numbers")
        if not (operator.is_random or node.subgraphs) and all(map(_is_small_on_host, inputs)):
            results = _remembered(node, operator, inputs)
        results = results or _call(node, operator, inputs, device, around)
    if results is None:
        assert node.body is not None
        results = run_graph(node.body(inputs), inputs, device, {})
    return results


def _is_small_on_host(value: Value) -> bool:
    return value is None or (isinstance(value, Host) and value.tensor.numel() <= HOST_ELEMENTS)


def _remembered(node: Node, operator: Operator, inputs: Sequence[Value]) -> list[Any] | None:
    """Shapes repeat from call to call, and then nothing is computed or uploaded again."""
    key = tuple(inputs)
    try:
        return node.remembered[key]
    except KeyError:
        if len(node.remembered) >= REMEMBERED_INPUTS:
            node.remembered.clear()
        return node.remembered.setdefault(key, _on_host(node, operator, inputs))


def _on_host(node: Node, operator: Operator, inputs: Sequence[Value]) -> list[Any] | None:
    """The results, computed at once, or None unless they are sure to be small tensors."""
    try:
        with shapes_only():
            sketches = _call(node, operator, inputs, "cpu", {})
    except Exception:  # The size depends on the data, or the device's run will report the error.
        return None
    if not sketches or not all(
        isinstance(x, Host) or (isinstance(x, Tensor) and x.numel() <= HOST_ELEMENTS)
        for x in sketches
    ):
        return None
    with switched(recorder=Recorder(), autocast=None):
        results = _call(node, operator, inputs, "cpu", {}) or []
    return [Host(each) if isinstance(each, Tensor) else each for each in results]


def _call(
    node: Node,
    operator: Operator,
    inputs: Sequence[Value],
    device: str,
    around: Mapping[str, Value],
) -> list[Value] | None:
    """The results of the operator's function, or None if it leaves this variant to ONNX's body."""
    arguments = [_argument(operator, place, value, device) for place, value in enumerate(inputs)]
    keywords = node.attributes
    if operator.context or node.subgraphs:
        context = {"device": device, "opset": node.opset, "outputs": len(node.outputs)}
        keywords = keywords | {name: context[name] for name in operator.context}
        keywords |= {name: Subgraph(each, around, device) for name, each in node.subgraphs.items()}
    is_widened = not operator.takes_any_dtype and any(map(_unsigned.is_unsigned, arguments))
    operands = _unsigned.widened(node, arguments) if is_widened else arguments
    results = operator.function(*operands, **keywords)
    if results is NotImplemented:
        return None
    results = list(results) if isinstance(results, tuple) else [results]
    return _unsigned.narrowed(node, arguments, results) if is_widened else results


def _argument(operator: Operator, position: int, value: Value, device: str) -> Any:
    parameter, role = operator.input(position)
    if value is None:
        return None if parameter.default is parameter.empty else parameter.default
    if role is Role.TENSOR:
        return placed(value, device)
    if role is Role.VALUE:
        return value
    return read_number(value) if role is Role.NUMBER else read_vector(value)
