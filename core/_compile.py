"""`singe.compile`: `jit`, under PyTorch's name and with its options."""

import functools
from collections.abc import Callable
from typing import Any, TypedDict, Unpack, overload

from singe._engine.jit import Function, jit

__all__ = ["compile"]


class CompileOptions(TypedDict, total=False):
    """The keywords of `compile`."""

    fullgraph: bool
    dynamic: bool | None
    backend: str
    mode: str | None
    options: dict[str, Any] | None
    disable: bool


@overload
def compile(model: Function, **hints: Unpack[CompileOptions]) -> Function: ...
@overload
def compile(**hints: Unpack[CompileOptions]) -> Callable[[Function], Function]: ...
def compile(
    model: Any = None,
    *,
    fullgraph: bool = False,
    dynamic: bool | None = None,
    backend: str = "inductor",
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
