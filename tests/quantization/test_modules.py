import copy
import pickle
import tracemalloc

import pytest

import singe
from singe import nn
from singe._backends.cpu.calls import has_numpy_function
from singe._engine.backend import backend_of
from singe._planner.demands import Demands
from singe._planner.graph import Graph
from singe._planner.schedule import Schedule
from singe.nn import functional as F
from singe.quantization import quantize
from support.oracle import assert_close, integers, normal

FORMATS = [
    {"scheme": "symmetric", "axis": 0},
    {"scheme": "affine", "axis": None},
    {"scheme": "affine", "dtype": "int4", "block_size": 4},
]
LAYERS = {
    "few rows": (lambda: nn.Linear(9, 5), normal(2, 1, 9)),
    "a vector": (lambda: nn.Linear(10, 5, bias=False), normal(10)),
    "many rows": (lambda: nn.Linear(9, 5), normal(4, 6, 9)),
    "embedding": (lambda: nn.Embedding(7, 9), integers(0, 7, 2, 3)),
    "convolution": (lambda: nn.Conv2d(2, 3, 3), normal(1, 2, 5, 5)),
    "transformer": (lambda: nn.TransformerEncoderLayer(8, 2, 16, dropout=0), normal(3, 2, 8)),
    "lstm": (lambda: nn.LSTM(3, 4), normal(2, 1, 3)),
}


class Tied(nn.Module):
    def __init__(self, tokens=11, width=8):
        super().__init__()
        self.table, self.head = nn.Embedding(tokens, width), nn.Linear(width, tokens)
        self.head.weight = self.table.weight

    def forward(self, ids):
        return F.linear(self.table(ids), self.table.weight) + self.head(self.table(ids))


def size(model):
    return sum(each.nbytes for each in [*model.parameters(), *model.buffers()])


def output_and_gradient(model, x):
    x = x.detach().requires_grad_(x.is_floating_point())
    y = model(x)
    y = y[0] if isinstance(y, tuple) else y
    return [y, *singe.autograd.grad(y.sin().sum(), [x])] if x.requires_grad else [y]


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("options", FORMATS, ids=["channel", "tensor", "block"])
def test_a_layer_acts_as_one_with_rounded_weights(device, name, options):
    build, x = LAYERS[name]
    twin, x = build().to(device), singe.tensor(x, device=device)
    model = nn.quantize_module(copy.deepcopy(twin), **options)
    assert all(each.ndim == 1 for each in model.parameters())
    for weight in twin.parameters():
        if weight.ndim > 1:
            weight.data = quantize(weight.flatten(1), **options).dequantize().view(weight.shape)
    for run in (output_and_gradient, singe.jit(output_and_gradient)):
        for actual, expected in zip(run(model, x), output_and_gradient(twin, x), strict=True):
            assert_close(actual, expected)


def test_ties_hooks_copies_and_moves(device):
    model, ids, calls = Tied(100, 64), singe.tensor([[1, 5]], device=device), []
    before, expected = size(model), model(ids.cpu())
    with model.head.register_forward_hook(lambda *_: calls.append(1)):
        assert nn.quantize_module(model).to(device) is model
        outputs = model(ids)
    assert model.head.weight_quantized is model.table.weight_quantized
    assert calls == [1] and size(model) < 0.3 * before
    assert_close(outputs, expected, 0.02)
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert_close(twin(ids), outputs)
    assert "symmetric int8 per channel of axis 0" in repr(model)


@pytest.mark.parametrize("rows", [1, 20])
def test_16_bits(device, rows):
    layer, x = nn.Linear(16, 4).to(device), singe.randn(rows, 16, device=device)
    expected = layer(x).bfloat16()
    narrow = nn.quantize_module(copy.deepcopy(layer).bfloat16())
    assert_close(singe.jit(narrow)(x.bfloat16()), expected)
    with singe.autocast(device, singe.bfloat16):
        assert_close(singe.jit(nn.quantize_module(layer))(x), expected)


def test_a_lookup_dequantizes_only_its_rows():
    table, ids = nn.quantize_module(nn.Embedding(4000, 256)), singe.tensor([3, 5])
    table(ids)
    tracemalloc.start()
    table(ids)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < size(table) / 10


@pytest.mark.parametrize("options", FORMATS, ids=["channel", "tensor", "block"])
@pytest.mark.parametrize("is_gpu", [False, True])
def test_few_rows_take_one_kernel_that_reads_the_integers(monkeypatch, options, is_gpu):
    monkeypatch.setattr(singe.backends.cpu, "allow_int8", False)
    layer, programs = nn.quantize_module(nn.Linear(256, 128), **options), []
    x, backend = singe.ones(5, 256), backend_of(singe.device("cpu"))
    plan = backend.plan
    monkeypatch.setattr(backend, "plan", lambda *args: programs.append(args[0]) or plan(*args))
    with singe.no_grad():
        singe.jit(layer)(x)
    (program,) = programs
    (kernel,) = Schedule(Graph(program, has_numpy_function), Demands(is_gpu), in_place=False).steps
    assert kernel.bytes_moved <= size(layer) + x.nbytes + 5 * 128 * 4 + 64


def test_a_write_to_a_quantized_weight_raises():
    layer = nn.quantize_module(nn.Linear(3, 2))
    writes = [
        lambda: nn.init.zeros_(layer.weight),
        lambda: layer.weight.data[0].add_(1),
        lambda: setattr(layer.weight, "data", singe.zeros(2, 3)),
    ]
    for write in writes:
        with pytest.raises(RuntimeError, match="can't be written"):
            write()


def test_exclude_spares_a_weight_and_all_that_is_tied_to_it():
    model = nn.quantize_module(nn.Sequential(Tied(), nn.Linear(11, 2)), exclude=r"\.head")
    assert [name for name, each in model.named_parameters() if each.ndim > 1] == ["0.table.weight"]


def test_bad_input_changes_nothing():
    model = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 3))
    keys = list(model.state_dict())
    model[1].weight.data[0, 0] = float("nan")
    for options, message in [
        ({}, r"1\.weight: can't quantize NaN"),
        ({"exclude": ["head"]}, "matches no parameter"),
        ({"exclude": "weight"}, "no float weight"),
        ({"axis": 1}, "output channel"),
    ]:
        with pytest.raises(ValueError, match=message):
            nn.quantize_module(model, **options)
    assert list(model.state_dict()) == keys


def test_bad_operands(device):
    layer = nn.quantize_module(nn.Linear(3, 2)).to(device)
    with pytest.raises(ValueError, match=r"\(1, 4\).*\(2, 3\)"):
        layer(singe.ones(1, 4, device=device))
    with pytest.raises(TypeError, match="stands for float32"):
        layer(singe.ones(1, 3, device=device).double())
    with pytest.raises(IndexError, match="out of range"):
        F.embedding(singe.tensor([2], device=device), layer.weight).numpy()
