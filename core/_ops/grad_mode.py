"""The switches that say whether ops record for autodiff."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any

from singe._engine.modes import modes, switched

__all__ = ["enable_grad", "inference_mode", "is_grad_enabled", "no_grad", "set_grad_enabled"]


class _grad_mode(switched):
    """On a generator function, it holds while the generator runs, and not between its items."""

    def __call__(self, function: Callable[..., Any]) -> Any:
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

        return generate


def no_grad(function: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorated function, that records nothing for autodiff."""
    return _grad_mode(grad=False)(function) if function else _grad_mode(grad=False)


def enable_grad(function: Callable[..., Any] | None = None) -> Any:
    """A block, or a decorated function, that records for autodiff even inside `no_grad`."""
    return _grad_mode(grad=True)(function) if function else _grad_mode(grad=True)


def inference_mode(mode: Any = True) -> Any:
    """The same as `no_grad`, unless `mode` is false."""
    return no_grad(mode) if callable(mode) else _grad_mode(grad=False) if mode else switched()


class set_grad_enabled:
    """Switches recording now; as a block or a decorator, only for its duration."""

    def __init__(self, mode: bool) -> None:
        self._mode, self._before = mode, modes.grad
        modes.grad = mode

    def __enter__(self) -> None:
        modes.grad = self._mode

    def __exit__(self, *exception: object) -> None:
        modes.grad = self._before

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        self.__exit__()
        return _grad_mode(grad=self._mode)(function)


def is_grad_enabled() -> bool:
    """Whether ops record for autodiff on this thread."""
    return modes.grad
