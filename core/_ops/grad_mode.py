"""The switches that say whether ops record for autodiff."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, cast, overload

from singe._engine.modes import modes, switched
from singe._ops.arguments import Function

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]


class _GradMode(switched):
    """On a generator function, it holds while the generator runs, and not between its items."""

    def __call__(self, function: Function) -> Function:
        if not inspect.isgeneratorfunction(function):
            return super().__call__(function)

        @functools.wraps(function)
        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            generator = function(*args, **kwargs)
            resume, message = generator.send, None
            while True:
                try:
                    with self._recreate_cm():
                        item = resume(message)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, message = generator.send, (yield item)
                except BaseException as error:  # closing, too
                    resume, message = generator.throw, error

        return cast(Function, generate)


@overload
def no_grad() -> _GradMode: ...
@overload
def no_grad(function: Function) -> Function: ...
def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorated function, that records nothing for autodiff."""
    return _GradMode(grad=False)(function) if function else _GradMode(grad=False)


@overload
def enable_grad() -> _GradMode: ...
@overload
def enable_grad(function: Function) -> Function: ...
def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorated function, that records for autodiff even inside `no_grad`."""
    return _GradMode(grad=True)(function) if function else _GradMode(grad=True)


@overload
def inference_mode(mode: bool = True) -> _GradMode: ...
@overload
def inference_mode(mode: Function) -> Function: ...
def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`; with a false `mode`, as `enable_grad`."""
    return no_grad(mode) if callable(mode) else _GradMode(grad=not mode)


class set_grad_enabled:
    """Switches recording now; as a block or a decorator, only for its duration."""

    def __init__(self, mode: bool) -> None:
        self._mode, self._before = mode, modes.grad
        modes.grad = mode

    def __enter__(self) -> None:
        modes.grad = self._mode

    def __exit__(self, *exception: object) -> None:
        modes.grad = self._before

    def __call__(self, function: Function) -> Function:
        self.__exit__()
        return _GradMode(grad=self._mode)(function)


def is_grad_enabled() -> bool:
    """Whether ops record for autodiff on this thread."""
    return modes.grad
