"""A model's tensors by name, and putting back whatever a trace changes in the model."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from singe import Tensor, nn
from singe._engine.dispatch import value_of
from singe._engine.value import Value
from singe._ops.random import default_generator


def modules_of(model: Any) -> list[tuple[str, nn.Module]]:
    """By their paths. A bound method has those of its module, and a function has none."""
    owner = getattr(model, "__self__", model)
    return list(owner.named_modules()) if isinstance(owner, nn.Module) else []


def tensors_of(model: Any) -> Iterator[tuple[str, Tensor]]:
    """Parameters, buffers, and tensors that are plain attributes."""
    for path, module in modules_of(model):
        for name, each in (module._parameters | module._buffers | vars(module)).items():
            if isinstance(each, Tensor) and not each.is_sparse:
                yield f"{path}.{name}".lstrip("."), each


def names_of(model: Any) -> dict[Value, str]:
    """A tied tensor has the first of its names."""
    return dict(reversed([(value_of(tensor), name) for name, tensor in tensors_of(model)]))


@contextlib.contextmanager
def borrowed(model: Any) -> Iterator[None]:
    """A block in evaluation mode, after which the modules' attributes are as they were.

    So a cache that the model fills in the block doesn't keep tensors that have no values.
    """
    modules = [module for _, module in modules_of(model)]
    attributes = [each for module in modules for each in (vars(module), *vars(module).values())]
    saved = [(each, each.copy()) for each in attributes if isinstance(each, dict | list)]
    random_state = default_generator.get_state()
    try:
        for module in modules[:1]:
            module.eval()
        for module in modules:
            module.training = False
        yield
    finally:
        default_generator.set_state(random_state)
        for container, contents in saved:
            container.clear()
            container.update(contents) if isinstance(container, dict) else container.extend(
                contents
            )
