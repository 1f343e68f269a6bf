import math

import numpy as np
import pytest

import singe
from support.numerics import matrices, well_conditioned
from support.oracle import assert_close, check, integers, normal

kinds = pytest.mark.parametrize("kind", ["real", "complex"])
shapes = pytest.mark.parametrize("shape", [(4, 4), (2, 5, 3), (3, 5)], ids=str)


def compare(function, *arrays, order=2):
    tolerance = 1e-3 if arrays[0].dtype == np.complex64 else 1e-8
    check(function, *arrays, order=order, tolerance=tolerance)


@kinds
@pytest.mark.parametrize(
    ("left", "right"),
    [((3, 3), (3,)), ((2, 3, 3), (2, 3)), ((3, 3), (2, 3, 4)), ((2, 3, 3), (3, 1))],
)
def test_solve(kind, left, right):
    compare(
        lambda lib, a, b: lib.linalg.solve(a, b),
        well_conditioned(kind, *left),
        matrices(kind, *right),
    )


@kinds
@pytest.mark.parametrize(
    "options", [{"upper": True}, {"upper": False, "left": False, "unitriangular": True}]
)
def test_solve_triangular(kind, options):
    a, b = well_conditioned(kind, 2, 3, 3), matrices(kind, 3, 3)
    compare(lambda lib, a, b: lib.linalg.solve_triangular(a, b, **options), a, b)


@kinds
def test_inverses_and_determinants(kind):
    def results(lib, a):
        return (
            a.mT.inverse(),
            a.det(),
            a.slogdet(),
            a.logdet(),
            lib.linalg.solve(a, a[0], left=False),
        )

    compare(results, well_conditioned(kind, 2, 3, 3) / 6)


def test_singular_and_negative_determinants():
    a = np.array([[[1.0, 2], [2, 4]], [[0, 1], [1, 0]], [[0, 0], [0, 0]]])
    check(lambda lib, a: (a.det(), a.slogdet(), a.logdet(), lib.linalg.cond(a, 1)), a, order=0)
    x = singe.tensor(a, requires_grad=True)
    x.det().sum().backward()
    assert_close(x.grad, np.array([[[4.0, -2], [-2, 1]], [[0, -1], [-1, 0]], [[0, 0], [0, 0]]]))


@kinds
@pytest.mark.parametrize("upper", [False, True])
def test_cholesky(kind, upper):
    x = well_conditioned(kind, 2, 3, 3)
    positive = x @ x.conj().swapaxes(1, 2)
    compare(lambda lib, a: lib.linalg.cholesky(a + a.mH, upper=upper), positive, order=1)
    compare(
        lambda lib, a: lib.linalg.cholesky(a.triu() if upper else a.tril(), upper=upper),
        positive,
        order=0,
    )

    def solved(lib, x, b):
        root = lib.linalg.cholesky(x @ x.mH, upper=upper)
        return b.cholesky_solve(root, upper), root.cholesky_inverse(upper)

    compare(solved, x, matrices(kind, 3, 2))


@kinds
@shapes
def test_qr(kind, shape):
    def factors(lib, a):
        q, r = lib.linalg.qr(a)
        signs = r.diagonal(0, -2, -1).sgn().detach()  # libraries differ in these
        return q * signs.unsqueeze(-2), r * signs.conj().unsqueeze(-1)

    compare(factors, matrices(kind, *shape))


@kinds
@shapes
@pytest.mark.parametrize("full", [False, True])
def test_svd(kind, shape, full):
    def invariants(lib, a):
        u, s, vh = lib.linalg.svd(a, full)
        count = s.shape[-1]
        assert (u.shape[-1], vh.shape[-2]) == (a.shape[-2:] if full else (count, count))
        return s, u[..., :1] @ vh[..., :1, :], u[..., :count].abs(), lib.linalg.svdvals(a)

    compare(invariants, matrices(kind, *shape))


