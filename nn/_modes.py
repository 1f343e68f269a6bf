"""Evaluating a model in the middle of its training."""

import contextlib
from collections.abc import Iterator

from singe.nn._module import Module


@contextlib.contextmanager
def in_eval_mode(model: Module) -> Iterator[None]:
    """A block in evaluation mode, after which every submodule gets its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    try:
        if any(was_training for _, was_training in modes):
            model.eval()
        yield
    finally:
        for module, was_training in modes:
            if module.training != was_training:
                module.training = was_training
