"""How each of singe's ops is written in ONNX. Importing a file here registers its rules."""

from singe.record.onnx._export.rules import (  # noqa: F401
    activations,
    elementwise,
    indexing,
    layers,
    loops,
    quantization,
    recurrent,
    reductions,
    resize,
    structure,
)
from singe.record.onnx._export.rules.registry import no_form, rewritten, write

__all__ = ["no_form", "rewritten", "write"]
