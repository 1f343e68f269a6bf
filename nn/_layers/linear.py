"""Affine and bilinear maps."""

import math

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn import functional as F
from singe.nn import init
from singe.nn._module import Module
from singe.nn._parameter import OptionalParameter, Parameter

__all__ = ["Bilinear", "Linear"]


def reset_affine(weight: Tensor, bias: Tensor | None) -> None:
    """PyTorch's default for Linear and the convolutions: uniform within 1 / sqrt(fan in)."""
    bound = 1 / math.sqrt(math.prod(weight.shape[1:]) or math.inf)
    for tensor in (weight, bias):
        if tensor is not None:
            init.uniform_(tensor, -bound, bound)


class Linear(Module):
    """x @ weight.T + bias, from (..., in_features) to (..., out_features).

    `weight` is (out_features, in_features). It and `bias` start uniform within
    1 / sqrt(in_features).

    Args:
        in_features, out_features: The widths of the input and the result.
        bias: Whether to add one, of the shape (out_features,).
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.out_features = in_features, out_features
        self.weight = Parameter(singe.empty(out_features, in_features, device=device, dtype=dtype))
        self.bias: OptionalParameter = (
            Parameter(self.weight.new_empty(out_features)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights anew."""
        reset_affine(self.weight, self.bias)

    def forward(self, input: Tensor) -> Tensor:
        return F.linear(input, self.weight, self.bias)


class Bilinear(Module):
    """x1 @ weight[k] @ x2 + bias[k], for each output k.

    It maps (..., in1_features) and (..., in2_features) to (..., out_features). `weight` is
    (out_features, in1_features, in2_features).

    Args:
        in1_features, in2_features, out_features: The widths of the two inputs and the result.
        bias: Whether to add one, of the shape (out_features,).
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        in1_features: int,
        in2_features: int,
        out_features: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        self.in1_features, self.in2_features = in1_features, in2_features
        self.out_features = out_features
        shape = (out_features, in1_features, in2_features)
        self.weight = Parameter(singe.empty(shape, device=device, dtype=dtype))
        self.bias: OptionalParameter = (
            Parameter(self.weight.new_empty(out_features)) if bias else None
        )
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the weights anew."""
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.in1_features**-0.5), self.in1_features**-0.5)

    def forward(self, input1: Tensor, input2: Tensor) -> Tensor:
        return F.bilinear(input1, input2, self.weight, self.bias)
