"""`singe.jit`."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable
from typing import Any, TypeVar, cast, overload

from singe._engine.modes import modes

Function = TypeVar("Function", bound=Callable[..., Any])

# A step's objects all die with it, by reference count. Python's collector would still scan them,
# and every so often the whole heap, so it waits until there are this many.
_OBJECTS_A_STEP = 200_000


@overload
def jit(function: Function, *, recompute: bool = False) -> Function: ...
@overload
def jit(*, recompute: bool = False) -> Callable[[Function], Function]: ...
def jit(function: Any = None, *, recompute: bool = False) -> Any:
    """Make a function or a Module fast, with no change in what it does.

    Its Python runs on every call, but the tensor ops are only recorded. When it returns, or reads
    a value, they run as one cached plan of fused kernels. A Module gives a twin that shares all its
    attributes. With `recompute`, backward computes cheap activations again instead of keeping them.
    """
    if function is None:
        return functools.partial(jit, recompute=recompute)
    if hasattr(function, "_forward_hooks"):
        twin = object.__new__(_jitted_class(cast(Any, type(function)), recompute))
        twin.__dict__ = function.__dict__
        return twin
    if not callable(function):
        raise TypeError(f"jit takes a function or a Module, not {type(function).__name__}")

    @functools.wraps(function)
    def jitted(*args: Any, **kwargs: Any) -> Any:
        if modes.tapes is not None:
            return function(*args, **kwargs)
        tapes = modes.tapes = {}
        modes.recompute, patience = recompute, gc.get_threshold()
        delays_collector = 0 < patience[0] < _OBJECTS_A_STEP  # unless another thread's step does
        if delays_collector:
            gc.set_threshold(_OBJECTS_A_STEP, *patience[1:])
        try:
            return function(*args, **kwargs)
        finally:
            # After an exception too, so that what ran before it counts, as it would without jit.
            modes.tapes = None
            try:
                for tape in tapes.values():
                    tape.flush()
            finally:
                if delays_collector:
                    gc.set_threshold(*patience)

    return jitted


@functools.cache
def _jitted_class(base: type, recompute: bool) -> Any:
    def __reduce_ex__(self: Any, protocol: int) -> tuple[Any, ...]:
        plain: Any = object.__new__(base)
        plain.__dict__ = self.__dict__
        return functools.partial(jit, recompute=recompute), (plain,)

    call = next(vars(each)["__call__"] for each in base.__mro__ if "__call__" in vars(each))
    members = {"__call__": jit(call, recompute=recompute), "__reduce_ex__": __reduce_ex__}
    return type(base.__name__, (base,), members)
