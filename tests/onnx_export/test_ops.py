"""Each kind of op, exported at one size and run at others."""

import math

import pytest

import singe
from singe import nn
from singe._primitives import elementwise
from singe.nn import functional as F
from singe.record.onnx._export.rules.elementwise import _FORMULAS, _OPERATORS
from support.exporting import check_export, operators


def written(x, key, value):
    y = x.clone()
    y[key] = value
    return y


def added_to_a_view(x):
    y = x * 2
    y.transpose(0, 1)[1:].add_(1)
    return y


def ints(x):
    return (x * 5).long()


UNARY = (
    "abs neg sign relu exp expm1 exp2 sin cos tan tanh sigmoid erf erfc atan sinh cosh asinh floor "
    "ceil trunc round isnan isinf signbit"
)
ACTIVATIONS = (
    "gelu silu elu selu celu softplus mish hardswish hardsigmoid relu6 leaky_relu logsigmoid"
)
BINARY = "maximum minimum atan2 hypot copysign logaddexp fmod remainder floor_divide ne lt le ge"

# Each takes (batch, length, 4).
OPS = {
    "unary": lambda x: [getattr(x, name)() for name in UNARY.split()],
    "positive": lambda x: [
        getattr(x.abs(), f)() for f in ["log", "log1p", "log2", "log10", "sqrt", "rsqrt"]
    ],
    "bounded": lambda x: [f(x.sin() / 2) for f in (singe.asin, singe.acos, singe.atanh)],
    "tiny": lambda x: [(x * 1e-9).log1p() * 1e9, (x * 1e-9).expm1() * 1e9],
    "binary": lambda x: [getattr(x, name)(x.flip(2) * 0.7) for name in BINARY.split()],
    "activations": lambda x: [getattr(F, name)(x * 4) for name in ACTIVATIONS.split()],
    "numbers": lambda x: [2**x, x**3, 1 - x, x.clamp(-0.5, 1), x % -0.75, x.lerp(-x, 0.25)],
    "integers": lambda x: [(n := ints(x)) // -3, n % 3, n.fmod(3), n**3, n.relu(), n / 2, n.sign()],
    "bits": lambda x: [(n := ints(x)) & 6, n | 1, n ^ 5, ~n, n << 2, n >> 1],
    "bytes": lambda x: [(n := ints(x).char()) * 50, n.byte() - 3, n.amax(1), n.short().abs()],
    "bools": lambda x: [(a := x > 0) & (b := x < 1), a | b, a ^ b, a + b, a < b, a.where(b, ~a)],
    "reductions": lambda x: [x.sum(1), x.mean((0, 1)), x.prod(2), x.amin(), x.var(1, False)],
    "truths": lambda x: [(x > 0).any(1), (x > -1).all(0), (x > 0).sum()],
    "extremes": lambda x: [*x.max(1), x.argmin(0), x.argmax(), x.logsumexp(1), x.norm(dim=1)],
    "softmax": lambda x: [x.softmax(1), x.log_softmax(0), F.normalize(x, dim=1)],
    "running": lambda x: [x.cumsum(1), (x > 0).cumsum(0), x.cumprod(1), *x.cummax(1), *x.cummin(2)],
    "sorting": lambda x: [*x.sort(1), ints(x).argsort(1, True), *x.topk(2), *x.topk(1, 1, False)],
    "top of a size": lambda x: x.topk(min(3, x.size(1)), 1),
    "backward slices": lambda x: [x[:, ::-1], x[:, -2::-2], x[:, :1:-1], *x.tensor_split(2, 1)],
    "determinant": lambda x: singe.linalg.det(x.mT @ x / 9 + singe.eye(4)),
    "filled": lambda x: singe.full((len(x), 2), x.max()),
    "reshapes": lambda x: [x.flatten(1), x.view(len(x), -1, 2), x.reshape(-1, x.size(0)), x.mT],
    "slices": lambda x: [x[:, -1], x[:, 1:], x[:, :-1], x[:, ::2], x[:, -3:], x[:, :9], x[0]],
    "by sizes": lambda x: [x[:, x.size(1) // 2], x[:, : x.size(1) // 2], x.narrow(1, 0, x.size(1))],
    "joins": lambda x: [*singe.cat([x, -x]).chunk(2), singe.stack(x.unbind(2)), x.repeat(2, 3, 1)],
    "moves": lambda x: [x.flip(0, 1), x.roll(2, 1), x.repeat_interleave(2, 1), x.tril(), x.triu(1)],
    "diagonals": lambda x: [(x @ x.mT).diagonal(0, 1, 2), x.diag_embed(), x.unfold(2, 2, 1)],
    "lookups": lambda x: [
        x[:, :, [3, 0]],
        x.gather(1, ints(x) % x.size(1)),
        x[x[0, 0, 0].long() * 0],
    ],
    "two indices": lambda x: x[singe.arange(len(x)), x.sum(2).argmax(1)],
    "masks": lambda x: [x[x > 0], x.nonzero(), x[x > 0].sum(), x[x > 9].mean(), x[x > 1][:3]],
    "masked writes": lambda x: [written(x, x > 0, x[x > 0] * 2), x.masked_scatter(x > 0, -x)],
    "writes": lambda x: [
        written(x, (..., slice(1, 3)), 0),
        written(x, (0, -1), 7),
        added_to_a_view(x),
    ],
    "spaced writes": lambda x: written(x, (slice(None), slice(None, None, 2)), 1),
    "scatters": lambda x: [x.scatter_add(2, ints(x) % 4, x), F.one_hot(ints(x) % 4, 4)],
    "products": lambda x: [x @ x[0, 0], singe.einsum("bld,bmd->blm", x, x), singe.cdist(x, x + 1)],
    "pads": lambda x: [F.pad(x, (1, -1, 2, 0), value=3), F.pad(x, (0, 0, 0, -x.size(1) % 4))],
    "edges": lambda x: [F.pad(x, (2, 1), mode) for mode in ("reflect", "replicate", "circular")],
    "sizes": lambda x: [x / x.size(1), x * x.size(1) ** -0.5, x.numel(), singe.tensor(x.shape)],
    "bits of sizes": lambda x: [(n := x.size(1)) >> 1, n << 2, n & 3, (n + 7) & ~7],
    "factories": lambda x: [
        singe.arange(1, len(x) + 3, 2),
        x.new_full((len(x),), len(x)),
        singe.eye(len(x)),
    ],
    "spaced": lambda x: [singe.linspace(0, 1, x.size(1)), x.new_ones(math.ceil(x.size(1) / 3))],
    "attention": lambda x: [
        F.scaled_dot_product_attention(x, x, x, is_causal=True),
        F.scaled_dot_product_attention(x, x, x, x[:, None, :, 0] > 0),
    ],
    "losses": lambda x: [F.cross_entropy(x.mT, ints(x[..., 0]) % 4), F.mse_loss(x, x.flip(2))],
    "vmap": lambda x: singe.vmap(lambda row: row @ row.T)(x),
    "constants": lambda x: x @ singe.linalg.inv(singe.eye(4) * singe.tensor(2.0).item()),
}


@pytest.mark.parametrize("name", OPS)
def test_an_op_is_right_at_other_sizes(name):
    inputs = [singe.randn(*sizes, 4) for sizes in [(2, 5), (3, 18), (1, 1)]]
    check_export(OPS[name], *inputs, axes=[("batch", "length")], tolerance=1e-4)


def test_axes_that_must_be_equal_may_have_different_names():
    def model(a, b):
        total = singe.scan(lambda carry, _: (b + carry, None), a, length=3)[0]
        a = a.clone().add_(b)
        a[:, 1:3] = b[:, :2]
        return singe.cat([a, b], 1), singe.stack([a, b]), total

    pairs = [(singe.randn(n, 4), singe.randn(n, 4)) for n in (2, 1, 5)]
    check_export(model, *pairs, axes=[("first",), ("second",)])


def test_every_elementwise_primitive_has_a_rule():
    primitives = {x for x in vars(elementwise).values() if isinstance(x, elementwise.Elementwise)}
    assert primitives <= {*_OPERATORS, *_FORMULAS}


def resized(**options):
    return lambda: lambda x: F.interpolate(x, **options)


# Each takes (batch, 4, height, width), and is written with the operator beside it, if any.
LAYERS = {
    "conv": (lambda: nn.Conv2d(4, 6, 3, 2, 1, groups=2), "Conv"),
    "same conv": (lambda: nn.Conv2d(4, 2, (2, 3), padding="same", dilation=(1, 2)), "Conv"),
    "reflected conv": (lambda: nn.Conv2d(4, 2, 3, padding=1, padding_mode="reflect"), "Pad"),
    "transposed": (lambda: nn.ConvTranspose2d(4, 6, 3, 2, 1, 1, groups=2), "ConvTranspose"),
    "dilated transposed": (
        lambda: nn.ConvTranspose2d(4, 2, 3, 1, 1, 1, dilation=2),
        "ConvTranspose",
    ),
    "batch norm": (lambda: nn.BatchNorm2d(4), "BatchNormalization"),
    "batch statistics": (lambda: nn.BatchNorm2d(4, track_running_stats=False), None),
    "group norm": (lambda: nn.GroupNorm(2, 4), "InstanceNormalization"),
    "instance norm": (lambda: nn.InstanceNorm2d(4), "InstanceNormalization"),
    "layer norm": (lambda: lambda x: F.layer_norm(x.movedim(1, 3), [4]), "LayerNormalization"),
    "local response": (lambda: nn.LocalResponseNorm(3), None),
    "prelu": (lambda: nn.PReLU(4), "PRelu"),
    "max pool": (lambda: nn.MaxPool2d(3, 2, 1), "MaxPool"),
    "ceil max pool": (lambda: nn.MaxPool2d(3, 2, ceil_mode=True), "MaxPool"),
    "padded ceil pool": (lambda: nn.MaxPool2d(2, 2, 1, ceil_mode=True), None),
    "max positions": (lambda: nn.MaxPool2d(2, return_indices=True), "MaxPool"),
    "average pool": (lambda: nn.AvgPool2d(3, 2, 1, count_include_pad=False), "AveragePool"),
    "ceil average": (lambda: nn.AvgPool2d(3, 2, 1, ceil_mode=True), "AveragePool"),
    "global pool": (lambda: nn.AdaptiveAvgPool2d(1), "GlobalAveragePool"),
    "global max": (lambda: nn.AdaptiveMaxPool2d(1), None),
    "adaptive pool": (lambda: nn.AdaptiveAvgPool2d((3, 2)), None),
    "adaptive max": (lambda: nn.AdaptiveMaxPool2d((3, 2)), None),
    "nearest": (resized(scale_factor=2), "Resize"),
    "uneven nearest": (resized(size=(7, 23)), None),
    "exact nearest": (resized(scale_factor=0.7, mode="nearest-exact"), None),
    "bilinear": (resized(scale_factor=1.7, mode="bilinear"), "Resize"),
    "aligned": (resized(scale_factor=2, mode="bilinear", align_corners=True), "Resize"),
    "to one": (resized(size=(1, 5), mode="bilinear"), "Resize"),
    "bicubic": (resized(size=(5, 20), mode="bicubic"), "Resize"),
    "antialias": (resized(size=(4, 20), mode="bicubic", antialias=True), "Resize"),
    "area": (resized(scale_factor=0.5, mode="area"), None),
    "grid": (lambda: lambda x: F.grid_sample(x, x[:, :2].movedim(1, 3)), "GridSample"),
    "shuffle": (lambda: nn.PixelShuffle(2), None),
    "patches": (lambda: lambda x: F.fold(F.unfold(x, 3, 1, 1, 2), x.shape[2:], 3, 1, 1, 2), None),
}


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_is_right_at_other_sizes(name):
    build, operator = LAYERS[name]
    layer = build()
    for tensor in layer.state_dict().values() if isinstance(layer, nn.Module) else ():
        tensor.copy_(singe.rand(tensor.shape) + 0.5)
    inputs = [singe.randn(n, 4, h, w) for n, h, w in [(2, 8, 8), (3, 11, 14), (1, 6, 9)]]
    proto = check_export(layer, *inputs, axes=[("batch", None, "height", "width")], tolerance=1e-4)
    assert operator is None or operator in operators(proto)
