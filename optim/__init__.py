"""Optimizers, with PyTorch's names, arguments and numbers."""

from singe.optim import lr_scheduler
from singe.optim._adam import Adam, AdamW
from singe.optim._optimizer import Optimizer
from singe.optim._sgd import SGD

__all__ = ["SGD", "Adam", "AdamW", "Optimizer", "lr_scheduler"]
