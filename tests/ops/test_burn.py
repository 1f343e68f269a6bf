"""The methods that follow Burn, against what PyTorch would write for them."""

import numpy as np
import pytest

import singe
from support.cases import typed
from support.oracle import check, normal


def pasted(x, value):
    x = x.clone()
    x[1:, :2] = value
    return x


@pytest.mark.parametrize(
    ("burn", "pytorch"),
    [
        (lambda x, y: x.min_pair(y), lambda x, y: x.minimum(y)),
        (lambda x, y: x.max_pair(y), lambda x, y: x.maximum(y)),
        (lambda x, y: x.equal_elem(1), lambda x, y: x == 1),
        (lambda x, y: x.not_equal_elem(1), lambda x, y: x != 1),
        (lambda x, y: x.not_equal(y), lambda x, y: x != y),
        (lambda x, y: x.mask_where(x > 0, y), lambda x, y: y.where(x > 0, x)),
        (lambda x, y: x.mask_fill(y > 0, 1), lambda x, y: x.masked_fill(y > 0, 1)),
        (lambda x, y: x.swap_dims(0, -1), lambda x, y: x.T),
        (lambda x, y: x.repeat_dim(-1, 3), lambda x, y: x.repeat(1, 3)),
        (
            lambda x, y: (x.slice_assign((slice(1, 3), slice(2)), y[:2, :2]), x),
            lambda x, y: (pasted(x, y[:2, :2]), x),
        ),
        (lambda x, y: x.sum_dim(0), lambda x, y: x.sum(0, True)),
        (lambda x, y: x.prod_dim(-1), lambda x, y: x.prod(1, True)),
        (lambda x, y: x.max_dim(1), lambda x, y: x.max(1, True).values),
        (lambda x, y: x.min_dim(0), lambda x, y: x.min(0, True).values),
        (lambda x, y: x.any_dim(1), lambda x, y: x.any(1, True)),
        (lambda x, y: x.all_dim(0), lambda x, y: x.all(0, True)),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_like_pytorch(burn, pytorch, dtype):
    x, y = (typed(normal(3, 4, seed=seed), dtype) for seed in range(2))
    check(lambda t, *xs: burn(*xs), x, y, reference=lambda t, *xs: pytorch(*xs))


def test_the_mean_of_integers_rounds_toward_zero(device):
    x = singe.tensor([[1, 2], [-1, -2], [127, 127]], singe.int8, device)
    assert (x.mean_dim(1).dtype, x.mean_dim(1).tolist()) == (singe.int8, [[1], [-1], [127]])
    assert x.float().mean_dim(-1).tolist() == [[1.5], [-1.5], [127]]
    assert singe.tensor([2**60 + 1] * 2, device=device).mean_dim(0).item() == 2**60 + 1


def test_scatter_or_keeps_any_true(device):
    x, index, value = (
        singe.tensor(data, device=device)
        for data in ([True, False, False], [0, 1, 1, 2], [False, True, False, False])
    )
    assert x.scatter_or(0, index, value).tolist() == [True, True, False]
