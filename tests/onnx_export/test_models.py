"""Whole models, exported at one batch size and length, and run at two others."""

import pytest

import singe
from singe import nn
from singe.examples import mnist
from singe.models import GPT2, BasicBlock, GPT2Config, ResNet, UNet3d
from singe.models.whisper._network import AudioEncoder, TextDecoder
from singe.record.onnx import load_onnx
from support.exporting import check_export, exported, operators

SIZES = [(2, 5), (1, 1), (3, 11)]
SEQUENCE = [("batch", "length")]


def tokens(device):
    return [singe.randint(50, sizes, device=device) for sizes in SIZES]


def gpt2():
    return GPT2(GPT2Config(vocab_size=50, n_positions=16, n_embd=16, n_layer=2, n_head=2))


def test_resnet(device):
    model = ResNet(BasicBlock, [1, 1, 1, 1], num_classes=5).to(device)
    images = [
        singe.randn(n, 3, h, w, device=device) for n, h, w in [(1, 32, 32), (2, 37, 20), (3, 8, 8)]
    ]
    proto = check_export(model, *images, axes=[("batch", None, "height", "width")], tolerance=1e-4)
    assert operators(proto) == {
        "Conv", "BatchNormalization", "Relu", "MaxPool", "Add", "GlobalAveragePool", "Reshape",
        "Gemm", "Constant", "Identity",
    }  # fmt: skip
    assert {each.name for each in proto.graph.initializer} <= set(model.state_dict())


def test_unet(device):
    model = UNet3d(1, 2, width=2, levels=3).to(device)
    volumes = [
        singe.randn(n, 1, *sides, device=device)
        for n, *sides in [(1, 8, 8, 8), (2, 9, 4, 7), (3, 4, 6, 11)]
    ]
    proto = check_export(model, *volumes, axes=[("batch", None, "depth", "height", "width")])
    assert "ConvTranspose" in operators(proto)


@pytest.mark.parametrize("opset", [14, 17, 21, 23])
def test_gpt2(device, opset):
    proto = check_export(gpt2().to(device), *tokens(device), axes=SEQUENCE, opset_version=opset)
    assert proto.opset_import[0].version == opset
    assert ("LayerNormalization" in operators(proto)) == (opset >= 17)
    assert [
        each.dim_param or each.dim_value
        for each in proto.graph.output[0].type.tensor_type.shape.dim
    ] == ["batch", "length", 50]


def test_whispers_halves(device):
    mels = [singe.randn(n, 8, 12, device=device) for n, _ in SIZES]
    check_export(AudioEncoder(8, 6, 16, 2, 2).to(device), *mels, axes=[("batch",)])
    pairs = [(x, singe.randn(len(x), 6, 16, device=device)) for x in tokens(device)]
    check_export(TextDecoder(50, 12, 16, 2, 2).to(device), *pairs, axes=[*SEQUENCE, ("batch",)])


@pytest.mark.parametrize(
    ("build", "operator"),
    [
        (lambda: nn.LSTM(3, 4, 2, batch_first=True, bidirectional=True), "LSTM"),
        (lambda: nn.GRU(3, 4, batch_first=True), "GRU"),
        (lambda: nn.RNN(3, 4, nonlinearity="relu", bias=False), "RNN"),
        (lambda: nn.LSTM(3, 4, proj_size=2, bidirectional=True), "Loop"),
    ],
)
def test_recurrent_layers(device, build, operator):
    inputs = [singe.randn(*sizes, 3, device=device) for sizes in SIZES]
    assert operator in operators(check_export(build().to(device), *inputs, axes=SEQUENCE))


def test_a_transformer(device):
    model = nn.Transformer(8, 2, 1, 1, 16, batch_first=True).to(device)
    pairs = [
        (singe.randn(n, t, 8, device=device), singe.randn(n, 7 - n, 8, device=device))
        for n, t in SIZES
    ]
    check_export(model, *pairs, axes=[("batch", "source"), ("batch", "target")])


def test_loops(device):
    weight = singe.randn(3, 3, device=device)

    def model(x):
        def step(carry, row):
            inner, _ = singe.scan(lambda total, each: (total + each, None), row[:, 0], row.T)
            carry = (carry @ weight + row / x.size(1)).tanh()
            return carry, (carry * 2, inner)

        last, rows = singe.scan(step, x.new_zeros(len(x), 3), x.transpose(0, 1), reverse=True)
        grown = singe.while_loop(lambda y: y.abs().sum() < 50, lambda y: y * 1.5, last)
        return grown, rows, singe.scan(lambda y, _: (y + 1, None), last, length=x.size(1))[0]

    inputs = [singe.randn(*sizes, 3, device=device) for sizes in SIZES]
    assert "Loop" in operators(check_export(model, *inputs, axes=SEQUENCE, tolerance=1e-4))


def test_mnist():
    images = [singe.randn(n, 1, 28, 28) for n, _ in SIZES]
    check_export(mnist.network(), *images, axes=[("batch",)])


def test_an_imported_model_that_was_fine_tuned(device):
    model = load_onnx(exported(gpt2(), tokens("cpu")[0], SEQUENCE)).to(device)
    before = model.wte.weight.detach().clone()
    optimizer = singe.optim.SGD(model.parameters(), lr=0.1)
    model(tokens(device)[0])[0].square().mean().backward()
    optimizer.step()
    assert not singe.equal(before, model.wte.weight)
    check_export(model, *tokens(device), axes=SEQUENCE)


def test_an_imported_resize_is_written_as_it_was_read():
    def model(x):
        small = nn.functional.interpolate(x, scale_factor=0.5, mode="bilinear")
        return nn.functional.interpolate(small, x.shape[2:], mode="bicubic", align_corners=True)

    images = [singe.randn(1, 2, *sides) for sides in [(8, 8), (5, 12)]]
    axes = [(None, None, "height", "width")]
    proto = check_export(load_onnx(exported(model, images[0], axes)), *images, axes=axes)
    assert [node.op_type for node in proto.graph.node].count("Resize") == 2


@pytest.mark.parametrize("factor", [0.7, 1.1])
def test_a_scale_factor_gives_singes_length_at_every_size(factor):
    signals = [singe.randn(1, 1, length) for length in range(10, 201, 10)]
    layer = nn.Upsample(scale_factor=factor, mode="linear")
    check_export(layer, *signals, axes=[(None, None, "length")], tolerance=1e-3)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_a_small_scale_factor_may_leave_an_axis_as_long_as_it_was(mode):
    images = [singe.randn(1, 2, *sides) for sides in [(12, 12), (4, 12), (12, 3), (4, 3)]]
    layer = nn.Upsample(scale_factor=1.125, mode=mode)
    check_export(layer, *images, axes=[(None, None, "height", "width")], tolerance=1e-4)


def test_a_loop_may_take_no_turn():
    def model(x):
        steps = x.transpose(0, 1)[1:]
        return singe.scan(lambda total, row: (total + row, total * row), x[:, 0], steps)

    inputs = [singe.randn(*sizes, 3) for sizes in [(2, 4), (3, 1)]]
    check_export(model, *inputs, axes=SEQUENCE)
