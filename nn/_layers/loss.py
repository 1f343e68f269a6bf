"""Losses and distances as modules."""

from singe import Tensor
from singe.nn import functional as F
from singe.nn._functions.reduction import Legacy
from singe.nn._layers.stateless import Stateless

__all__ = [
    "BCELoss", "BCEWithLogitsLoss", "CrossEntropyLoss", "GaussianNLLLoss", "HuberLoss", "KLDivLoss",
    "L1Loss", "MSELoss", "NLLLoss", "PoissonNLLLoss", "SmoothL1Loss",
]  # fmt: skip


class CrossEntropyLoss(Stateless, function=F.cross_entropy):
    weight: Tensor | None = None
    size_average: Legacy = None
    ignore_index: int = -100
    reduce: Legacy = None
    reduction: str = "mean"
    label_smoothing: float = 0.0


class NLLLoss(Stateless, function=F.nll_loss):
    weight: Tensor | None = None
    size_average: Legacy = None
    ignore_index: int = -100
    reduce: Legacy = None
    reduction: str = "mean"


class BCELoss(Stateless, function=F.binary_cross_entropy):
    weight: Tensor | None = None
    size_average: Legacy = None
    reduce: Legacy = None
    reduction: str = "mean"


class BCEWithLogitsLoss(Stateless, function=F.binary_cross_entropy_with_logits):
    weight: Tensor | None = None
    size_average: Legacy = None
    reduce: Legacy = None
    reduction: str = "mean"
    pos_weight: Tensor | None = None


class KLDivLoss(Stateless, function=F.kl_div):
    size_average: Legacy = None
    reduce: Legacy = None
    reduction: str = "mean"
    log_target: bool = False


class PoissonNLLLoss(Stateless, function=F.poisson_nll_loss):
    log_input: bool = True
    full: bool = False
    size_average: Legacy = None
    eps: float = 1e-8
    reduce: Legacy = None
    reduction: str = "mean"


class GaussianNLLLoss(Stateless, function=F.gaussian_nll_loss):
    full: bool = False
    eps: float = 1e-6
    reduction: str = "mean"


class L1Loss(Stateless, function=F.l1_loss):
    size_average: Legacy = None
    reduce: Legacy = None
    reduction: str = "mean"


class MSELoss(Stateless, function=F.mse_loss):
    size_average: Legacy = None
    reduce: Legacy = None
    reduction: str = "mean"


class SmoothL1Loss(Stateless, function=F.smooth_l1_loss):
    size_average: Legacy = None
    reduce: Legacy = None
    reduction: str = "mean"
    beta: float = 1.0


class HuberLoss(Stateless, function=F.huber_loss):
    reduction: str = "mean"
    delta: float = 1.0
