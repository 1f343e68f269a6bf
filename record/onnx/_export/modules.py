"""The modules that a model is made of, which are in evaluation mode while it is exported."""

from __future__ import annotations

import contextlib
import functools
import inspect
import itertools
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from singe import nn
from singe._engine.modes import at_once


class Modules:
    """`roots` are the outermost ones, by name. Once it is closed, each has its own mode again."""

    def __init__(self, model: Any) -> None:
        self.roots = _roots_of(model)
        self._modes: dict[int, tuple[nn.Module, bool]] = {}
        self._look: Callable[[], None] | None = None

    def evaluate(self, *roots: nn.Module) -> None:
        """By way of `train`, in which a module may do more than set a flag, as LoRA's merge."""
        for root in roots:
            self._modes = {id(each): (each, each.training) for each in root.modules()} | self._modes
            root.eval()

    def close(self) -> None:
        for module, was_training in self._modes.values():  # parents first
            if module.training != was_training:
                module.train(was_training)
        for module, was_training in self._modes.values():  # a second parent may have changed one
            module.training = was_training

    @contextlib.contextmanager
    def watched(self, on_root: Callable[[str, nn.Module], None]) -> Iterator[None]:
        """A block in which a module that a function calls, but doesn't name, becomes a root.

        It takes a hook on all modules, so that their calls cost nothing more outside an export.
        """
        tracer, outside = threading.get_ident(), set(_frames())

        def look(*called: nn.Module) -> None:
            # No hook sees a method such as `vae.decode`, but it is on the stack of its ops.
            frames = [*itertools.takewhile(lambda frame: frame not in outside, _frames())]
            if not called and any(frame.f_code.co_name == "__init__" for frame in frames):
                return  # a module may be half made
            for each in (*map(_first_argument, reversed(frames)), *called):
                if isinstance(each, nn.Module) and id(each) not in self._modes:
                    with at_once():
                        on_root(self._add(each), each)

        def before_call(module: nn.Module, args: Any) -> None:
            if threading.get_ident() == tracer and id(module) not in self._modes:
                look(module)

        with contextlib.ExitStack() as stack:
            if "" not in self.roots:  # a module's own `eval` says what is part of it
                stack.enter_context(nn.register_module_forward_pre_hook(before_call))
                stack.callback(setattr, self, "_look", None)
                self._look = look
            yield

    def before_op(self) -> None:
        """While they are `watched`, find a module whose method calls no layer."""
        if self._look is not None:
            self._look()

    def _add(self, root: nn.Module) -> str:
        """Its name, which is its class's."""
        name = type(root).__name__
        if name in self.roots:
            name += f"_{len(self.roots)}"
        self.roots[name] = root
        self.evaluate(root)
        return name


def _first_argument(frame: FrameType) -> Any:
    code = frame.f_code
    return frame.f_locals.get(code.co_varnames[0]) if code.co_argcount else None


def _frames() -> Iterator[FrameType]:
    """From the caller outwards."""
    return (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))


def _roots_of(model: Any) -> dict[str, nn.Module]:
    """The module itself, that of a bound method, or those that a function names."""
    if isinstance(model, functools.partial):
        return _roots_of(model.func)
    if isinstance(owner := getattr(model, "__self__", model), nn.Module):
        return {"": owner}
    if not inspect.isfunction(function := inspect.unwrap(model)):
        return {}
    around = inspect.getclosurevars(function)
    named = {**around.globals, **around.nonlocals}
    return {name: each for name, each in named.items() if isinstance(each, nn.Module)}
