"""A model that has been read and simplified, with its initializers classed by their use."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import numpy as np

from singe import Tensor
from singe._engine.handle import wrap
from singe._engine.value import Value
from singe._types import dtypes
from singe._types.device import CPU
from singe._types.spec import Spec
from singe.record._errors import reading
from singe.record.onnx._functions import opsets_of
from singe.record.onnx._graph import Declared, Graph
from singe.record.onnx._parse import Parser
from singe.record.onnx._passes import normalize, simplify
from singe.record.onnx._protos import Source, exported_parameters, name_of, open_model
from singe.record.onnx._registry import find
from singe.record.onnx._values import Host


class Model:
    """What `load_onnx` builds a module from and `singe inspect` prints."""

    def __init__(self, source: Source) -> None:
        self.name = name_of(source)
        with reading(self.name):
            proto, path = open_model(source)
            parser = Parser(proto.functions, path)
            self.graph = graph = parser.model(proto)
            self.opsets = opsets_of(proto)
            self.unsupported = parser.complaints()
            self.operators = Counter(node.op_type for node in graph.walk())
            self.inputs = dict(zip(graph.inputs, graph.input_types))
            self.outputs = list(zip(graph.outputs, graph.output_types))
            self.parameters: dict[str, Tensor] = {}
            self.buffers: dict[str, Tensor] = {}
            graph.constants = parser.constants
            normalize(graph)
            self._classify(parser.initializers, exported_parameters(proto))
            if not self.unsupported:
                self._simplify()

    def _classify(self, initializers: dict[str, Tensor], was_parameter: dict[str, bool]) -> None:
        """Floats are parameters, unless training them would break the model."""
        settings, untrained = _untrainable(self.graph, set(initializers))
        for name, tensor in initializers.items():
            # PyTorch stores the numbers in formulas, such as a mask's fill, beside the weights.
            if was_parameter and not was_parameter.get(name, tensor.ndim > 0):
                untrained.add(name)
            if dtypes.KINDS.get(tensor.dtype) is not dtypes.Kind.FLOAT or name in settings:
                self.graph.constants[name] = Host(tensor)
            elif name in untrained or not np.isfinite(tensor.numpy()).all():
                self.buffers[name] = tensor
            else:
                self.parameters[name] = tensor

    def _simplify(self) -> None:
        fixed = {name: _without_data(each) for name, each in self.inputs.items() if _is_fixed(each)}
        known = self.parameters | self.buffers | fixed
        simplify(self.graph, known)
        for position, source in enumerate(self.graph.outputs):
            found = self.graph.constants.get(source, known.get(source))
            if found is not None:
                name, stated = self.outputs[position]
                self.outputs[position] = name, replace(stated, dtype=found.dtype, shape=found.shape)


def _is_fixed(declared: Declared) -> bool:
    if declared.dtype is None or declared.is_sequence or declared.is_optional:
        return False
    return declared.shape is not None and all(isinstance(size, int) for size in declared.shape)


def _without_data(declared: Declared) -> Tensor:
    return wrap(Value(Spec(declared.shape, declared.dtype, CPU), None))  # type: ignore[arg-type]


def _untrainable(graph: Graph, initializers: set[str]) -> tuple[set[str], set[str]]:
    """The values that sizes and settings come from, and those that operators hold fixed."""
    nodes = list(graph.walk())
    free_of_data = {"", *initializers, *graph.constants}
    for node in nodes:
        if node.op_type in ("Shape", "Size") or free_of_data.issuperset(node.reads()):
            free_of_data.update(node.outputs)
    settings: set[str] = set()
    untrained: set[str] = set()
    for node in reversed(nodes):
        operator = find(node.op_type, node.opset)
        if operator is None or node.op_type in ("Shape", "Size"):
            continue
        if not settings.isdisjoint(filter(None, node.outputs)):
            settings.update(free_of_data.intersection(node.inputs))
        for position, name in enumerate(node.inputs):
            if operator.is_setting(position) and name in free_of_data:
                settings.add(name)
            elif operator.is_untrained(position):
                untrained.add(name)
    return settings, untrained