@kinds
@pytest.mark.parametrize("triangle", ["L", "U"])
def test_eigh(kind, triangle):
    def invariants(lib, a):
        values, vectors = lib.linalg.eigh(a, triangle)
        return values, vectors[..., :1] @ vectors[..., :1].mH

    x = matrices(kind, 2, 4, 4)
    x[:, range(4), range(4)] = x[:, range(4), range(4)].real
    compare(invariants, x)


def test_repeated_values_have_finite_gradients():
    def sums(lib, a):
        return lib.linalg.eigvalsh(a).sum(), lib.linalg.svd(a).S.sum()

    compare(sums, np.eye(3), order=1)


@kinds
@shapes
def test_least_squares(kind, shape):
    def results(lib, a, b):
        return lib.linalg.pinv(a), lib.linalg.lstsq(a, b).solution, lib.linalg.matrix_rank(a)

    compare(results, matrices(kind, *shape), matrices(kind, *shape[:-1], 2, seed=1), order=1)


def test_deficient_rank():
    def results(lib, left, right):
        a = left @ right
        ranks = lib.linalg.matrix_rank(a), lib.linalg.matrix_rank(a, atol=1e3)
        return (
            lib.linalg.pinv(a),
            ranks,
            lib.linalg.pinv((a @ a.mT).tril(), hermitian=True),
        )

    compare(results, matrices("real", 5, 2), matrices("real", 2, 4), order=1)


def test_residuals_are_numpys():
    a, b = matrices("real", 6, 2), matrices("real", 6, 3)
    ours = singe.linalg.lstsq(singe.tensor(a), singe.tensor(b))
    for actual, expected in zip(ours, np.linalg.lstsq(a, b), strict=True):
        np.testing.assert_allclose(actual.numpy(), expected)


@kinds
def test_powers(kind):
    def results(lib, a):
        return [a.matrix_power(n) for n in (-2, 1, 5)], a.matrix_exp(), (4 * a).matrix_exp()

    compare(results, well_conditioned(kind, 2, 3, 3) / 6, order=1)
    compare(lambda lib, a: a.matrix_power(0), matrices(kind, 2, 3, 3), order=0)


@kinds
def test_products(kind):
    def results(lib, a, b, v):
        chain = lib.linalg.multi_dot([v, a, b, b.mT, v])
        crossed = lib.linalg.cross(a, b.mT[:1]), lib.linalg.vecdot(a, v), lib.linalg.diagonal(b)
        return chain, lib.linalg.multi_dot([a, b, b.mT]), crossed, lib.linalg.vander(v, N=4)

    compare(results, matrices(kind, 3, 3), matrices(kind, 3, 5), matrices(kind, 3), order=1)


