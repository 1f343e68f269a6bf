"""Convolution and its transpose."""

import pytest

import singe
from support.oracle import check, check_module, normal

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
