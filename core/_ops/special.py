"""The gamma function, the error function and their relatives. Integers give the default dtype."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from singe._engine.composite import composite
from singe._engine.handle import Handle
from singe._ops.creation import arange, as_tensor
from singe._ops.information import is_tensor
from singe._ops.pointwise import unary, where
from singe._ops.precision import as_floats
from singe._ops.transcendental import log
from singe._primitives.base import broadcast_shapes, zeros_as_ones
from singe._primitives.special import ERFC, LGAMMA, ScipyFunction
from singe._types import dtypes
from singe._types.errors import DtypeError, OperandError
from singe._types.spec import common_dtype

if TYPE_CHECKING:
    from singe._tensor import Tensor

__all__ = [
    "digamma", "erfc", "erfinv", "i0", "igamma", "igammac", "lgamma", "logit", "mvlgamma",
    "polygamma", "sinc", "xlogy",
]  # fmt: skip

_SHIFT = 8  # from here up, this series for digamma is exact to 1e-13
_SERIES = (1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760)  # Bernoulli's B(2k) / 2k

erfc = unary(ERFC, "1 - erf(x), exact for large x.")
lgamma = unary(LGAMMA, "The logarithm of the gamma function's absolute value.")


def digamma(input: Tensor) -> Tensor:
    """The derivative of `lgamma`."""
    return _digamma(as_floats(input))


@composite
def _digamma(input: Tensor) -> Tensor:
    x = input.to(dtypes.promote_types(input.dtype, dtypes.float64))
    mirrored = where(x < 0, 1 - x, x)
    far = mirrored + _SHIFT
    series: Any = 0
    for coefficient in reversed(_SERIES):
        series = (series + coefficient) / (far * far)
    result = far.log() - 0.5 / far - series - 1 / mirrored
    for step in range(1, _SHIFT):
        result = result - 1 / (mirrored + step)
    fraction = where(x < 0, x - x.floor(), 0.5)
    reflected = where(fraction == 0, math.nan, result - math.pi / (math.pi * fraction).tan())
    return where(x < 0, reflected, result).to(input.dtype)


def polygamma(n: int, input: Tensor) -> Tensor:
    """The n-th derivative of `digamma`."""
    if n < 0:
        raise ValueError(f"polygamma's n can't be negative, but it is {n}")
    if n == 0:
        return digamma(input)
    x = as_floats(input)
    return (ZETA.of(n + 1, x.double()) * ((-1.0) ** (n + 1) * math.factorial(n))).to(x.dtype)


def mvlgamma(input: Tensor, p: int) -> Tensor:
    """The logarithm of the multivariate gamma function in `p` dimensions."""
    if p < 1:
        raise ValueError(f"p must be at least 1, not {p}")
    x = as_floats(input)
    halves = arange(p, dtype=x.dtype, device=x.device) / 2
    return lgamma(x.unsqueeze(-1) - halves).sum(-1) + p * (p - 1) / 4 * math.log(math.pi)


class SpecialFunction(ScipyFunction):
    """One of SciPy's functions, for operands of any real dtype."""

    def of(self, *operands: Any) -> Tensor:
        """The result for tensors and numbers, which broadcast. Integers give floats."""
        specs = tuple(each._spec for each in operands if isinstance(each, Handle))
        try:
            dtype = common_dtype(specs) if specs else dtypes.default_float
            if dtype == dtypes.complex64:
                raise DtypeError("it takes real numbers")
            device = max(specs, key=lambda spec: len(spec.shape)).device if specs else None
            wide = [as_tensor(each, dtypes.float64, device) for each in operands]
            broadcast_shapes(*(each.shape for each in wide))
        except OperandError as error:
            raise error.naming(self.name, *specs) from None
        return self(*wide)[0].to(dtype if dtype.is_floating_point else dtypes.default_float)


def _gamma_density(a: Tensor, x: Tensor) -> Tensor:
    return (xlogy(a - 1, x) - x - lgamma(a)).exp()


def _i1_slope(x: Tensor) -> Tensor:
    return where(x == 0, 0.5, I0.of(x) - I1.of(x) / zeros_as_ones(x))


ZETA = SpecialFunction("zeta", None, lambda x, q: -x * ZETA.of(x + 1, q))
I0 = SpecialFunction("i0", lambda x: I1.of(x))
I1 = SpecialFunction("i1", _i1_slope)
_ERFINV = SpecialFunction("erfinv", lambda x: math.sqrt(math.pi) / 2 * erfinv(x).square().exp())
_LOWER_GAMMA = SpecialFunction("gammainc", None, _gamma_density)
_UPPER_GAMMA = SpecialFunction("gammaincc", None, lambda a, x: -_gamma_density(a, x))


def erfinv(input: Tensor) -> Tensor:
    """The inverse of `erf`."""
    return _ERFINV.of(input)


def i0(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and order 0."""
    return I0.of(input)


def igamma(input: Tensor, other: Tensor) -> Tensor:
    """The regularized lower incomplete gamma function of shape `input`, at `other`."""
    return _LOWER_GAMMA.of(input, other)


def igammac(input: Tensor, other: Tensor) -> Tensor:
    """1 - `igamma`, exact where that is small."""
    return _UPPER_GAMMA.of(input, other)


def logit(input: Tensor, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), after x is limited to [eps, 1 - eps]."""
    x = as_floats(input) if eps is None else as_floats(input).clamp(eps, 1 - eps)
    return (x / (1 - x)).log()


def sinc(input: Tensor) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0."""
    angle = as_floats(input) * math.pi
    is_small = angle.abs() < 1e-2  # where the quotient's gradient would be all rounding error
    safe, square = angle.masked_fill(is_small, 1), where(is_small, angle, 0).square()
    return where(is_small, 1 - square / 6 * (1 - square / 20), safe.sin() / safe)


def times_logarithm(x: Any, y: Any, logarithm: Callable[[Tensor], Tensor]) -> Tensor:
    """x * logarithm(y), and 0 wherever x is 0 and y is not NaN."""
    y = as_floats(y) if is_tensor(y) else as_floats(x).new_full((), y)
    would_spoil = ~logarithm(y.detach()).isfinite() & ~y.isnan() & (x == 0)
    return where(would_spoil, 0, x * logarithm(where(would_spoil, 1, y)))


def xlogy(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input * log(other), and 0 wherever `input` is 0 and `other` is not NaN."""
    return times_logarithm(input, other, log)
