"""What ONNX says of an operator: its signature, and the function body that defines many."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import onnx

from singe.record.onnx._graph import Graph, Node
from singe.record.onnx._registry import find

# docs/onnx.md states this limit.
FIRST_OPSET = 7

_REMEMBERED_BODIES = 32  # for each node


def _schema(op_type: str, opset: int) -> Any:
    domain, _, name = op_type.rpartition(".")
    try:
        return onnx.defs.get_schema(name, opset, domain)
    except onnx.defs.SchemaError:
        raise NotImplementedError from None


def schema_of(node: Node, attributes: Iterable[str]) -> Any:
    """ONNX's description of a node. Raises NotImplementedError if the node does not keep to it."""
    newest = onnx.defs.onnx_opset_version()
    if "." not in node.op_type and node.opset > newest:
        raise NotImplementedError(f"but the onnx package knows only {newest}; upgrade it")
    schema = _schema(node.op_type, node.opset)
    if not schema.domain and node.opset < FIRST_OPSET:
        is_unchanged = schema.since_version == _schema(node.op_type, FIRST_OPSET).since_version
        if not is_unchanged:
            raise NotImplementedError(f"older than {FIRST_OPSET}; use onnx.version_converter")
    if unknown := set(attributes) - set(schema.attributes):
        raise NotImplementedError(f"unknown attribute {min(unknown)!r}")
    inputs, outputs = len(node.inputs), len(node.outputs)
    if not schema.min_input <= inputs <= schema.max_input or outputs > schema.max_output:
        raise NotImplementedError(f"with {inputs} inputs and {outputs} outputs")
    return schema


class FunctionBody:
    """ONNX's definition of a node. It may depend on the inputs' types, so it is built on use."""

    def __init__(
        self,
        node: Node,
        attributes: Mapping[str, onnx.AttributeProto],
        to_graph: Callable[[onnx.FunctionProto, onnx.NodeProto], Graph],
    ) -> None:
        self._op_type, self._opset, self._to_graph = node.op_type, node.opset, to_graph
        self._graphs: dict[tuple[Any, ...], Graph] = {}
        self._needs_sizes = False
        domain, _, name = node.op_type.rpartition(".")
        inputs = [each and f"input {position}" for position, each in enumerate(node.inputs)]
        outputs = [each and f"output {position}" for position, each in enumerate(node.outputs)]
        self._call = onnx.helper.make_node(name, inputs, outputs, domain=domain)
        for key, attribute in attributes.items():
            self._call.attribute.append(attribute)
            self._call.attribute[-1].name = key

    def __call__(self, values: Sequence[Any]) -> Graph:
        types = tuple(None if each is None else (each.dtype, self._sizes(each)) for each in values)
        if types not in self._graphs:
            function = self._function(types)
            if not function.node and not self._needs_sizes:  # Most can do with ranks alone.
                self._needs_sizes = True
                return self(values)
            if not function.node:
                raise NotImplementedError("ONNX does not define it for these inputs and attributes")
            if len(self._graphs) >= _REMEMBERED_BODIES:
                self._graphs.clear()
            self._graphs[types] = self._specialized(self._to_graph(function, self._call))
        return self._graphs[types]

    def _specialized(self, graph: Graph) -> Graph:
        """An operator registered as "Outer/Inner" stands for Inner within the body of Outer."""
        for node in graph.nodes:
            if find(name := f"{self._op_type}/{node.op_type}", node.opset):
                node.op_type = name
        return graph

    def _sizes(self, value: Any) -> tuple[int | None, ...]:
        return tuple(size if self._needs_sizes else None for size in value.shape)

    def _function(self, types: tuple[Any, ...]) -> onnx.FunctionProto:
        schema = _schema(self._op_type, self._opset)
        if schema.has_context_dependent_function:
            serialized = schema.get_context_dependent_function_with_opset_version(
                self._nearest(schema.context_dependent_function_opset_versions),
                self._call.SerializeToString(),
                [_type_proto(each).SerializeToString() for each in types],
            )
        else:
            version = self._nearest(schema.function_opset_versions)
            serialized = schema.get_function_with_opset_version(version)
        function = onnx.FunctionProto.FromString(serialized)
        defaults = (each.default_value for each in schema.attributes.values())
        function.attribute_proto.extend(each for each in defaults if each.type)
        return function

    def _nearest(self, versions: Sequence[int]) -> int:
        """An operator may be older than its first body, which still means the same."""
        return max((each for each in versions if each <= self._opset), default=min(versions))


def _type_proto(dtype_and_sizes: tuple[Any, Any] | None) -> onnx.TypeProto:
    if dtype_and_sizes is None:
        return onnx.TypeProto()
    dtype, sizes = dtype_and_sizes
    return onnx.helper.make_tensor_type_proto(onnx.helper.np_dtype_to_tensor_dtype(dtype), sizes)
