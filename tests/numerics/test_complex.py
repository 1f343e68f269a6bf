import numpy as np
import pytest

import singe
from support.numerics import complex_normal
from support.oracle import assert_close, check, normal

UNARY = {
    "real": lambda lib, z: z.real,
    "imag": lambda lib, z: z.mT.imag,
    "conj": lambda lib, z: z.conj(),
    "adjoint": lambda lib, z: (z.mH, z.H),
    "view_as_real": lambda lib, z: lib.view_as_real(z[:, ::2]),
    "abs": lambda lib, z: z.abs(),
    "angle": lambda lib, z: z.angle(),
    "sgn": lambda lib, z: z.sgn(),
    "exp": lambda lib, z: z.exp(),
    "log": lambda lib, z: z.log(),
    "sqrt": lambda lib, z: z.sqrt(),
    "sin": lambda lib, z: z.sin(),
    "cos": lambda lib, z: z.cos(),
    "powers": lambda lib, z: (z**2, z**3, z**0.5, z**1j, 2**z),
    "reciprocal": lambda lib, z: z.reciprocal(),
    "python numbers": lambda lib, z: (1 - 2j) * z / 3 + 1j,
    "reductions": lambda lib, z: (z.sum(0), z.mean(), z.prod(1), z.var(0), z.norm(), z.cumsum(1)),
    "running product": lambda lib, z: z.cumprod(1),
    "structure": lambda lib, z: lib.cat([z.flip(0), z.tril()])[[0, 0, 4]],
}


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one(name):
    check(UNARY[name], complex_normal(3, 4), order=2, tolerance=1e-4)


@pytest.mark.parametrize(
    "other", [complex_normal(4, seed=1), normal(3, 1)], ids=["complex", "real"]
)
def test_arithmetic(other):
    def results(lib, a, b):
        return a * b, a / b, b / a, a - b, lib.where(a.real > 0, a, a * b), a == b

    check(results, complex_normal(3, 4), other, order=2, tolerance=1e-4)


def test_products():
    def results(lib, a, b):
        return a @ b, a @ b[:, 0], lib.einsum("bij,jk->bk", a, b), lib.vdot(a[0, 0], b[:, 1])

    check(results, complex_normal(2, 3, 4), complex_normal(4, 5), order=2)


def test_from_parts():
    check(lambda lib, a, b: (lib.complex(a, b), lib.polar(a.abs(), b)), normal(3, 1), normal(4))
    check(lambda lib, x: lib.view_as_complex(x), normal(3, 2))
    check(lambda lib, x: (x.angle(), x.conj(), x.real, x.sgn(), 1j * x), normal(5))


@pytest.mark.parametrize("shape", [(), (0, 3)])
def test_scalars_and_empty_tensors(shape):
    check(lambda lib, z: (z.abs(), z.imag, z.exp(), z.conj()), complex_normal(*shape))


def test_zero_has_finite_gradients():
    check(lambda lib, z: (z.abs(), z.angle(), z.abs() ** 2), np.array([0, 1j], np.complex64))


def test_zero_has_no_negative_or_imaginary_power():
    exponents = np.array([-1, 1j, 1, 2 + 1j], np.complex64)
    check(lambda lib, z: ((z * 0) ** z).isfinite(), exponents, order=0)


def test_extreme_values():
    z = np.array(
        [3e30 + 4e30j, 3e-30 + 4e-30j, complex(-4, 0.0), complex(-4, -0.0), 0], "complex64"
    )
    np.testing.assert_allclose(singe.tensor(z).abs().numpy(), np.abs(z), rtol=1e-6)
    np.testing.assert_allclose(singe.tensor(z).sqrt().numpy(), np.sqrt(z), rtol=1e-6)
    odd = np.array([complex(1, np.inf), complex(np.nan, 0), 1], np.complex64)
    check(lambda lib, z: (z.isinf(), z.isnan(), z.isfinite(), z.isreal()), odd, order=0)


def test_writes_to_parts_reach_the_whole():
    def written(lib, z, x):
        z = z.clone()
        z.real.mul_(2)
        z.imag = x
        lib.view_as_real(z)[0, :, 1] = 5
        z.conj()[1] = z[2] * 1
        pairs = lib.stack([x, x], -1)
        lib.view_as_complex(pairs)[0] += 1j
        return z, pairs

    check(written, complex_normal(3, 4), normal(3, 4))


def test_random_numbers_have_unit_variance_and_both_parts(device):
    z = singe.randn(20_000, dtype=singe.complex64, device=device)
    assert_close(singe.view_as_real(z).var(0), np.full(2, 0.5, np.float32), 0.03)
    parts = singe.view_as_real(singe.rand(20_000, dtype=singe.complex64, device=device))
    assert_close(parts.mean(0), np.full(2, 0.5, np.float32), 0.03)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: x.imag, "only complex"),
        (lambda x: singe.view_as_real(x), "complex64"),
        (lambda x: singe.view_as_complex(x), "size 2"),
        (lambda x: singe.complex(x, x.double()), "float32"),
        (lambda x: x.cfloat().tanh(), "not defined for complex64"),
        (lambda x: x.cfloat() < 0, "not defined for complex64"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(singe.ones(3))
