"""A user's NumPy or CuPy code, such as a CUDA kernel's launch, as an op on tensors."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

import numpy as np

from singe._engine.opaque import Opaque
from singe._tensor import Tensor


def array_op(function: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function of arrays take and return tensors.

    Each tensor argument arrives as a C-contiguous array on its device: CuPy's on a GPU, NumPy's on
    the CPU. It must not be written or kept. The function returns an array, or a tuple of them. For
    a gradient, call it inside an `autograd.Function`. Under jit, it splits the step in two plans.
    """

    @functools.wraps(function)
    def op(*args: Any, **kwargs: Any) -> Any:
        tensors = [each for each in (*args, *kwargs.values()) if isinstance(each, Tensor)]
        if not tensors:
            raise TypeError("an array_op needs a tensor argument, to know which device it is on")
        call = _ArrayCall(function, args, kwargs)
        results = call(*tensors)
        return tuple(results) if call.gave_tuple else results[0]

    return op


@dataclass
class _ArrayCall(Opaque):
    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    gave_tuple: bool = False

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", "array_op")

    def run(self, xp: ModuleType, *arrays: Any) -> tuple[Any, ...]:
        remaining = iter(arrays)

        def unwrapped(argument: Any) -> Any:
            if not isinstance(argument, Tensor):
                return argument
            array = xp.asarray(next(remaining), order="C").view()
            if xp is np:
                array.flags.writeable = False
            return array

        args = [unwrapped(each) for each in self.args]
        output = self.function(*args, **{name: unwrapped(v) for name, v in self.kwargs.items()})
        self.gave_tuple = isinstance(output, tuple)
        results = output if self.gave_tuple else (output,)
        allowed = (np.ndarray, np.generic) if xp is np else xp.ndarray
        if not results or not all(isinstance(each, allowed) for each in results):
            kinds = ", ".join(type(each).__name__ for each in results) or "nothing"
            raise TypeError(f"{self.name} must return {xp.__name__} arrays, not {kinds}")
        # The function may reuse the memory that it returned. A GPU's backend copies by itself.
        return tuple(map(np.array, results)) if xp is np else results
