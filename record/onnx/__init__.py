"""Import ONNX models as trainable modules."""

from importlib.util import find_spec as _find_spec

from singe._extras import needs as _needs

if _find_spec("onnx") is None:
    raise ImportError(f"reading ONNX models {_needs('onnx')}")

from singe.record.onnx._module import OnnxModule, load_onnx

__all__ = ["OnnxModule", "load_onnx"]
