"""Decorators that make a plain formula of tensors one fused op, and set its precision."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np

from singe import Tensor
from singe._engine.autocast import widened
from singe._engine.composite import composite
from singe._types import dtypes
from singe._types.errors import DtypeError

Formula = TypeVar("Formula", bound=Callable[..., Tensor])
Function = TypeVar("Function", bound=Callable[..., Any])


def fused(formula: Formula) -> Formula:
    """Make `formula` a composite: its tensors are data, and its other arguments are static.

    It sees 16-bit floats as float32, and its result is rounded back once. If its `inplace` is true,
    the result is written to its first tensor.
    """
    signature = inspect.signature(formula)
    parameters = [p.name for p in signature.parameters.values() if p.kind is not p.KEYWORD_ONLY]

    @composite
    @functools.wraps(formula)
    def body(*tensors: Tensor, names: tuple[str, ...], settings: tuple[Any, ...]) -> Tensor:
        operands = {name: x.to(dtypes.wide(x.dtype)) for name, x in zip(names, tensors)}
        result = formula(**operands, **dict(settings))
        floats = [x.dtype for x in tensors if x.is_floating_point()]
        if floats:
            return result.to(functools.reduce(dtypes.promote_types, floats))
        if result.is_floating_point():
            error = DtypeError("it takes floats; cast with .float()")
            raise error.naming(formula.__name__, *tensors)
        return result

    @functools.wraps(formula)
    def function(*args: Any, **kwargs: Any) -> Tensor:
        arguments = dict(zip(parameters, args), **kwargs)
        if len(arguments) != len(args) + len(kwargs):
            signature.bind(*args, **kwargs)  # raises Python's own error
        tensors, settings = {}, []
        for name, value in arguments.items():
            if isinstance(value, Tensor):
                tensors[name] = value
            elif isinstance(value, np.ndarray):
                raise TypeError(f"{formula.__name__}'s {name} is an array; use singe.tensor")
            else:
                settings.append((name, tuple(value) if isinstance(value, list) else value))
        result = body(*tensors.values(), names=tuple(tensors), settings=tuple(settings))
        return arguments[parameters[0]].copy_(result) if arguments.get("inplace") else result

    return cast(Formula, function)


def float32_in_autocast(*device_types: str) -> Callable[[Function], Function]:
    """Under autocast on these devices, give the function its 16-bit tensors as float32."""

    def cast_up(value: Any) -> Any:
        is_listed = isinstance(value, Tensor) and value.device.type in device_types
        return widened(value) if is_listed else value

    def decorate(inner: Function) -> Function:
        @functools.wraps(inner)
        def function(*args: Any, **kwargs: Any) -> Any:
            return inner(*map(cast_up, args), **{k: cast_up(v) for k, v in kwargs.items()})

        return cast(Function, function)

    return decorate
