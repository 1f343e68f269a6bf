"""The layers that convolutional networks and transformers are built from."""

import numpy as np
import pytest

import singe
from support.oracle import check, check_module, integers, normal

CONVOLUTIONS = [
    ((2, 3, 9), (4, 3, 3), {}),
    ((2, 1, 8, 7), (8, 1, 3, 3), {}),
    ((2, 4, 8, 7), (6, 2, 3, 2), {"stride": (2, 1), "padding": (1, 2), "groups": 2}),
    ((2, 8, 8, 7), (8, 8, 3, 3), {"dilation": 2, "padding": 1, "stride": 2}),
    ((4, 8, 7), (4, 1, 3, 3), {"groups": 4, "padding": 1}),
    ((1, 2, 5, 6, 4), (3, 2, 2, 3, 1), {"stride": 2, "padding": 1}),
]


@pytest.mark.parametrize(("image", "weight", "options"), CONVOLUTIONS)
def test_convolution(image, weight, options):
    def conv(lib, *operands):
        return getattr(lib.nn.functional, f"conv{len(weight) - 2}d")(*operands, **options)

    check(conv, normal(*image), normal(*weight), normal(weight[0]), order=2, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [singe.float64, singe.bfloat16, singe.float16])
def test_convolution_in_other_dtypes(dtype):
    operands = normal(2, 8, 6, 6, dtype=dtype), normal(16, 8, 3, 3, dtype=dtype)
    check(lambda lib, x, w: lib.nn.functional.conv2d(x, w, padding=1, stride=2), *operands)


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@pytest.mark.parametrize("padding", ["same", "valid"])
def test_named_padding(padding):
    check_module(lambda nn: nn.Conv2d(2, 3, (2, 3), padding=padding), normal(2, 2, 6, 5))


@pytest.mark.parametrize(
    ("image", "weight", "options"),
    [
        ((2, 3, 5), (3, 4, 3), {"stride": 2, "output_padding": 1}),
        ((2, 4, 4, 3), (4, 3, 3, 2), {"stride": (2, 1), "padding": (1, 0), "groups": 2}),
        ((2, 2, 4, 3), (2, 3, 3, 2), {"dilation": 3, "output_padding": 2}),
        ((8, 3, 3, 3), (8, 8, 2, 2, 2), {"stride": 2}),
    ],
)
def test_transposed_convolution(image, weight, options):
    def conv(lib, *operands):
        return getattr(lib.nn.functional, f"conv_transpose{len(weight) - 2}d")(*operands, **options)

    check(conv, normal(*image), normal(*weight), tolerance=1e-4)


@pytest.mark.parametrize(
    ("shape", "options"),
    [
        ((2, 3, 9), {"kernel_size": 3, "stride": 2, "dilation": 2}),
        ((2, 4, 6, 6), {"kernel_size": 2}),
        ((2, 3, 7, 6), {"kernel_size": 3, "stride": 2, "padding": 1}),
        ((2, 3, 7, 5), {"kernel_size": 2, "padding": 1, "ceil_mode": True}),
        ((2, 3, 8, 7), {"kernel_size": 3, "stride": 2, "ceil_mode": True}),
        ((2, 5, 4, 5), {"kernel_size": 2, "rank": 3}),
    ],
)
def test_max_pooling_with_ties(shape, options):
    options = dict(options)
    name = f"MaxPool{options.pop('rank', len(shape) - 2)}d"
    x = integers(0, 3, *shape, dtype=np.float32)
    check_module(lambda nn: getattr(nn, name)(**options, return_indices=True), x)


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


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5), (0, 5)])
def test_linear(shape):
    check_module(lambda nn: nn.Linear(5, 4), normal(*shape), order=2)


def test_embedding():
    check_module(lambda nn: nn.Embedding(5, 8, padding_idx=-2), integers(0, 5, 4, 6))


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu(approximate):
    check_module(lambda nn: nn.GELU(approximate), normal(40) * 3, order=2)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("smoothing", [0.0, 0.2])
@pytest.mark.parametrize("shape", [(5,), (7, 5), (2, 5, 3, 2)])
def test_cross_entropy(shape, smoothing, reduction):
    options = {"reduction": reduction, "label_smoothing": smoothing}

    def loss(lib, x, classes, probabilities):
        weight = x.new_tensor([1, 2, 0.5, 3, 1])
        F = lib.nn.functional
        return (
            F.cross_entropy(x, classes, **options),
            F.cross_entropy(x, classes, weight, ignore_index=2 * (len(shape) > 1) or -1, **options),
            F.cross_entropy(x, probabilities, weight, **options),
            F.nll_loss(x, classes, weight, reduction=reduction),
        )

    classes = integers(0, 5, *shape[:1], *shape[2:]) if len(shape) > 1 else np.array(3)
    check(loss, normal(*shape), classes, abs(normal(*shape, seed=1)), order=2, tolerance=1e-4)


@pytest.mark.parametrize("dtype", [singe.float32, singe.bfloat16, singe.float16])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(24, 24), (5, 19), (1, 19)])
def test_attention(queries, keys, is_causal, dtype):
    def attend(lib, *operands):
        heads = (each.transpose(1, 2) for each in operands)
        return lib.nn.functional.scaled_dot_product_attention(*heads, is_causal=is_causal)

    lengths = enumerate((queries, keys, keys))
    check(attend, *(normal(2, length, 3, 16, dtype=dtype, seed=seed) for seed, length in lengths))


def test_attention_with_masks_groups_and_second_derivatives():
    allowed = integers(0, 2, 4, 6, dtype=bool)
    allowed[1] = False

    def attend(lib, query, key, value, bias, allowed):
        function = lib.nn.functional.scaled_dot_product_attention
        return (
            function(query, key, value, allowed, enable_gqa=True),
            function(query[:2], key, value, bias, scale=0.3),
            function(query[:2], key, value),
        )

    operands = normal(4, 4, 8), normal(2, 6, 8), normal(2, 6, 3), normal(4, 6), allowed
    check(attend, *operands, order=2, tolerance=1e-4)


def test_dropout_keeps_the_mean_and_masks_the_gradient(device):
    x = singe.ones(200, 100, device=device, requires_grad=True)
    y = singe.nn.Dropout(0.25)(x)
    y.sum().backward()
    assert set(np.unique(y.numpy())) == {0, np.float32(1 / 0.75)}
    assert y.mean().item() == pytest.approx(1, abs=0.02)
    np.testing.assert_array_equal(x.grad.numpy(), y.numpy())
