"""Activation layers."""

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn import functional as F
from singe.nn._functions.checks import check_rank
from singe.nn._layers.stateless import Stateless
from singe.nn._module import Module
from singe.nn._parameter import Parameter

__all__ = [
    "CELU", "ELU", "GELU", "GLU", "SELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh",
    "LeakyReLU", "LogSigmoid", "LogSoftmax", "Mish", "PReLU", "RReLU", "ReLU", "ReLU6", "SiLU",
    "Sigmoid", "Softmax", "Softmax2d", "Softmin", "Softplus", "Softshrink", "Softsign", "Tanh",
    "Tanhshrink", "Threshold",
]  # fmt: skip


class ReLU(Stateless, function=F.relu):
    inplace: bool = False


class ReLU6(Stateless, function=F.relu6):
    inplace: bool = False


class LeakyReLU(Stateless, function=F.leaky_relu):
    negative_slope: float = 0.01
    inplace: bool = False


class RReLU(Stateless, function=F.rrelu):
    lower: float = 1 / 8
    upper: float = 1 / 3
    inplace: bool = False


class Threshold(Stateless, function=F.threshold):
    threshold: float
    value: float
    inplace: bool = False


class ELU(Stateless, function=F.elu):
    alpha: float = 1.0
    inplace: bool = False


class CELU(Stateless, function=F.celu):
    alpha: float = 1.0
    inplace: bool = False


class SELU(Stateless, function=F.selu):
    inplace: bool = False


class GELU(Stateless, function=F.gelu):
    approximate: str = "none"


class SiLU(Stateless, function=F.silu):
    inplace: bool = False


class Mish(Stateless, function=F.mish):
    inplace: bool = False


class GLU(Stateless, function=F.glu):
    dim: int = -1


class Softplus(Stateless, function=F.softplus):
    beta: float = 1.0
    threshold: float = 20.0


class Hardtanh(Stateless, function=F.hardtanh):
    min_val: float = -1.0
    max_val: float = 1.0
    inplace: bool = False


class Hardsigmoid(Stateless, function=F.hardsigmoid):
    inplace: bool = False


class Hardswish(Stateless, function=F.hardswish):
    inplace: bool = False


class Hardshrink(Stateless, function=F.hardshrink):
    lambd: float = 0.5


class Softshrink(Stateless, function=F.softshrink):
    lambd: float = 0.5


class Softmax(Stateless, function=F.softmax):
    dim: int | None = None


class Softmin(Stateless, function=F.softmin):
    dim: int | None = None


class LogSoftmax(Stateless, function=F.log_softmax):
    dim: int | None = None


class Sigmoid(Stateless, function=F.sigmoid): ...


class LogSigmoid(Stateless, function=F.logsigmoid): ...


class Tanh(Stateless, function=F.tanh): ...


class Tanhshrink(Stateless, function=F.tanhshrink): ...


class Softsign(Stateless, function=F.softsign): ...


class Softmax2d(Module):
    """exp(x) / sum(exp(x)) over the channels of (N, C, height, width) or (C, height, width)."""

    def __init__(self) -> None:
        super().__init__()

    def forward(self, input: Tensor) -> Tensor:
        check_rank("Softmax2d", input, 3, 4)
        return input.softmax(-3)


class PReLU(Module):
    """x if x > 0, and otherwise weight * x, for each element x of (N, C, ...).

    Args:
        num_parameters: 1 for one learned slope, or C for one a channel.
        init: What each slope starts at.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        num_parameters: int = 1,
        init: float = 0.25,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_parameters, self.init = num_parameters, init
        self.weight = Parameter(singe.empty(num_parameters, device=device, dtype=dtype))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every slope to `init`."""
        self.weight.data.fill_(self.init)

    def forward(self, input: Tensor) -> Tensor:
        return F.prelu(input, self.weight)
