"""From ONNX's messages to a Graph, with local functions inlined and every name made unique."""

from __future__ import annotations

from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import singe
from singe import Tensor
from singe.record._errors import RecordError, listing
from singe.record.onnx import _operators  # noqa: F401 - importing them fills the table
from singe.record.onnx._functions import LocalFunctions, opsets_of
from singe.record.onnx._graph import Declared, Graph, Node
from singe.record.onnx._passes import normalize, simplify
from singe.record.onnx._protos import array_of, declared
from singe.record.onnx._registry import find
from singe.record.onnx._schemas import FunctionBody, schema_of
from singe.record.onnx._values import Host

Attributes = Mapping[str, onnx.AttributeProto]


@dataclass(frozen=True)
class Scope:
    """What the names, domains and attribute references in a graph or a function stand for."""

    opsets: Mapping[str, int]
    attributes: Attributes
    names: ChainMap[str, str]

    def __getitem__(self, name: str) -> str:
        if name and name not in self.names:
            raise RecordError(f"nothing defines the value {name!r}: the graph is incomplete")
        return name and self.names[name]


class Parser:
    """Reads one model. What singe can't run is noted in `unsupported`, so that all is reported."""

    def __init__(self, functions: Iterable[onnx.FunctionProto], path: Path | None) -> None:
        self.initializers: dict[str, Tensor] = {}
        self.constants: dict[str, Host] = {}
        self.unsupported: dict[str, list[str]] = defaultdict(list)  # names, by what is lacking
        self._functions, self._path = LocalFunctions(functions), path
        self._uses: Counter[str] = Counter()

    def model(self, model: onnx.ModelProto) -> Graph:
        self._functions.check_size(model.graph.node)
        return self._graph(model.graph, Scope(opsets_of(model), {}, ChainMap()))

    def complaints(self) -> list[str]:
        return [f"{lack}: {listing(names)}" for lack, names in self.unsupported.items()]

    def _unique(self, name: str) -> str:
        unique = name
        while self._uses[unique]:
            self._uses[name] += 1
            unique = f"{name}#{self._uses[name]}"
        self._uses[unique] += 1
        return unique

    def _defining(self, scope: Scope, names: Iterable[str], nodes: Iterable[Any]) -> Scope:
        """An inner scope for some names and the nodes' outputs. Nodes may come in any order."""
        inner: dict[str, str] = {}
        for name in filter(None, [*names, *(name for node in nodes for name in node.output)]):
            if name in inner:
                raise RecordError(f"the graph defines the value {name!r} twice")
            inner[name] = self._unique(name)
        return replace(scope, names=scope.names.new_child(inner))

    def _graph(self, proto: onnx.GraphProto, outer: Scope) -> Graph:
        stored = {each.name: each for each in proto.initializer}
        stored |= {each.values.name: each for each in proto.sparse_initializer}
        inputs = [each for each in proto.input if each.name not in stored]
        scope = self._defining(outer, [*stored, *(each.name for each in inputs)], proto.node)
        for name, tensor in stored.items():
            try:
                self.initializers[scope[name]] = singe.tensor(array_of(tensor, self._path))
            except NotImplementedError as lack:
                self.unsupported[str(lack)].append(name)
        return Graph(
            [scope[each.name] for each in inputs],
            [scope[each.name] for each in proto.output],
            self._nodes(proto.node, scope),
            [self._declared(each) for each in inputs],
            [self._declared(each) for each in proto.output],
        )

    def _declared(self, info: onnx.ValueInfoProto) -> Declared:
        try:
            return declared(info.type)
        except NotImplementedError as lack:
            self.unsupported[str(lack)].append(info.name)
            return Declared()

    def _nodes(self, protos: Iterable[onnx.NodeProto], scope: Scope) -> list[Node]:
        nodes = []
        for proto in protos:
            given = _resolved(proto.attribute, scope.attributes)
            inputs = [scope[name] for name in _trimmed(proto.input)]
            outputs = [scope[name] for name in _trimmed(proto.output)]
            if function := self._functions.called_by(proto):
                nodes += self.inlined(function, inputs, outputs, given, scope.opsets)
                continue
            domain = "" if proto.domain == "ai.onnx" else proto.domain
            op_type = f"{domain}.{proto.op_type}" if domain else proto.op_type
            name = proto.name or next(filter(None, proto.output), "")
            nodes.append(node := Node(name, op_type, scope.opsets.get(domain, 0), inputs, outputs))
            try:
                self._complete(node, given, scope)
            except NotImplementedError as lack:
                detail = f", {lack}" if lack.args else ""
                self.unsupported[f"{op_type} (opset {node.opset}{detail})"].append(name)
        return [node for node in nodes if node.op_type != "Constant"]

    def _complete(self, node: Node, given: Attributes, scope: Scope) -> None:
        """Fill in the node's attributes and how it runs. Raises NotImplementedError if it can't."""
        graphs = {name: each.g for name, each in given.items() if each.HasField("g")}
        node.subgraphs = {name: self._graph(graph, scope) for name, graph in graphs.items()}
        schema, operator = schema_of(node, given), find(node.op_type, node.opset)
        values = {name: self._value(each) for name, each in given.items()}
        if node.op_type == "Constant":
            self.constants[node.outputs[0]] = _constant(*values.items())
            return
        if schema.has_function or schema.has_context_dependent_function:
            node.body = FunctionBody(node, given, partial(_graph_of, opsets=dict(scope.opsets)))
        if operator is not None:
            node.attributes = operator.bind(node.inputs, values)
        elif node.body is None:
            raise NotImplementedError

    def _value(self, attribute: onnx.AttributeProto) -> Any:
        def plain(value: Any) -> Any:
            if isinstance(value, onnx.TensorProto | onnx.SparseTensorProto):
                return Host(singe.tensor(array_of(value, self._path)))
            if isinstance(value, list):
                return tuple(map(plain, value))
            return value.decode(errors="replace") if isinstance(value, bytes) else value

        if attribute.HasField("g"):  # a subgraph is handed over when the node runs
            return None
        return plain(onnx.helper.get_attribute_value(attribute))

    def inlined(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[str],
        outputs: Sequence[str],
        given: Attributes,
        opsets: Mapping[str, int],
    ) -> list[Node]:
        """The nodes of one call of a function."""
        if len(inputs) > len(function.input) or len(outputs) > len(function.output):
            raise RecordError(f"a call of {function.name!r} has too many inputs or outputs")
        attributes = {**{each.name: each for each in function.attribute_proto}, **given}
        arguments = dict.fromkeys(function.input, "") | dict(zip(function.input, inputs))
        scope = Scope({**opsets, **opsets_of(function)}, attributes, ChainMap(arguments))
        scope = self._defining(scope, [], function.node)
        pairs = [(scope[inner], outer) for inner, outer in zip(function.output, outputs) if outer]
        copies = [Node(outer, "Identity", 1, [inner], [outer]) for inner, outer in pairs]
        return self._nodes(function.node, scope) + copies


