"""Quantized weights stay integers in the file."""

import onnx
import pytest

import singe
from singe import nn
from support.exporting import check_export, operators

AXES = [("batch", "length")]
FORMATS = [
    {},
    {"scheme": "affine"},
    {"axis": None},
    {"block_size": 4},
    {"dtype": "int4"},
    {"dtype": "int4", "scheme": "affine"},
    {"dtype": "int4", "scheme": "affine", "block_size": 16},
    {"dtype": "int4", "scheme": "affine", "axis": None},
]


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.conv = nn.Embedding(20, 7), nn.Conv1d(7, 32, 3, padding=1)
        self.hidden, self.head = nn.Linear(32, 9), nn.Linear(9, 3)

    def forward(self, ids):
        return self.head(self.hidden(self.conv(self.table(ids).mT).mT).mean(1))


def ids(device):
    return [singe.randint(20, sizes, device=device) for sizes in [(2, 3), (1, 1), (3, 9)]]


@pytest.mark.parametrize("format", FORMATS, ids=str)
def test_weights_are_dequantized_in_the_graph(format, device):
    model = nn.quantize_module(Network().to(device), **format)
    proto = check_export(model, *ids(device), axes=AXES)
    stored = {each.name: each.data_type for each in proto.graph.initializer}
    wanted = onnx.TensorProto.INT4 if format.get("dtype") else onnx.TensorProto.INT8
    for layer in ("conv", "hidden", "head"):
        assert stored[f"{layer}.weight_quantized.values"] == wanted
    assert {"DequantizeLinear", "Conv", "Gemm"} <= operators(proto)


def test_an_opset_without_int4_unpacks_it():
    model = nn.quantize_module(Network(), dtype="int4", block_size=4)
    check_export(model, *ids("cpu"), axes=AXES, opset_version=18)


@pytest.mark.parametrize("format", FORMATS[:5], ids=str)
def test_weights_that_were_trained_rounded(format, device):
    model = nn.fake_quantize_module(Network().to(device), **format)
    proto = check_export(model, *ids(device), axes=AXES)
    assert ("QuantizeLinear" in operators(proto)) == ("dtype" not in format)


def test_activations_that_were_trained_rounded(device):
    model = nn.Sequential(nn.Linear(4, 4), nn.FakeQuantize()).to(device)
    inputs = [singe.randn(n, 4, device=device) * n for n in (2, 1, 5)]
    model(inputs[0])
    proto = check_export(model, *inputs, axes=[("batch",)])
    assert {"QuantizeLinear", "DequantizeLinear"} <= operators(proto)


@pytest.mark.parametrize("allow_int8", [True, False])
def test_a_runtime_may_round_a_layers_input_only_where_singe_does(allow_int8, monkeypatch):
    monkeypatch.setattr(singe.backends.cpu, "allow_int8", allow_int8)
    model = nn.quantize_module(nn.Linear(128, 128))
    inputs = [singe.randn(*sizes, 128) for sizes in [(2, 3), (1, 20)]]
    proto = check_export(model, *inputs, axes=AXES, tolerance=0.03 if allow_int8 else 1e-5)
    assert ("MatMul" in operators(proto)) == allow_int8
