"""Activations and dropout."""

import numpy as np
import pytest

import singe
from singe import nn
from singe.nn import functional as F
from support.oracle import check, check_module, normal

KINKS = np.array([0, 0.5, -0.5, 1, -1, 3, -3, 6, 20, 95, -95], np.float32)
ACTIVATIONS = [
    "ReLU", "ReLU6", "LeakyReLU", "ELU", "CELU", "SELU", "SiLU", "Mish", "Softplus", "Hardtanh",
    "Hardsigmoid", "Hardswish", "Hardshrink", "Softshrink", "Sigmoid", "LogSigmoid", "Tanh",
    "Tanhshrink", "Softsign", "RReLU", "PReLU",
]  # fmt: skip


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_activation_at_its_kinks_and_far_out(name):
    x = np.concatenate([KINKS, normal(21) * 3])
    check_module(lambda nn: getattr(nn, name)(), x, train=False)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("LeakyReLU", (0.3,)), ("ELU", (0.7,)), ("CELU", (2.0,)), ("Softplus", (2, 1)),
        ("Hardtanh", (-0.2, 0.4)), ("Threshold", (0.1, 7)), ("Softshrink", (0.9,)), ("GLU", (1,)),
        ("PReLU", (4, 0.1)), ("Softmax", (2,)), ("Softmin", (0,)), ("LogSoftmax", (-1,)),
        ("Softmax2d", ()), ("Mish", ()), ("LogSigmoid", ()), ("Unflatten", (1, (2, -1))),
    ],
)  # fmt: skip
def test_options_and_second_derivatives(name, options):
    check_module(lambda nn: getattr(nn, name)(*options), normal(2, 4, 3), order=2)


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(approximate):
    check_module(lambda nn: nn.GELU(approximate), normal(40) * 3, order=2)


@pytest.mark.parametrize("x", [normal(), normal(0, 3), normal(9, dtype=singe.bfloat16)])
def test_other_shapes_and_dtypes(x):
    check(lambda lib, x: (lib.nn.functional.silu(x), lib.nn.functional.softplus(x)), x)


@pytest.mark.parametrize("name", ["relu6", "leaky_relu", "elu", "selu", "silu", "hardswish"])
def test_in_place(name):
    def written(lib, x):
        y = x * 2
        assert getattr(lib.nn.functional, name)(y, inplace=True) is y
        return y

    check(written, normal(8))


def test_nan_passes_through():
    nan = singe.tensor([np.nan])
    assert all(getattr(nn, name)()(nan).isnan().item() for name in ACTIVATIONS)


def test_integers_work_only_where_the_result_is_whole():
    assert F.relu6(singe.tensor([-1, 9])).tolist() == [0, 6]
    with pytest.raises(TypeError, match=r"silu.*takes floats"):
        F.silu(singe.tensor([1]))


def test_random_slopes_stay_in_range():
    slopes = nn.RReLU(0.1, 0.3)(-singe.ones(2000)).neg().numpy()
    assert 0.1 <= slopes.min() < 0.11 and 0.29 < slopes.max() <= 0.3


def test_gumbel_softmax_samples_the_distribution(device):
    logits = singe.tensor([0.1, 0.2, 0.7], device=device).log().requires_grad_()
    samples = F.gumbel_softmax(logits.expand(4000, 3), hard=True)
    assert set(np.unique(samples.numpy())) == {0, 1}
    np.testing.assert_allclose(samples.mean(0).numpy(), [0.1, 0.2, 0.7], atol=0.03)
    samples[:, 0].sum().backward()
    assert logits.grad[0] > 0 > logits.grad[2]


def test_dropout_keeps_the_mean_and_masks_the_gradient(device):
    x = singe.ones(200, 100, device=device, requires_grad=True)
    y = singe.nn.Dropout(0.25)(x)
    y.sum().backward()
    assert set(np.unique(y.numpy())) == {0, np.float32(1 / 0.75)}
    assert y.mean().item() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(x.grad.numpy(), y.numpy())


@pytest.mark.parametrize(
    ("layer", "shape", "channel_axes"),
    [
        (nn.Dropout1d, (20, 30, 4), 2), (nn.Dropout1d, (600, 4), 1),
        (nn.Dropout2d, (20, 30, 2, 2), 2), (nn.Dropout3d, (600, 2, 1, 2), 1),
        (nn.FeatureAlphaDropout, (20, 30, 4), 2),
    ],
)  # fmt: skip
def test_channel_dropout_drops_whole_channels(layer, shape, channel_axes, device):
    x = singe.ones(shape, device=device)
    channels = layer(0.3)(x).flatten(0, channel_axes - 1).flatten(1).numpy()
    assert (channels == channels[:, :1]).all()
    assert (channels <= 0).mean() == pytest.approx(0.3, abs=0.06)
    assert layer(0.3).eval()(x) is x


def test_alpha_dropout_keeps_mean_and_variance():
    y = nn.AlphaDropout(0.3)(singe.randn(50_000))
    assert (y.mean().item(), y.var().item()) == pytest.approx((0, 1), abs=0.02)
