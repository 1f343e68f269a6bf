"""The mode in which a model writes text."""

import contextlib
from collections.abc import Iterator

import singe
from singe import nn


@contextlib.contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Every submodule gets its own mode back."""
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        with singe.no_grad():
            yield
    finally:
        for module in training:
            module.training = True
