"""Import ONNX models as trainable modules."""

from importlib.util import find_spec as _find_spec

if _find_spec("onnx") is None:
    raise ImportError("reading ONNX models needs the onnx package: pip install 'singe[onnx]'")

from singe.record.onnx._module import OnnxModule, load_onnx

__all__ = ["OnnxModule", "load_onnx"]
