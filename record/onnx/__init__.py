"""Export models to ONNX, and import ONNX models as trainable modules."""

from importlib.util import find_spec as _find_spec

from singe._extras import needs as _needs

if _find_spec("onnx") is None:
    raise ImportError(f"reading and writing ONNX models {_needs('onnx')}")

from singe.record.onnx._export.errors import ExportError
from singe.record.onnx._export.save import save_onnx
from singe.record.onnx._module import OnnxModule, load_onnx

__all__ = ["ExportError", "OnnxModule", "load_onnx", "save_onnx"]
