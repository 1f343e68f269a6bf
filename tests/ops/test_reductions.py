import itertools

import numpy as np
import pytest

import singe
from support.cases import each, typed
from support.oracle import assert_close, check, integers, normal

FOR_ALL = [
    "sum", "prod", "amax", "amin", "max", "min", "argmax", "argmin", "any", "all", "count_nonzero",
    "nansum",
]  # fmt: skip
FOR_FLOATS = [
    "mean", "var", "std", "logsumexp", "norm", "nanmean", "softmax", "log_softmax", "logcumsumexp",
]  # fmt: skip
SCANS = ["cumsum", "cumprod", "cummax", "cummin"]
WITH_NAN = np.float32([[1, np.nan, 3, np.nan], [2, 2, -1, -1], [-np.inf] * 4, [0, np.inf, 0, 5]])


@pytest.mark.parametrize("name", FOR_ALL + FOR_FLOATS + SCANS)
def test_along_an_axis(name):
    def along(*dims):
        return lambda t, x: [getattr(t, name)(x, dim=dim) for dim in dims]

    check(along(0, 1, -1), normal(2, 3, 5), order=2)
    check(lambda t, x: getattr(x.T[::2], name)(dim=0), normal(3, 6, dtype=np.float64))
    check(along(1), normal(3, 4, dtype=singe.bfloat16))
    check(along(0, 1), WITH_NAN, order=0)
    check(along(0, -1), normal(), order=0)
    check(along(1), normal(0, 3))
    check(along(1), typed(normal(4, 6), np.int8).astype(np.float32))  # ties and zeros
    if name not in FOR_FLOATS:
        check(along(0, 1), integers(-3, 4, 4, 5, dtype=np.int32))
        check(along(1), integers(0, 200, 3, 4, dtype=np.uint8))
    if name not in FOR_FLOATS and not name.startswith("arg"):
        check(along(0, 1), normal(3, 4) > 0)


@each(
    lambda t, x: [f(x) for f in (t.sum, t.mean, t.prod, t.max, t.min, t.var, t.std, t.norm)],
    lambda t, x: (x.argmax(), x.argmin(keepdim=True), x.any(), x.all(), x.count_nonzero()),
    lambda t, x: (x.sum((0, -1)), x.mean([1, 2], True), x.amax((0, 1)), x.logsumexp((0, 2), True)),
    lambda t, x: (x.sum(axis=1, keepdims=True), x.max(axis=0), x.argmax(axis=-1), x.mean(axis=0)),
    lambda t, x: (x.max(1, keepdim=True).values, x.min(-1).indices, x.argmin(0, True)),
    lambda t, x: (x.var(False), x.var(1, unbiased=False), x.std(0, correction=0, keepdim=True)),
    lambda t, x: (t.var_mean(x, 1), t.std_mean(x, (0, 2), keepdim=True), t.var_mean(x, False)),
    lambda t, x: (
        x.sum(dtype=t.float64),
        x.softmax(1, dtype=t.float64),
        x.cumsum(0, dtype=t.double),
    ),
    lambda t, x: (x.detach().aminmax(), x.detach().aminmax(dim=1, keepdim=True).max),
    lambda t, x: [x.norm(p, -1) for p in (0, 0.5, 1, 2, 3, -2, t.inf, -t.inf)],
    lambda t, x: (x.norm(dim=(1, 2), keepdim=True), x.dist(x.flip(0), 3), x[0].norm("nuc")),
    lambda t, x: ((x * 0).norm(), (x * 0).norm(3, 1), (x * 0).std(1)),
    lambda t, x: (x[:0].sum(0), x[:0].prod(0), x[:0].any(0), x[:0].all(), x[:0].norm()),
    lambda t, x: (x[:0].mean(0), x[:0].logsumexp(0), x[:0].cumsum(0), x[:0].softmax(0)),
    lambda t, x: (x[0].trace(), x[0].cov(), x[0, 0].cov(correction=0), x[0].corrcoef()),
    lambda t, x: (x.diff(), x.diff(2, 1), x.diff(dim=0, prepend=x[:1], append=x), (x > 0).diff()),
    lambda t, x: [t.cdist(x, x[0] + 1, p) for p in (0, 1, 2, 3, t.inf)],
    lambda t, x: (t.cdist(x, x), t.cdist(x, x[0] + 1, compute_mode="use_mm_for_euclid_dist")),
    lambda t, x: (x.any(()), x.all(()), x.sum(()), x[:1].squeeze(()), x.diff(0, prepend=x)),
    lambda t, x: (t.trapezoid(x[:, :, :3], x[0, :, :3], dim=1), t.trapezoid(x, x[0])),
    lambda t, x: (x.sum_to_size(3, 1), x.renorm(2, 1, 2.5)),
    lambda t, x: (t.trapezoid(x, dx=2, dim=1), t.trapz(x, x[0, 0]), t.trapezoid(x, x.flip(0))),
)
def test_options(function):
    check(function, normal(2, 3, 4))


