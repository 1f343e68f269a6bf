"""`singe.compile`: `jit`, under PyTorch's name and with its options."""

import functools
from typing import Any

from singe._engine.jit import jit

__all__ = ["compile"]


def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: Any = "inductor",
    mode: str | None = None,
    options: dict[str, Any] | None = None,
    disable: bool = False,
) -> Any:
    """`jit` of a function or a Module, or with `disable` the thing itself.

    The other options are speed hints. A Module keeps its `state_dict` keys, with no "_orig_mod.".
    """
    if not isinstance(backend, str):
        raise NotImplementedError("singe has no graph to hand to a backend of your own")
    if model is None:
        return functools.partial(compile, disable=disable)
    return model if disable else jit(model)
