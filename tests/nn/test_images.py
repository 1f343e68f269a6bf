"""Padding, pooling, resizing and sampling."""

import numpy as np
import pytest

import singe
from support.oracle import check, check_module, integers, needs_pinned_torch, normal

IMAGES = {1: normal(2, 3, 7), 2: normal(2, 3, 7, 6), 3: normal(2, 2, 5, 6, 4)}


def check_function(name, *arrays, order=1, tolerance=None, **options):
    def call(lib, *operands):
        return getattr(lib.nn.functional, name)(*operands, **options)

    check(call, *arrays, order=order, tolerance=tolerance)


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
@pytest.mark.parametrize("amounts", [(6, 2), (1, 0, 3, 2), (-1, 2, 1, -2), (1, 2, 0, 0, 3, 1)])
def test_pad(amounts, mode):
    value = 1.5 if mode == "constant" else None
    check_function("pad", IMAGES[len(amounts) // 2], pad=amounts, mode=mode, value=value)


@pytest.mark.parametrize("x", [integers(0, 2, 2, 3, dtype=bool), integers(0, 9, 0, 3)])
def test_pad_other_dtypes(x):
    check_function("pad", x, pad=(1, 0, 0, 2), value=1)


@pytest.mark.parametrize("mode", ["reflect", "replicate", "circular"])
@pytest.mark.parametrize("padding", [(1, 2), "same"])
def test_convolution_padding_modes(mode, padding):
    check_module(lambda nn: nn.Conv2d(3, 2, (2, 3), 1, padding, (1, 2), 1, True, mode), IMAGES[2])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("ZeroPad2d", ((1, 2, 0, 3),)), ("ConstantPad1d", (2, -1.0)), ("ReflectionPad3d", (1,)),
        ("ReplicationPad1d", ((9, 0),)), ("CircularPad2d", (2,)),
        ("ConvTranspose1d", (3, 6, 3, 2, 1, 1, 3, False, 2)),
        ("ConvTranspose2d", (3, 2, (2, 3), 2)),
        ("ConvTranspose3d", (2, 3, 2, 2)), ("Conv1d", (3, 2, 3)), ("Conv3d", (2, 2, 3, 1, 1)),
        ("AvgPool1d", (3, 2, 1)), ("AvgPool2d", (2,)), ("AvgPool2d", (3, 2, 1, True)),
        ("AvgPool2d", (3, 2, 1, True, False)), ("AvgPool2d", ((2, 4), 3, 0, True, True, 5)),
        ("AvgPool3d", (3, 2, (1, 0, 1), True, False)), ("LPPool1d", (2, 3)),
        ("LPPool2d", (2, 2, None, True)), ("LPPool3d", (4, 2, 1)),
        pytest.param("LPPool2d", (np.inf, 2), marks=needs_pinned_torch),
        ("AdaptiveAvgPool1d", (10,)), ("AdaptiveAvgPool2d", (1,)),
        ("AdaptiveAvgPool2d", ((None, 3),)), ("AdaptiveAvgPool2d", ((3, 4),)),
        ("AdaptiveAvgPool3d", ((2, 3, 3),)), ("UpsamplingNearest2d", (None, 2)),
        ("UpsamplingBilinear2d", (9,)), ("Upsample", (None, 1.5, "bicubic")),
    ],
)  # fmt: skip
def test_layer(name, options):
    image = IMAGES[int(name[-2]) if name[-1] == "d" else 2]
    check_module(lambda nn: getattr(nn, name)(*options), image)


def test_transposed_convolution_to_a_given_size():
    check_module(lambda nn: nn.ConvTranspose2d(3, 2, 3, 2, 1), IMAGES[2], output_size=(14, 11))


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


