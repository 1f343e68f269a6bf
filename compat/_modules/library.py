"""`torch.library` and `torch.ops`: operators that are written in Python, and called by name."""

import functools
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import singe
from singe import Tensor
from singe._engine.exporting import is_exporting
from singe.autograd import Function
from singe.compat._catalog import provide
from singe.compat._missing import missing
from singe.compat._modules.switches import unchanged

AnyFunction = Callable[..., Any]
operators: dict[str, "Operator"] = {}  # by "namespace::name"


def _grouped_mm(input: Tensor, weight: Tensor, offs: Tensor) -> Tensor:
    """The rows up to each of `offs`, times that group's matrix: a mixture of experts."""
    groups = (singe.arange(input.shape[0], device=input.device).unsqueeze(1) >= offs).sum(1)
    output = input.new_zeros(input.shape[0], weight.shape[2])
    for group, matrix in enumerate(weight):
        (rows,) = singe.where(groups == group)
        output = output.index_copy(0, rows, input[rows] @ matrix)
    return output


# Libraries' operators whose own Python reads values, and so can't be exported.
_FOR_EXPORT: dict[str, AnyFunction] = {"transformers::grouped_mm_fallback": _grouped_mm}


class Operator:
    """A function that autodiff can't see into, with the gradient that is registered for it."""

    def __init__(self, name: str, function: AnyFunction) -> None:
        self._node: Any = type(
            name, (Function,), {"forward": function, "setup_context": _keep_none}
        )
        self._exported = _FOR_EXPORT.get(name)
        self.default = operators[name] = self  # its only overload

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._exported and is_exporting():
            return self._exported(*args, **kwargs)
        return self._node.apply(*args, **kwargs)

    def register_autograd(self, backward: AnyFunction, *, setup_context: Any = None) -> None:
        self._node.backward, self._node.setup_context = backward, setup_context or _keep_none

    register_fake = staticmethod(unchanged)  # singe learns shapes from the function itself


def _keep_none(ctx: Any, inputs: Any, output: Any) -> None:
    pass


def custom_op(name: str, fn: AnyFunction | None = None, /, **declarations: Any) -> Any:
    """Name a function. Its schema, its devices and what it writes need no declaring."""
    return Operator(name, fn) if fn else functools.partial(Operator, name)


def register_autograd(op: Operator | str, backward: AnyFunction, /, **options: Any) -> None:
    if found := operators.get(op) if isinstance(op, str) else op:  # an extension's never runs
        found.register_autograd(backward, **options)


def register_fake(op: Operator | str, func: AnyFunction | None = None, /, **options: Any) -> Any:
    return unchanged(func)


class _Namespace:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, name: str) -> Any:
        path = f"torch.ops.{self._name}.{name}"
        if found := operators.get(f"{self._name}::{name}"):
            return found
        if self._name in ops.stand_ins:
            return missing(path, _NO_EXTENSIONS)
        raise AttributeError(f"singe has no {path}; {_NO_EXTENSIONS}")


class _Ops:
    stand_ins: frozenset[str] = frozenset()  # packages whose operators raise only when called

    def __getattr__(self, name: str) -> _Namespace:
        if name.startswith("__"):
            raise AttributeError(name)
        return _Namespace(name)

    def load_library(self, path: str | os.PathLike[str]) -> None:
        if self.stand_ins.isdisjoint(Path(path).parent.parts[-2:]):
            raise OSError(f"torch.ops.load_library can't load {path}: {_NO_EXTENSIONS}")


_NO_EXTENSIONS = "C++ operators need PyTorch, so use plain ops or singe.utils.array_op"
ops = _Ops()
provide("torch", ops=ops)
provide("torch.library", custom_op=custom_op, register_autograd=register_autograd)
provide("torch.library", register_fake=register_fake)
