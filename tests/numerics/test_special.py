import numpy as np
import pytest
import scipy.special

import singe
from support.oracle import assert_close, check, normal

ANYWHERE = [
    "digamma", "erfc", "erfcx", "gammaln", "i0", "i0e", "i1", "i1e", "log_ndtr", "ndtr", "sinc",
]  # fmt: skip
IN_UNIT_INTERVAL = ["entr", "erfinv", "logit", "ndtri"]
EDGES = np.array([0, -0.0, 1, -1, -2, 0.5, 1e-8, 30, np.nan])


def fractions(*shape, seed=0):
    return scipy.special.expit(normal(*shape, dtype=np.float64, seed=seed))


@pytest.mark.parametrize("name", ANYWHERE + IN_UNIT_INTERVAL)
def test_functions_of_one(name):
    def function(lib, x):
        return getattr(lib.special, name)(x)

    x = fractions(20) if name in IN_UNIT_INTERVAL else 3 * normal(20, dtype=np.float64)
    check(function, x, order=2, tolerance=1e-7)
    check(function, x.astype(np.float32), order=0)
    check(function, EDGES, order=0)
    check(function, np.arange(4))


@pytest.mark.parametrize("n", [0, 1, 2])
def test_gamma_relatives(n):
    def results(lib, x):
        return lib.polygamma(n, x), lib.special.multigammaln(x + 2, n + 1), x.logit(0.3)

    check(results, fractions(3, 4), tolerance=1e-7)


@pytest.mark.parametrize("name", ["gammainc", "gammaincc", "zeta"])
def test_functions_of_two(name):
    first = 1 + 4 * fractions(3, 1)

    def function(lib, x):
        return getattr(lib.special, name)(lib.tensor(first, device=x.device), x)

    check(function, 5 * fractions(4), tolerance=1e-7)


@pytest.mark.parametrize("name", ["xlogy", "xlog1py"])
def test_zero_times_any_logarithm(name):
    def function(lib, x, y):
        return getattr(lib.special, name)(x, y)

    check(function, normal(3, 1, dtype=np.float64), fractions(4), order=2)
    check(function, np.array([[0.0], [2]]), np.array([0, -1, -2, np.inf, np.nan, 3]), order=0)
    check(lambda lib, x: (function(lib, x, 2), function(lib, 2, x)), fractions(4))


def test_betainc_is_scipys(device):
    a, b = 30 * fractions(3, 1, 1), np.array([[0.01], [1], [500], [-1]])
    x = np.array([0, 0.2, 0.7, 1, 1.5])
    ours = singe.special.betainc(*(singe.tensor(each, device=device) for each in (a, b, x)))
    assert_close(ours, scipy.special.betainc(a, b, x))
    half = singe.special.betainc(2, 2.0, singe.tensor(0.5, device=device))
    assert_close(half, np.array(0.5, np.float32))


def test_betainc_gradients_match_closed_forms():
    def ours(lib, a, x):
        return lib.special.betainc(a, 1, x), lib.special.betainc(1, a, x)

    def closed(torch, a, x):
        return x**a, 1 - (1 - x) ** a

    check(ours, 5 * fractions(3, 1), fractions(4), reference=closed, tolerance=1e-7)


def test_bad_input():
    with pytest.raises(ValueError, match="don't broadcast"):
        singe.special.betainc(singe.ones(2), singe.ones(3), 0.5)
    with pytest.raises(TypeError, match="real numbers"):
        singe.special.i0(singe.ones(2).cfloat())
    with pytest.raises(ValueError, match="negative"):
        singe.polygamma(-1, singe.ones(2))