@kinds
@pytest.mark.parametrize("order", ["fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf])
def test_matrix_norms(kind, order):
    def norms(lib, a):
        across = lib.linalg.norm(a, order, (2, 0), True)
        return lib.linalg.matrix_norm(a, order), across, lib.linalg.cond(a.detach(), order)

    compare(norms, well_conditioned(kind, 2, 3, 3), order=1)


@pytest.mark.parametrize("order", [None, 1, 3, -math.inf])
def test_vector_norms(order):
    compare(
        lambda lib, a: (lib.linalg.norm(a, order, -1), lib.linalg.norm(a)),
        matrices("real", 2, 3, 4),
    )


@pytest.mark.parametrize("shape", [(0, 3, 3), (2, 0, 0)], ids=str)
def test_empty_stacks(shape):
    def results(lib, a):
        factors = lib.linalg.qr(a), lib.linalg.svd(a), lib.linalg.eigh(a), lib.linalg.cholesky(a)
        return a.inverse(), a.det(), a.slogdet(), a.matrix_exp(), factors

    check(results, normal(*shape), order=0)


def test_float32_stays_float32():
    def results(lib, a):
        return a.inverse(), a.det(), lib.linalg.svdvals(a), a.pinverse(), a.svd().S, a.matrix_exp()

    check(results, well_conditioned("real", 3, 3).astype(np.float32) / 6, tolerance=1e-4)


@pytest.mark.parametrize(("lower", "upper"), [(0, 0), (1, -1), (-1, 2), (-1, -1), (9, 1)])
def test_band_part(lower, upper):
    def reference(torch, x):
        x = x if lower < 0 else x.triu(-lower)
        return x * 1 if upper < 0 else x.tril(upper)

    for x in (normal(2, 4, 5), integers(1, 9, 5, 3)):
        check(lambda lib, x: lib.linalg.band_part(x, lower, upper), x, reference=reference)


@pytest.mark.parametrize("shape", [(2, 3, 5), (5, 3)], ids=str)
def test_diagonals(shape):
    def ours(lib, x, diagonal):
        return lib.linalg.set_diag(x, diagonal), lib.linalg.diag_part(x)

    def reference(torch, x, diagonal):
        return x.diagonal_scatter(diagonal, 0, -2, -1), x.diagonal(0, -2, -1)

    check(ours, normal(*shape), normal(*shape[:-2], 3), reference=reference)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda linalg, x: linalg.inv(x), "singular"),
        (lambda linalg, x: linalg.solve(x.expand(2, 3, 3), x[0]), "singular"),
        (lambda linalg, x: linalg.cholesky(-x), "not positive definite"),
        (lambda linalg, x: linalg.svd(x * math.nan), "NaN"),
        (lambda linalg, x: linalg.eigh(x * math.inf), "infinity"),
    ],
)
def test_matrices_without_an_answer(device, call, message):
    with pytest.raises(singe.linalg.LinAlgError, match=message):
        call(singe.linalg, singe.ones(3, 3, device=device))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda linalg, x: linalg.det(x), r"\(2, 3\).*square"),
        (lambda linalg, x: linalg.svd(x[0]), "a matrix"),
        (lambda linalg, x: linalg.qr(x.half()), r"cast with \.float"),
        (lambda linalg, x: linalg.qr(x, "raw"), "'reduced'"),
        (lambda linalg, x: linalg.solve(x @ x.T, x.T), "number of equations"),
        (lambda linalg, x: linalg.solve(x @ x.T, x.double()), "one dtype"),
        (lambda linalg, x: linalg.matrix_norm(x, 3), "'nuc'"),
        (lambda linalg, x: linalg.set_diag(x, x[0]), r"shape \(2,\)"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(singe.linalg, singe.ones(2, 3))


@kinds
@pytest.mark.parametrize("triangle", ["tril", "triu", "clone"])
def test_functions_that_read_one_triangle_have_pytorchs_gradients(kind, triangle):
    def results(lib, a):
        return (
            lib.linalg.pinv(a, hermitian=True),
            lib.linalg.matrix_rank(a, hermitian=True, rtol=0.8),
            lib.linalg.eigvalsh(a, "U"),
            lib.linalg.cholesky(a),
            lib.linalg.cholesky(a, upper=True),
        )

    a = matrices(kind, 2, 3, 3)
    a = a + 8 * np.eye(3, dtype=a.dtype)  # each triangle is positive definite, and they differ
    compare(results, getattr(np, triangle, np.copy)(a), order=2)


@kinds
@pytest.mark.parametrize("upper", [False, True])
def test_the_gradient_of_a_cholesky_factor_fills_both_triangles(kind, upper):
    def results(lib, factor, b):
        return lib.cholesky_solve(b, factor, upper), lib.cholesky_inverse(factor, upper)

    a = matrices(kind, 3, 3, 3)
    lower = np.tril(a, -1) + 3 * np.eye(3, dtype=a.dtype)
    compare(results, lower.swapaxes(1, 2) if upper else lower, matrices(kind, 3, 3), order=1)
