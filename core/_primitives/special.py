"""Special functions: those that C has, which fuse, and those that SciPy and CuPy compute whole."""

from __future__ import annotations

import importlib
import math
from collections.abc import Callable
from types import ModuleType
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine.opaque import Opaque
from singe._primitives.base import Array, broadcast_shapes
from singe._primitives.elementwise import from_scipy, libm
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor


def _lgamma(a: Array) -> Array:
    """SciPy's gives -inf at -inf, and overflows at denormals."""
    size = np.abs(a)
    return np.select(
        [size < 1e-30, size == np.inf], [-np.log(size), size], from_scipy("gammaln")(a)
    )


ERFC = libm("erfc", from_scipy("erfc"), lambda g, a: g * (-2 / math.sqrt(math.pi)) * (-a * a).exp())
LGAMMA = libm("lgamma", _lgamma, lambda g, a: g * a.digamma(), cost=32)


class ScipyFunction(Opaque):
    """A function of scipy.special or, on a GPU, of cupyx.scipy.special, on float64 tensors.

    Each derivative takes the operands. None stands for one that has no closed form, which is taken
    by central differences.
    """

    saves_all = True

    def __init__(self, name: str, *derivatives: Callable[..., Tensor] | None) -> None:
        self._name, self._derivatives = name, derivatives

    @property
    def name(self) -> str:
        return self._name

    def infer(self, *inputs: Spec) -> Spec:
        return inputs[0].like(broadcast_shapes(*(each.shape for each in inputs)))

    def run(self, xp: ModuleType, *arrays: Any) -> Any:
        library = importlib.import_module("scipy.special" if xp is np else "cupyx.scipy.special")
        return getattr(library, self.name)(*arrays)

    def gradient(self, position: int, grad: Tensor, out: Tensor, *inputs: Tensor) -> Tensor:
        if derivative := self._derivatives[position]:
            return grad * derivative(*inputs)
        before, (varied, *after) = inputs[:position], inputs[position:]
        step = varied.detach() * 1e-5
        above, below = (self(*before, varied + each, *after)[0] for each in (step, -step))
        return grad * (above - below) / (2 * step)