@pytest.mark.parametrize("zeros", range(4))
def test_products_have_gradients_at_zeros(zeros):
    x = normal(2, 5)
    x[0, 1 : 1 + zeros] = 0
    check(lambda t, x: (x.prod(), x.prod(1), x.cumprod(1)), x, order=2 if zeros < 2 else 1)


@pytest.mark.parametrize("dtype", [singe.float16, singe.bfloat16], ids=str)
def test_16_bits_accumulate_wide(dtype, device):
    ones = singe.ones(4096, 2, dtype=dtype, device=device)
    assert ones.sum(0).tolist() == ones.cumsum(0)[-1].tolist() == [4096, 4096]
    assert (ones * 64).mean(0).tolist() == [64, 64]
    assert (ones * 512).norm(dim=0).tolist() == [32768, 32768]
    assert singe.tensor([-512, 512], dtype, device).std(correction=0).item() == 512


def test_products_under_autocast_are_float32(device):
    with singe.autocast(device, singe.bfloat16):
        assert singe.ones(3, dtype=singe.bfloat16, device=device).prod().dtype == singe.float32


@pytest.mark.parametrize("length", [16, 17, 32, 273])
def test_scans_across_blocks(length):
    x = normal(2, length, 3)
    check(lambda t, x: (x.cumsum(1), x.cummax(1), (x > 1).cummax(1), (x * 9).long().cummin(1)), x)
    x[0, 5], x[1, -2] = np.nan, np.inf
    check(lambda t, x: (x.cumsum(1), x.cummin(1)), x, order=0)


SHAPES = [(1,), (5, 3), (2, 1, 7), (33, 65), (3, 31, 5), (70_001,), (3, 4_099), (4_099, 3)]


@pytest.mark.parametrize("shape", SHAPES, ids=str)
@pytest.mark.parametrize(
    "dtype", [singe.int32, singe.int64, singe.bfloat16, singe.float32], ids=str
)
def test_every_reduction_matches_numpy_on_every_axis(shape, dtype, device):
    data = typed(normal(*shape), dtype)
    is_float = data.dtype.kind != "i"
    exact = data.astype(np.float64 if is_float else np.int64)
    signs = np.where(exact < 0, -1, 1)  # a long product of other numbers overflows or vanishes
    x, s = singe.tensor(data, device=device), singe.tensor(signs, dtype, device)
    pairs = itertools.combinations(range(len(shape)), 2)
    for axis in [*range(len(shape)), *pairs, None]:
        total = dtype if is_float else np.int64
        cases = {
            "sum": (x.sum(axis), exact.sum(axis), total),
            "prod": (s.prod(axis), signs.prod(axis), total),
            "amax": (x.amax(axis), exact.max(axis), dtype),
            "amin": (x.amin(axis), exact.min(axis), dtype),
            "any": ((x > 2).any(axis), (exact > 2).any(axis), bool),
            "all": ((x < 2).all(axis), (exact < 2).all(axis), bool),
        }
        if not isinstance(axis, tuple):
            cases["argmax"] = (x.argmax(axis), exact.argmax(axis), np.int64)
            cases["argmin"] = (x.argmin(axis), exact.argmin(axis), np.int64)
        if isinstance(axis, int):
            cases["cumsum"] = (x.cumsum(axis), exact.cumsum(axis), total)
        if is_float:
            cases["mean"] = (x.mean(axis), exact.mean(axis), dtype)
            cases["var"] = (x.var(axis, correction=0), exact.var(axis), dtype)
            cases["logsumexp"] = (x.logsumexp(axis), np.log(np.exp(exact).sum(axis)), dtype)
        for name, (actual, expected, result) in cases.items():
            assert_close(actual, np.asarray(expected).astype(result), what=f"{name} over {axis}")
