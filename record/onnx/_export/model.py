"""From a trace to a checked ONNX model, whose large tensors are still outside it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper

import singe
from singe._engine.value import Value
from singe._types.spec import Spec
from singe.record.onnx._export.capture import Capture, Capturer
from singe.record.onnx._export.errors import model_line, refusal
from singe.record.onnx._export.graph import Graph, code_of
from singe.record.onnx._export.sizes import Dim
from singe.record.onnx._protos import BUFFERS_KEY

Initializers = Mapping[str, Value | np.ndarray]


def built(capturer: Capturer, trace: Capture) -> tuple[onnx.ModelProto, Initializers]:
    """The model without its initializers, and those."""
    signature, block = capturer.signature, trace.block
    graph = Graph(capturer.opset, capturer.state.names, [*signature.examples, *trace.output_names])
    graph.names.update(zip(block.inputs, signature.examples))
    for name, axes in reversed(signature.axes.items()):
        graph.axes |= {label: (name, axis) for axis, label in axes.items()}
    for result, name in zip(graph.write(block), trace.output_names):
        graph.nodes.append(helper.make_node("Identity", [result], [name], name))
    inputs, outputs = (
        [_declared(name, x.spec, signature.axes_of(name, x.spec)) for name, x in zip(*each)]
        for each in ((signature.examples, block.inputs), (trace.output_names, block.outputs))
    )
    used = set(trace.output_names)
    nodes = _pruned(graph.nodes, used)
    opsets = [helper.make_opsetid("", capturer.opset)]
    model = helper.make_model(
        helper.make_graph(nodes, "main", inputs, outputs),
        opset_imports=opsets,
        ir_version=helper.find_min_ir_version_for(opsets),
        producer_name="singe",
        producer_version=singe.__version__,
    )
    initializers = {name: each for name, each in graph.initializers.items() if name in used}
    buffers = (
        name
        for name, each in initializers.items()
        if not (isinstance(each, Value) and each in capturer.state.parameters)
    )
    helper.set_model_props(model, {BUFFERS_KEY: "\n".join(buffers)})
    _check(model, initializers)
    return model, initializers


def _declared(name: str, spec: Spec, labels: Mapping[int, str]) -> onnx.ValueInfoProto:
    shape = [
        labels.get(axis, size.name) if isinstance(size, Dim) else size
        for axis, size in enumerate(spec.shape)
    ]
    return helper.make_tensor_value_info(name, code_of(spec.dtype), shape)


def _pruned(nodes: Sequence[onnx.NodeProto], used: set[str]) -> list[onnx.NodeProto]:
    """Those that `used` needs. It comes to hold all that they read."""
    kept = []
    for node in reversed(nodes):
        if used.intersection(node.output):
            used.update(node.input)
            for body in (each.g for each in node.attribute if each.HasField("g")):
                used.update(each.name for each in body.output)
                _pruned(body.node, used)
            kept.append(node)
    return kept[::-1]


def header(name: str, contents: Any) -> onnx.TensorProto:
    """An initializer without its data."""
    like = contents.spec if isinstance(contents, Value) else contents
    dtype = getattr(like.dtype, "dtype", like.dtype)
    return onnx.TensorProto(
        name=name, data_type=helper.np_dtype_to_tensor_dtype(dtype), dims=like.shape
    )


def _check(model: onnx.ModelProto, initializers: Initializers) -> None:
    """With inputs in place of the initializers, so that none is copied."""
    outline = onnx.ModelProto()
    outline.CopyFrom(model)
    for tensor in map(header, initializers, initializers.values()):
        declared = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        outline.graph.input.append(declared)
    try:
        onnx.checker.check_model(outline, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise refusal(f"ONNX's checker refuses the graph: {error}", model_line()) from error
