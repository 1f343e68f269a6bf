"""Evaluating a model in the middle of its training."""

import contextlib
from collections.abc import Iterator

from singe.nn._module import Module


@contextlib.contextmanager
def in_eval_mode(model: Module) -> Iterator[None]:
    """A block in evaluation mode, after which every submodule gets its own mode back."""
    modes = [(module, module.training) for module in modules_of(model)]
    try:
        if any(was_training for _, was_training in modes):
            model.eval()
        yield
    finally:
        for module, was_training in modes:
            if module.training != was_training:
                module.training = was_training


def modules_of(model: Module) -> list[Module]:
    """`model.modules()`, level by level. It makes no names, and so takes a fifth of the time."""
    modules, seen = [model], {model}
    for module in modules:  # which grows as it is walked
        for child in module._modules.values():
            if child is not None and child not in seen:
                seen.add(child)
                modules.append(child)
    return modules
