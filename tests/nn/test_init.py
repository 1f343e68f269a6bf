"""Initializers, and the defaults of layers, against PyTorch's distributions."""

import numpy as np
import pytest
import scipy.stats
import torch

import singe
from singe.nn import init
from support.oracle import assert_close, check


def assert_same_distribution(ours, theirs):
    samples = (each.detach().numpy().ravel() for each in (ours, theirs))
    assert scipy.stats.ks_2samp(*samples, method="asymp").pvalue > 1e-4


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uniform_", (-2, 1)), ("normal_", (1, 3)), ("trunc_normal_", (0.5, 2, -1, 4)),
        ("trunc_normal_", (0, 1, 1, 2)), ("xavier_uniform_", (2,)), ("xavier_normal_", ()),
        ("kaiming_uniform_", (5**0.5,)), ("kaiming_normal_", (0, "fan_out", "tanh")),
        ("orthogonal_", (2,)),
    ],
)  # fmt: skip
def test_distribution(name, options, device):
    torch.manual_seed(0)
    weight = singe.nn.Parameter(singe.empty(200, 30, 3, device=device))
    assert getattr(init, name)(weight, *options) is weight
    assert_same_distribution(
        weight, getattr(torch.nn.init, name)(torch.empty(200, 30, 3), *options)
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda nn: nn.ConvTranspose2d(40, 90, 3, groups=2),
        lambda nn: nn.Bilinear(20, 5, 90),
        lambda nn: nn.LSTM(20, 60, proj_size=9),
        lambda nn: nn.MultiheadAttention(120, 2, add_bias_kv=True, kdim=30),
        lambda nn: nn.Transformer(40, 2, 1, 1, 90, batch_first=True),
    ],
)
def test_a_new_layer_starts_like_its_twin(build):
    torch.manual_seed(0)
    for pair in zip(build(singe.nn).parameters(), build(torch.nn).parameters(), strict=True):
        assert_same_distribution(*pair)


def test_fixed_patterns():
    def patterns(lib, matrix, filters):
        return lib.nn.init.eye_(matrix), lib.nn.init.dirac_(filters, 2)

    check(patterns, np.ones((3, 4), np.float32), np.ones((6, 2, 3, 4), np.float32), order=0)


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_orthogonal(shape):
    matrix = init.orthogonal_(singe.empty(shape)).numpy()
    assert_close(np.linalg.svd(matrix, compute_uv=False), np.ones(3, np.float32))


def test_sparse_columns():
    assert (init.sparse_(singe.empty(10, 4), 0.25) == 0).sum(0).tolist() == [3] * 4


def test_a_far_tail_of_the_normal():
    assert init.trunc_normal_(singe.empty(2000), a=10, b=20).mean().item() == pytest.approx(
        10.1, abs=0.02
    )
