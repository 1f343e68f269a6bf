"""Special functions, with PyTorch's names, and SciPy's `betainc`."""

from __future__ import annotations

import math

from singe._ops.precision import as_floats
from singe._ops.special import I1, ZETA, SpecialFunction, times_logarithm
from singe._out_functions import (
    digamma,
    erf,
    erfc,
    erfinv,
    exp2,
    expm1,
    i0,
    lgamma,
    log1p,
    log_softmax,
    logit,
    logsumexp,
    polygamma,
    round,
    sinc,
    softmax,
    where,
    xlogy,
)
from singe._out_functions import igamma as gammainc
from singe._out_functions import igammac as gammaincc
from singe._out_functions import mvlgamma as multigammaln
from singe._out_functions import sigmoid as expit
from singe._primitives.base import zeros_as_ones
from singe._tensor import Tensor

__all__ = [
    "betainc", "digamma", "entr", "erf", "erfc", "erfcx", "erfinv", "exp2", "expit", "expm1",
    "gammainc", "gammaincc", "gammaln", "i0", "i0e", "i1", "i1e", "log1p", "log_ndtr",
    "log_softmax", "logit", "logsumexp", "multigammaln", "ndtr", "ndtri", "polygamma", "psi",
    "round", "sinc", "softmax", "xlog1py", "xlogy", "zeta",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers

gammaln, psi = lgamma, digamma


def _log_normal_density(x: Tensor) -> Tensor:
    return -(x * x + math.log(2 * math.pi)) / 2


def _beta_density(a: Tensor, b: Tensor, x: Tensor) -> Tensor:
    log_beta = lgamma(a) + lgamma(b) - lgamma(a + b)
    return (xlogy(a - 1, x) + xlog1py(b - 1, -x) - log_beta).exp()


def _i1e_slope(x: Tensor) -> Tensor:
    return where(x == 0, 0.5, i0e(x) - i1e(x) * (x.sign() + 1 / zeros_as_ones(x)))


_BETAINC = SpecialFunction("betainc", None, None, _beta_density)
_ERFCX = SpecialFunction("erfcx", lambda x: 2 * x * erfcx(x) - 2 / math.sqrt(math.pi))
_I0E = SpecialFunction("i0e", lambda x: i1e(x) - x.sign() * i0e(x))
_I1E = SpecialFunction("i1e", _i1e_slope)
_LOG_NDTR = SpecialFunction("log_ndtr", lambda x: (_log_normal_density(x) - log_ndtr(x)).exp())
_NDTRI = SpecialFunction("ndtri", lambda x: (-_log_normal_density(ndtri(x))).exp())


def betainc(a: Tensor | float, b: Tensor | float, x: Tensor | float) -> Tensor:
    """The regularized incomplete beta function: NaN for a negative a or b, or x outside [0, 1].

    The gradients for `a` and `b` are central differences in float64.
    """
    return _BETAINC.of(a, b, x)


def entr(input: Tensor) -> Tensor:
    """-x log(x); 0 at 0, and -inf below."""
    return where(input < 0, -math.inf, -xlogy(input, input))


def erfcx(input: Tensor) -> Tensor:
    """exp(x²) * erfc(x), without overflow."""
    return _ERFCX.of(input)


def i0e(input: Tensor) -> Tensor:
    """exp(-|x|) * i0(x), without overflow."""
    return _I0E.of(input)


def i1(input: Tensor) -> Tensor:
    """The modified Bessel function of the first kind and order 1."""
    return I1.of(input)


def i1e(input: Tensor) -> Tensor:
    """exp(-|x|) * i1(x), without overflow."""
    return _I1E.of(input)


def ndtr(input: Tensor) -> Tensor:
    """The standard normal distribution function."""
    return erfc(as_floats(input) * -math.sqrt(0.5)) / 2


def log_ndtr(input: Tensor) -> Tensor:
    """log(ndtr(x)), exact far out in both tails."""
    return _LOG_NDTR.of(input)


def ndtri(input: Tensor) -> Tensor:
    """The inverse of `ndtr`."""
    return _NDTRI.of(input)


def xlog1py(input: Tensor | float, other: Tensor | float) -> Tensor:
    """input * log1p(other), and 0 wherever `input` is 0 and `other` is not NaN."""
    return times_logarithm(input, other, log1p)


def zeta(input: Tensor | float, other: Tensor | float) -> Tensor:
    """Hurwitz's zeta function: the sum of (k + other) ** -input for k = 0, 1, 2, ..."""
    return ZETA.of(input, other)
