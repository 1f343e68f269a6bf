"""Learning-rate schedules: PyTorch's, and Noam. Each `state_dict()` is plain data."""

from singe.optim.lr_scheduler._base import LRScheduler
from singe.optim.lr_scheduler._combined import ChainedScheduler, SequentialLR
from singe.optim.lr_scheduler._cycles import CosineAnnealingWarmRestarts, CyclicLR, OneCycleLR
from singe.optim.lr_scheduler._factors import (
    ConstantLR,
    CosineAnnealingLR,
    ExponentialLR,
    LinearLR,
    MultiStepLR,
    PolynomialLR,
    StepLR,
)
from singe.optim.lr_scheduler._formulas import LambdaLR, MultiplicativeLR, NoamLR
from singe.optim.lr_scheduler._plateau import ReduceLROnPlateau

_LRScheduler = LRScheduler  # the older name, which much PyTorch code subclasses

__all__ = [
    "ChainedScheduler", "ConstantLR", "CosineAnnealingLR", "CosineAnnealingWarmRestarts",
    "CyclicLR", "ExponentialLR", "LRScheduler", "LambdaLR", "LinearLR", "MultiStepLR",
    "MultiplicativeLR", "NoamLR", "OneCycleLR", "PolynomialLR", "ReduceLROnPlateau", "SequentialLR",
    "StepLR",
]  # fmt: skip
