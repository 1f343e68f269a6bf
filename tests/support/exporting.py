"""Exports a model, and holds the file to the checker, onnxruntime and `load_onnx`."""

import io

import numpy as np
import onnx
import onnxruntime

import singe
from singe._ops.trees import leaves_of
from singe.record.onnx import load_onnx, save_onnx


def session_of(source):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    return onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def exported(model, args, axes=(), **options):
    """`axes` has, for each input, a name or None for each of its first axes."""
    args, file = args if isinstance(args, tuple) else (args,), io.BytesIO()
    names = [f"in{n}" for n in range(len(axes))]
    dynamic = {x: {n: k for n, k in enumerate(each) if k} for x, each in zip(names, axes)}
    save_onnx(model, args, file, input_names=names, dynamic_axes=dynamic, **options)
    proto = onnx.load_from_string(file.getvalue())
    onnx.checker.check_model(proto, full_check=True)
    return proto


def operators(proto):
    return {node.op_type for node in proto.graph.node}


def check_export(model, example, *others, axes=(), tolerance=1e-5, **options):
    """The file gives the model's outputs, for the example and for each of the other inputs."""
    proto = exported(model, example, axes, **options)
    session, imported = session_of(proto.SerializeToString()), load_onnx(proto)
    if isinstance(model, singe.nn.Module):
        model.eval()
    for args in (example, *others):
        args = args if isinstance(args, tuple) else (args,)
        with singe.no_grad():
            expected = [singe.as_tensor(x).cpu().numpy() for x in leaves_of(model(*args))]
            feed = {each.name: x.cpu().numpy() for each, x in zip(proto.graph.input, args)}
            again = [each.numpy() for each in imported(**feed)]
        for found in (session.run(None, feed), again):
            for have, want in zip(found, expected, strict=True):
                np.testing.assert_allclose(have, want, tolerance, tolerance, strict=True)
    return proto
