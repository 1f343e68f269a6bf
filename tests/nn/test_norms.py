"""Norms of activations, and weight norm."""

import copy
import pickle

import pytest

import singe
from singe import nn
from support.oracle import assert_close, check_module, needs_pinned_torch, normal


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    "options", [{}, {"affine": False}, {"momentum": None}, {"track_running_stats": False}]
)
def test_batch_norm(options, train):
    check_module(
        lambda nn: nn.BatchNorm2d(3, **options),
        normal(4, 3, 5, 2),
        train=train,
        order=2,
        tolerance=2e-4,
    )


def test_batch_norm_far_from_zero():
    check_module(lambda nn: nn.BatchNorm1d(3), normal(64, 3) + 1000, tolerance=1e-3)


@pytest.mark.parametrize("options", [{}, {"bias": False}, {"elementwise_affine": False}])
@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5)])
def test_layer_norm(shape, options):
    check_module(
        lambda nn: nn.LayerNorm(shape, **options), normal(2, 3, 5), order=2, tolerance=2e-4
    )


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((3, 6), {}), ((2, 6, 5), {"affine": False}), ((2, 6, 3, 4), {}),
        pytest.param((2, 6, 2, 3, 2), {"bias": False}, marks=needs_pinned_torch),
    ],
)  # fmt: skip
def test_group_norm(shape, options):
    check_module(lambda nn: nn.GroupNorm(2, 6, **options), normal(*shape), order=2, tolerance=2e-4)


def test_group_norm_far_from_zero():
    check_module(lambda nn: nn.GroupNorm(2, 4), normal(2, 4, 64) + 300, tolerance=2e-3)


@pytest.mark.parametrize("train", [True, False])
@pytest.mark.parametrize(
    ("rank", "shape", "options"),
    [
        (1, (2, 3, 5), {}),
        (2, (3, 4, 5), {"affine": True}),
        (3, (2, 3, 2, 3, 2), {"affine": True, "track_running_stats": True, "momentum": 0.3}),
    ],
)
def test_instance_norm(rank, shape, options, train):
    check_module(
        lambda nn: getattr(nn, f"InstanceNorm{rank}d")(3, **options), normal(*shape), train=train
    )


@pytest.mark.parametrize("options", [(5,), ((3, 5), 0.1, False)])
def test_rms_norm(options):
    check_module(lambda nn: nn.RMSNorm(*options), normal(2, 3, 5) / 1000, tolerance=1e-4)


def test_norms_in_16_bits():
    x = normal(2, 4, 8, dtype=singe.bfloat16) / singe.bfloat16.type(16)
    check_module(lambda nn: nn.RMSNorm(8).bfloat16(), x)
    check_module(lambda nn: nn.GroupNorm(2, 4).bfloat16(), x)


@pytest.mark.parametrize("size", [2, 3])
def test_local_response_norm(size):
    check_module(lambda nn: nn.LocalResponseNorm(size, 0.5), normal(2, 5, 3, 2))


@pytest.mark.filterwarnings("ignore:.*weight_norm.*deprecated")
@pytest.mark.parametrize("dim", [0, 2, None])
@pytest.mark.parametrize("is_parametrization", [False, True])
def test_weight_norm(is_parametrization, dim):
    def build(nn):
        utils = nn.utils.parametrizations if is_parametrization else nn.utils
        return utils.weight_norm(nn.Conv1d(3, 4, 2), dim=dim)

    check_module(build, normal(2, 3, 5))


def test_weight_norm_stays_fresh_through_copies_and_removal():
    layer = nn.Linear(3, 2)
    before = layer.weight.numpy()
    nn.utils.weight_norm(layer)
    for twin in (copy.deepcopy(layer), pickle.loads(pickle.dumps(layer))):
        twin.weight_g.data *= 2
        assert_close(twin.weight, 2 * before)
    with pytest.raises(AttributeError, match="computed"):
        layer.weight = nn.Parameter(singe.zeros(2, 3))
    assert set(nn.utils.remove_weight_norm(layer).state_dict()) == {"weight", "bias"}
    assert_close(layer.weight, before)
