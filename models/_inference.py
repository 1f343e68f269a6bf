"""The mode in which a model writes text."""

import contextlib
from collections.abc import Iterator

import singe
from singe import nn
from singe.nn._modes import in_eval_mode


@contextlib.contextmanager
def inference(model: nn.Module) -> Iterator[None]:
    """Evaluation mode without gradients. Every submodule gets its own mode back."""
    with in_eval_mode(model), singe.no_grad():
        yield