@pytest.mark.parametrize("size", [(3,), (9,), (1, 1), (4, 3), (2, 4, 3)])
def test_adaptive_max_pooling_with_ties(size):
    x = IMAGES[len(size)].round()[0]
    check_module(lambda nn: getattr(nn, f"AdaptiveMaxPool{len(size)}d")(size, True), x)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unpooling(rank):
    def there_and_back(lib, x):
        pooled = getattr(lib.nn, f"MaxPool{rank}d")(2, return_indices=True)(x)
        return getattr(lib.nn, f"MaxUnpool{rank}d")(2)(*pooled, x.shape)

    check(there_and_back, IMAGES[rank])


RESIZES = [
    {"scale_factor": 2}, {"size": 9}, {"size": 1}, {"scale_factor": 0.6}, {"scale_factor": 1.3},
    {"scale_factor": 1.7, "recompute_scale_factor": True},
]  # fmt: skip


@pytest.mark.parametrize(
    ("rank", "options"),
    [
        *((rank, {"mode": mode}) for rank in (1, 3) for mode in ("nearest", "nearest-exact")),
        (2, {"mode": "area"}),
        (1, {"mode": "linear"}),
        (3, {"mode": "trilinear", "align_corners": True}),
        *(
            (2, {"mode": mode, "align_corners": aligned, "antialias": antialias})
            for mode in ("bilinear", "bicubic")
            for aligned, antialias in ((False, False), (True, False), (False, True))
        ),
        pytest.param(2, {"mode": "lanczos", "antialias": True}, marks=needs_pinned_torch),
    ],
)
def test_interpolate(rank, options):
    def resized(lib, x):
        return [lib.nn.functional.interpolate(x, **to, **options) for to in RESIZES]

    check(resized, IMAGES[rank])


def test_interpolate_other_dtypes_and_second_derivatives():
    check_function("interpolate", integers(0, 255, 1, 2, 4, 5, dtype=np.uint8), size=(7, 3))
    check_function("interpolate", IMAGES[2].astype(singe.bfloat16), size=(9, 4), mode="bilinear")

    def squared(lib, x):
        return lib.nn.functional.interpolate(x, (9, 4), mode="bicubic") ** 2

    check(squared, IMAGES[2].astype(np.float64), order=2)


@pytest.mark.parametrize("factor", [1, 2])
def test_a_resized_image_can_be_written_without_touching_its_source(factor):
    x = singe.zeros(1, 4, 1, 1)
    F = singe.nn.functional
    for mode in ("nearest", "bilinear", "area"):
        F.interpolate(x, scale_factor=factor, mode=mode).add_(1)
    F.pad(x, (0, factor - 1)).add_(1)
    F.pixel_shuffle(x, factor).add_(1)
    assert not x.any()


@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize(
    ("rank", "mode"), [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear")]
)
def test_grid_sample(rank, mode, padding_mode):
    def sampled(lib, x, grid):
        return [
            lib.nn.functional.grid_sample(x, grid, mode, padding_mode, a) for a in (False, True)
        ]

    grid = normal(2, *(3, 4, 2)[:rank], rank) * 1.5
    grid.flat[:4] = [-1, 1, 1, -1]
    check(sampled, IMAGES[rank], grid, tolerance=1e-4)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("size", [(2, 1, 4, 3), (2, 1, 2, 3, 5)])
def test_affine_grid(size, align_corners):
    theta = normal(2, len(size) - 2, len(size) - 1)
    check_function("affine_grid", theta, size=size, align_corners=align_corners)


@pytest.mark.parametrize("batch", [(), (2,)])
@pytest.mark.parametrize("options", [(2,), ((2, 3), (2, 1), (3, 1), 2)])
def test_unfold_and_fold(options, batch):
    def patches_and_sums(lib, x):
        patches = lib.nn.Unfold(*options)(x)
        return patches, lib.nn.Fold((6, 5), *options)(patches)

    check(patches_and_sums, normal(*batch, 3, 6, 5))


@pytest.mark.parametrize("name", ["PixelShuffle", "PixelUnshuffle", "ChannelShuffle"])
def test_shuffles(name):
    check_module(lambda nn: getattr(nn, name)(2), normal(2, 8, 4, 6))
