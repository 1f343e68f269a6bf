"""Small ONNX models from text or from PyTorch, and onnxruntime as their oracle."""

import io
import warnings

import numpy as np
import onnx
import onnxruntime
import torch

import singe
from singe.record.onnx import load_onnx


def parsed(text, opset=21, **initializers):
    """A model from a graph in ONNX's text form. Functions, in the domain "local", may follow."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "local" : 1]>'
    model = onnx.parser.parse_model(f"{header}\n{text}")
    arrays = (onnx.numpy_helper.from_array(np.asarray(v), k) for k, v in initializers.items())
    model.graph.initializer.extend(arrays)
    return model


def exported(module, inputs, opset=17, free_axes=()):
    """The module's graph. The `free_axes` of each input can have any size."""
    file = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module.eval(),
            tuple(map(torch.from_numpy, inputs.values())),
            file,
            input_names=list(inputs),
            dynamic_axes={name: {axis: f"size{axis}" for axis in free_axes} for name in inputs},
            opset_version=opset,
            dynamo=False,
        )
    return onnx.load_from_string(file.getvalue())


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def assert_matches_onnxruntime(model, *feeds, device="cpu", jit=False):
    """Run one imported module on each dict of inputs in turn."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    module = load_onnx(model).to(device)
    module = singe.jit(module) if jit else module
    for inputs in feeds:
        for got, want in zip(module(**inputs), session.run(None, inputs), strict=True):
            assert got.device == device
            np.testing.assert_allclose(got.numpy(), want, rtol=1e-4, atol=2e-5, strict=True)
