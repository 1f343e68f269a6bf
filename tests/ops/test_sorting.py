import numpy as np
import pytest

import singe
from support.cases import DTYPES, each, typed
from support.oracle import assert_close, check, integers, normal

AWKWARD = np.float32([[2, np.nan, -np.inf, 2, np.inf, np.nan, -np.inf, 0, 2, 1], [np.nan] * 10])


@each(
    lambda t, x: (x.sort(), x.sort(0, True), t.sort(x.mT, dim=-2), x.argsort(1), x.msort()),
    lambda t, x: (x.topk(3), x.topk(2, 0, largest=False), x.topk(11), x.topk(0), x.mT.topk(1)),
    lambda t, x: (
        x.kthvalue(4),
        x.kthvalue(1, 0, True),
        x.median(),
        x.median(-1),
        x.median(1, True),
    ),
    lambda t, x: (x.quantile(0.3), x.quantile(0.5, 1, True), x.quantile(1.0, keepdim=True)),
    lambda t, x: x.quantile(t.tensor([0, 0.26, 0.9], device=x.device), -1),
    lambda t, x: [x.quantile(0.3, 2, interpolation=way) for way in ("lower", "higher", "nearest")],
    lambda t, x: x.quantile(0.3, 2, interpolation="midpoint"),
    lambda t, x: (x[0, 0, 0].sort(), x[0, 0, 0].topk(1), x[0, 0, 0].median(0), x[0, 0, 0].mode()),
    lambda t, x: (x[:0].sort(), x[:0].sort(0), x[:0].topk(2), x[:0].median(1)),
)
def test_distinct_values(function):
    check(function, normal(2, 3, 12))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_ties_keep_their_order(dtype):
    x = typed(normal(3, 40).round(), dtype)
    check(lambda t, x: [x.sort(stable=True, descending=down) for down in (False, True)], x)


@pytest.mark.parametrize("largest", [True, False])
@pytest.mark.parametrize("data", [AWKWARD, np.int64([[-(2**63), 2**63 - 1] * 5])], ids=["f", "i"])
def test_topk_is_the_start_of_the_sort(data, largest, device):
    x = singe.tensor(data, device=device)
    for k in (1, 8, 9):
        assert_close(x.topk(k, largest=largest).indices, x.argsort(descending=largest)[:, :k])


@each(
    lambda t, x: [x.sort(stable=True, descending=down) for down in (False, True)],
    lambda t, x: (x.topk(4).values, x.topk(8, largest=False).values, x.kthvalue(9).values),
    lambda t, x: (x.median(), x.nanmedian(), x.median(1).values, x.nanmedian(1).values),
    lambda t, x: (x.quantile(0.5, 1), x.nanquantile(0.5, 1), x.nanquantile(0.4)),
    lambda t, x: (x.nonzero(), x[0].unique(), t.isin(x, x[0, :4])),
    lambda t, x: [t.searchsorted(x[0, -3:].sort().values, x, right=r) for r in (False, True)],
)
def test_nan_and_infinity(function):
    check(function, AWKWARD, order=0)


@each(
    lambda t, x: (x.mode().values, x.mode(0, True).values, x.gather(1, x.mode(1, True).indices)),
    lambda t, x: (x.median(), x.median(1).values),
    lambda t, x: (x.nonzero(), x.nonzero(as_tuple=True), t.where(x > 1), x.argwhere()),
    lambda t, x: (x[0, 0].nonzero(), (x[0, 0] * 0).nonzero(), x[:0].nonzero()),
    lambda t, x: (x.unique(), t.unique(x, return_inverse=True, return_counts=True)),
    lambda t, x: [x.unique(dim=d, return_inverse=True, return_counts=True) for d in (0, 1)],
    lambda t, x: (x[:0].unique(return_counts=True), x[0, 0].unique(return_inverse=True)),
    lambda t, x: x.unique_consecutive(return_inverse=True, return_counts=True),
    lambda t, x: x.unique_consecutive(dim=0, return_inverse=True, return_counts=True),
    lambda t, x: [t.searchsorted(x.sort(1).values, x, side=side) for side in ("left", "right")],
    lambda t, x: t.searchsorted(
        x[:, 0].contiguous(), 1.5, sorter=x[:, 0].argsort(), out_int32=True
    ),
    lambda t, x: (t.bucketize(x, x.unique()[:2], right=True), t.bucketize(x, x[0, :0])),
    lambda t, x: (t.isin(x, 1), t.isin(2, x), t.isin(x, x[0, :1], invert=True)),
    lambda t, x: (x[:, 0].bincount(), x[0].bincount(x[1] / 2, 6), x[0, :0].bincount(minlength=2)),
    lambda t, x: (x.float().histc(4), (x * 0.7).histc(3, 0.5, 1.5), (x * 0.0).histc(3)),
    lambda t, x: (t.repeat_interleave(x[:, 0]), t.unravel_index(x * 5, (2, 3, 2))),
)
def test_searching_and_counting(function):
    check(function, integers(0, 3, 20, 3))


def test_ties_share_the_gradient_of_a_median():
    check(lambda t, x: x.median(), np.float32([1, 2, 2, 2, 5]))


def test_a_histogram_of_bytes(device):
    pixels = singe.tensor([1, 200, 255], singe.uint8, device)
    assert pixels.histc(2, 0, 255).tolist() == [1, 2]