def _graph_of(
    function: onnx.FunctionProto, call: onnx.NodeProto, opsets: Mapping[str, int]
) -> Graph:
    """The graph that runs one of ONNX's function bodies for a node."""
    parser, inputs, outputs = Parser([], None), list(call.input), list(call.output)
    given = {each.name: each for each in call.attribute}
    graph = Graph(inputs, outputs, parser.inlined(function, inputs, outputs, given, opsets))
    if parser.unsupported:
        raise NotImplementedError(f"its definition needs {'; '.join(parser.complaints())}")
    graph.constants = parser.constants | {k: Host(v) for k, v in parser.initializers.items()}
    normalize(graph)
    simplify(graph, {})
    return graph


def _trimmed(names: Iterable[str]) -> list[str]:
    """Without the names at the end that are left out."""
    kept = list(names)
    while kept and not kept[-1]:
        kept.pop()
    return kept


def _resolved(attributes: Iterable[onnx.AttributeProto], of_call: Attributes) -> Attributes:
    """By name. One that refers to an attribute which the function's call lacks is left out."""
    found = {a.name: of_call.get(a.ref_attr_name) if a.ref_attr_name else a for a in attributes}
    return {name: each for name, each in found.items() if each is not None}


def _constant(attribute: tuple[str, Any]) -> Host:
    name, value = attribute
    if "string" in name:
        raise NotImplementedError("string tensors")
    if isinstance(value, Host):
        return value
    return Host(singe.tensor(np.array(value, np.float32 if "float" in name else np.int64)))
