"""Tensors stored as small integers, and rounding to train with. See also `nn.quantize_module`."""

from singe.quantization._fake import fake_quant_with_min_max, fake_quantize
from singe.quantization._tensor import QuantizedTensor, quantize

__all__ = ["QuantizedTensor", "fake_quant_with_min_max", "fake_quantize", "quantize"]
