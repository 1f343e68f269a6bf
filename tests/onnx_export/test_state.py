"""State between calls is refused, and an export leaves the model and other threads as they were."""

import collections
import types
from concurrent.futures import ThreadPoolExecutor

import pytest

import singe
from singe import nn
from singe.nn._hooks import global_hooks
from singe.record.onnx import ExportError, load_onnx
from support.exporting import check_export, exported, operators

X = singe.ones(2, 6)


class Stateful(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.register_buffer("total", singe.zeros(6))
        self.step, self.cache, self.drop = step, {}, nn.Dropout()

    def forward(self, x):
        self.step(self, x)
        return self.drop(x) + self.total


@pytest.mark.parametrize(
    "step",
    [
        lambda self, x: self.total.add_(x.sum(0)),
        lambda self, x: self.total[:2].copy_(x[0, :2]),
        lambda self, x: setattr(self, "total", self.total + 1),
        lambda self, x: setattr(self.total, "data", self.total + x[0]),
    ],
)
def test_state_between_calls_is_refused_and_kept(step, device):
    model = Stateful(step).to(device)
    with pytest.raises(
        ExportError, match=f"(?s)changes 'total'.*line {step.__code__.co_firstlineno}"
    ):
        exported(model, singe.ones(2, 6, device=device))
    assert model.total.tolist() == [0] * 6


class Rotary(nn.Module):
    """It has a table for some length, and makes another for a longer input."""

    def __init__(self, length, stretches=False):
        super().__init__()
        self.stretches = stretches
        self.fill(length, 1)

    def fill(self, length, rate):
        self.register_buffer("table", singe.outer(singe.arange(length) * rate, X[0] / 7).cos())

    def forward(self, x):
        if len(x) > len(self.table):
            self.fill(len(x), 64 / len(x) if self.stretches else 1)
        return x * self.table[: len(x)]


def test_a_table_that_grows_with_the_input_is_computed_in_the_file():
    check_export(Rotary(64), X, singe.randn(64, 6), singe.randn(90, 6), axes=[("length",)])


def test_a_table_that_changes_as_it_grows_is_refused():
    with pytest.raises(ExportError, match=r"'length' .* branches"):
        exported(Rotary(64, stretches=True), X, [("length",)])


def test_tables_are_compared_far_from_the_branch_too():
    def model(x):
        places = singe.arange(len(x))
        return x * (places % 9000 if len(x) > 8 else places)

    check_export(model, singe.ones(6), singe.ones(9009), axes=[("length",)])


def test_a_table_for_the_last_size_may_be_there_from_an_earlier_call():
    def step(self, x):
        if self.total.shape != x.shape:
            self.total = singe.arange(x.numel()).view(x.shape)

    model = Stateful(step)
    model(X)
    check_export(model, X, singe.randn(3, 4), axes=[("height", "width")])


class Frozen(dict):
    update = None


def test_the_model_is_left_as_it_was():
    model = Stateful(lambda self, x: self.cache.update(last=x * singe.rand(6)))
    model.config, state = Frozen(width=6), singe.get_rng_state()
    proto = exported(model, singe.ones(2, 6), [("batch",)])
    assert (
        model.training
        and model.drop.training
        and model.cache == {}
        and model.config == {"width": 6}
    )
    assert singe.equal(state, singe.get_rng_state())
    assert [node.op_type for node in proto.graph.node] == ["Add", "Identity"]


def test_a_size_that_outlives_the_export_is_a_plain_number():
    seen = []
    exported(lambda x: seen.append(len(x)) or x, singe.ones(5), [("batch",)])
    assert [int(seen[0]), seen[0] * 2, len(range(seen[0]))] == [5, 10, 5]


def test_the_modules_that_a_function_names_are_in_evaluation_mode_and_keep_their_names():
    net = nn.Sequential(nn.Linear(6, 2), nn.Dropout())
    proto = exported(lambda x: net(x).softmax(1), X)
    assert [node.op_type for node in proto.graph.node] == ["Gemm", "Softmax", "Identity"]
    assert {each.name for each in proto.graph.initializer} == {"net.0.weight", "net.0.bias"}
    assert net.training


def test_so_are_those_that_it_reaches_through_other_objects():
    net = Stateful(lambda self, x: self.cache.update(last=x))
    parts = {"net": net, "heads": [nn.Linear(6, 6), nn.Linear(6, 2)]}
    first, second = parts["heads"]
    proto = exported(lambda x: parts["heads"][1](parts["heads"][0](parts["net"](x))), X, [("n",)])
    assert operators(proto) == {"Add", "Gemm", "Identity"}
    assert net.training and net.drop.training and net.cache == {} and not global_hooks
    imported = load_onnx(proto)
    assert len([*imported.parameters()]) == 4 and "Stateful.total" in imported.state_dict()
    assert singe.allclose(imported(X)[0], second(first(X)))


def test_so_is_one_whose_own_method_it_calls():
    class Encoder(nn.Sequential):
        def encode(self, x):
            return self[0](nn.functional.dropout(x, 0.5, self.training))

    nets = [Encoder(nn.Linear(6, 2))]
    assert operators(exported(lambda x: nets[0].encode(x), X)) == {"Gemm", "Identity"}
    assert nets[0].training


def test_so_is_one_whose_method_calls_no_layer():
    class Scaler(nn.Module):
        def scale(self, x):
            return x * (3 if self.training else 2)

    nets = [Scaler()]
    assert singe.equal(load_onnx(exported(lambda x: nets[0].scale(x), X))(X)[0], X * 2)
    assert nets[0].training


def test_a_function_may_make_modules():
    def model(x):
        layer = nn.Linear(6, 6, bias=False)
        layer.weight = nn.Parameter(x.T @ x)
        return nn.LayerNorm(6)(nn.Softmax(1)(layer(x)))

    check_export(model, singe.randn(2, 6), singe.randn(3, 6), axes=[("n",)], tolerance=1e-4)


class Merging(nn.Linear):
    """As LoRA's layers do, it holds its update in its weight during evaluation."""

    def train(self, mode=True):
        if mode != self.training:
            self.weight.data += -1 if mode else 1
        return super().train(mode)


@pytest.mark.parametrize("is_named", [True, False])
def test_modes_are_changed_by_way_of_train(is_named):
    nets = [nn.Sequential(Merging(6, 2), nn.Dropout().eval())]
    before = nets[0](X)
    imported = load_onnx(exported(nets[0] if is_named else lambda x: nets[0](x), X, [("n",)]))
    assert [each.training for each in nets[0].modules()] == [True, True, False]
    assert singe.allclose(nets[0](X), before, atol=1e-5)
    assert singe.allclose(imported(X)[0], before + 6, atol=1e-5)


class Streaming(nn.Module):
    def __init__(self):
        super().__init__()
        self.frames = collections.deque(maxlen=3)

    def forward(self, x):
        self.frames.append(x)
        return singe.stack([*self.frames]).mean(0)


def test_state_in_pythons_objects_is_refused():
    model = Streaming()
    line = Streaming.forward.__code__.co_firstlineno + 2
    with pytest.raises(ExportError, match=f"(?s)called again.*line {line}"):
        exported(model, X)
    assert not model.frames


def test_a_cache_in_an_object_that_the_model_holds_is_put_back():
    def step(self, x):
        self.memory.layers[0].last = x
        self.memory.calls += 1

    model = Stateful(step)
    model.memory = types.SimpleNamespace(layers=[types.SimpleNamespace(last=None)], calls=0)
    exported(model, X, [("batch",)])
    assert model.memory.layers[0].last is None and model.memory.calls == 0


def test_other_threads_go_on_as_ever():
    def elsewhere(memory):
        others[0](X)
        memory.served += 1
        return others[0].training, max.__name__, min(iter([3, 2]), default=0)

    def model(x):
        seen.add(pool.submit(elsewhere, net.memory).result())
        return net(x)

    net, others, seen = nn.ReLU(), [nn.Dropout()], set()
    net.memory = types.SimpleNamespace(served=0)
    with ThreadPoolExecutor(1) as pool:
        exported(model, X)
    assert seen == {(True, "max", 2)} and net.memory.served > 0
