import numpy as np
import pytest

import singe
from support.cases import each, typed
from support.oracle import check, normal


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((3,), (3,)), ((2, 3), (3,)), ((3,), (3, 4)), ((2, 3), (3, 4)), ((5, 2, 3), (3, 4)),
        ((2, 3), (5, 3, 4)), ((3,), (5, 3, 4)), ((5, 2, 3), (3,)), ((2, 1, 2, 3), (5, 3, 4)),
        ((2, 0), (0, 4)), ((0, 2, 3), (3, 4)),
    ],
    ids=str,
)  # fmt: skip
def test_matmul(left, right):
    check(lambda t, a, b: a @ b, normal(*left), normal(*right, seed=1), order=2)


@each(
    lambda t, a, b: (a.bmm(b), a[0].mm(b[0]), a[0].mv(b[0, :, 0]), a[0, 0].dot(a[1, 1])),
    lambda t, a, b: (t.outer(a[0, 0], b[0, 0]), t.inner(a, b.mT), a[0, 0].vdot(a[0, 1])),
    lambda t, a, b: (t.addmm(b[0, 0], a[0], b[0]), t.addmm(b[0, 0], a[0], b[0], beta=2, alpha=3)),
    lambda t, a, b: (b[0, 0].baddbmm(a, b, beta=0), b[0, :3].addbmm(a, b, alpha=2)),
    lambda t, a, b: (a[0, :, 0].addmv(a[0], a[1, 0]), t.addr(b[0], a[0, 0], b[1, 0])),
    lambda t, a, b: [t.tensordot(a, b[0], dims) for dims in (0, 1)],
    lambda t, a, b: (t.tensordot(a, b, ([-1, 0], [1, 0])), t.tensordot(a, a[0])),
    lambda t, a, b: (t.kron(a[0], b), t.cross(a, a.flip(0), dim=1)),
)
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_named_products(function, dtype):
    check(function, typed(normal(2, 3, 4), dtype), typed(normal(2, 4, 5), dtype))


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(2, 3), (3, 4)]),
        ("bhqd, bhkd -> bhqk", [(2, 3, 4, 5), (2, 3, 6, 5)]),
        ("ji", [(2, 3)]),
        ("ij->ij", [(2, 3)]),
        ("ii", [(3, 3)]),
        ("iji->ij", [(3, 2, 3)]),
        ("iii,j", [(2, 2, 2), (3,)]),
        ("i,i", [(3,), (3,)]),
        (",i->", [(), (3,)]),
        ("aB,Bc", [(2, 3), (3, 4)]),
        ("...ij,...jk", [(5, 1, 2, 3), (4, 3, 2)]),
        ("i...,i...->...", [(2, 3), (2, 4, 3)]),
        ("...i->i", [(2, 3, 4)]),
        ("ij,ij->i", [(2, 1), (2, 3)]),
        ("ij,jk->k", [(1, 3), (3, 1)]),
        ("bn,anm,bm->ba", [(2, 5), (3, 5, 4), (2, 4)]),
        ("ij,jk->ik", [(2, 0), (0, 3)]),
    ],
    ids=str,
)
def test_einsum(equation, shapes):
    arrays = [normal(*shape, seed=seed) for seed, shape in enumerate(shapes)]
    check(lambda t, *xs: t.einsum(equation, *xs), *arrays)
    check(lambda t, *xs: t.einsum(equation, xs), *(typed(array, np.int64) for array in arrays))


def test_products_follow_autocast(device):
    x = singe.ones(2, 2, device=device)
    with singe.autocast(device, singe.bfloat16):
        results = [x.mm(x), x.addmm(x, x), singe.einsum("ij,jk", x, x), singe.tensordot(x, x)]
    assert {result.dtype for result in results} == {singe.bfloat16}


ADDED = {
    "addmm": [(2, 2), (2, 3), (3, 2)],
    "addmv": [(2,), (2, 3), (3,)],
    "baddbmm": [(2, 2), (4, 2, 3), (4, 3, 2)],
    "addbmm": [(2, 2), (4, 2, 3), (4, 3, 2)],
}


@pytest.mark.parametrize("name", ADDED)
@pytest.mark.parametrize(
    ("dtype", "beta", "alpha"),
    [
        (np.int64, 1.5, -2.5),
        (np.int8, 0.5, 3.0),
        (np.int32, np.float64(2), 1),
        (np.float32, 1, 2 + 0j),
    ],
)
def test_factors_never_promote_a_product(name, dtype, beta, alpha):
    arrays = [(4 * normal(*shape)).astype(dtype) for shape in ADDED[name]]
    check(lambda t, *xs: getattr(t, name)(*xs, beta=beta, alpha=alpha), *arrays, order=0)


def test_the_factors_of_addr():
    mask, x = np.array([True, False]), normal(2)
    check(lambda t, mask: t.addr(mask, mask, mask, alpha=2), mask)
    check(lambda t, x: t.addr(x.double(), x, x, beta=0), x, order=0)
    whole, real = singe.arange(2), singe.ones(2)
    with pytest.raises(RuntimeError, match=r"can't scale int64 by 0\.5"):
        singe.addr(whole, whole, whole, alpha=0.5)
    with pytest.raises(RuntimeError, match="can't scale float32 by 1j"):
        singe.addr(real, real, real, beta=1j)
