"""The passes, the module's state, functions, control flow and external data."""

import pickle
from pathlib import Path

import numpy as np
import onnx
import pytest

import singe
from singe._engine.tape import Tape
from singe.record.onnx import load_onnx
from support.onnx_models import assert_matches_onnxruntime, normal, parsed

FLATTEN = """g (float[%s, 2, 3] x) => (float[?, ?] y) {
    y = Reshape(copy, shape)
    shape = Concat <axis = 0> (batch, rest)
    batch = Shape <end = 1> (doubled)
    rest = Neg(one)
    one = Constant <value_ints = [1]> ()
    copy = Identity(doubled)
    doubled = Add(x, x)
    unused = Exp(x)
}"""


def operators(module):
    return [node.op_type for node in module._graph.nodes]


def test_nodes_are_sorted_and_what_is_constant_is_folded():
    free, fixed = load_onnx(parsed(FLATTEN % "N")), load_onnx(parsed(FLATTEN % 4))
    assert operators(free) == ["Add", "Shape", "Concat", "Reshape"]
    assert operators(fixed) == ["Add", "Reshape"]
    x = normal(4, 2, 3)
    for module in (free, fixed):
        np.testing.assert_array_equal(module(x)[0], 2 * x.reshape(4, 6))


def test_shape_arithmetic_does_not_split_a_jitted_call(device, monkeypatch):
    flushed, flush = [], Tape.flush
    monkeypatch.setattr(Tape, "flush", lambda tape, **kw: (flushed.append(tape), flush(tape, **kw)))
    module = singe.jit(load_onnx(parsed(FLATTEN % "N")).to(device))
    for batch in (2, 5, 2):
        x = singe.ones(batch, 2, 3, device=device)
        flushed.clear()
        assert module(x)[0].shape == (batch, 6)
        assert [type(tape) for tape in flushed].count(Tape) == 1


def test_a_huge_constant_is_not_built_at_load():
    text = "g () => (float[?] y) { y = ConstantOfShape(size) }"
    assert operators(load_onnx(parsed(text, size=[2**40]))) == ["ConstantOfShape"]


def test_statistics_and_settings_are_not_trained():
    text = """g (float[N, 2, 2, 2] x) => (float[N, 2, 4, 4] y) {
        normal = BatchNormalization(x, scale, bias, mean, variance)
        squared = Pow(normal, exponent)
        floored = Max(squared, lowest)
        scales = Mul(halves, two)
        y = Resize(floored, , scales)
    }"""
    vectors = {name: abs(normal(2)) for name in ("scale", "bias", "mean", "variance")}
    numbers = {"exponent": 2, "lowest": -np.inf, "two": 2, "halves": [0.5, 0.5, 1, 1]}
    model = parsed(text, **vectors, **{k: np.float32(v) for k, v in numbers.items()})
    module = load_onnx(model)
    assert [name for name, _ in module.named_parameters()] == ["scale", "bias"]
    assert list(module.state_dict()) == [*vectors, "exponent", "lowest"]
    assert_matches_onnxruntime(model, {"x": normal(3, 2, 2, 2)})


def test_what_torch_export_did_not_call_a_parameter_is_not_trained():
    text = "g () => (float[2] y) { y = Sum(gain, table, val_1, val_2) }"
    number = np.float32(1)
    model = parsed(text, gain=number, table=normal(2), val_1=number, val_2=normal(2))
    model.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="p_gain: PARAMETER target='gain'\nb_table: BUFFER target='table' persistent=True",
    )
    assert [name for name, _ in load_onnx(model).named_parameters()] == ["gain", "val_2"]


def test_state_keeps_the_files_names_where_it_can():
    names = ["fc.0.weight", "onnx::Conv_7", "fc", "train", "a..b", "training.x", "forward"]
    model = parsed("g () => (float[1] y) { y = Sum() }", **dict.fromkeys(names, np.ones(1, "f")))
    model.graph.node[0].input.extend(names)
    module = load_onnx(model)
    renamed = {"fc_", "train_", "a._.b", "training_.x", "forward_"}
    assert set(module.state_dict()) == {*names[:2], *renamed}
    module.fc.get_submodule("0").weight = singe.nn.Parameter(singe.zeros(1))
    assert module.eval()()[0].item() == 6


def test_a_write_to_a_result_reaches_nothing_else():
    text = "g (float[2] x) => (float[2] same, int64[1] size) { same = Identity(x) size = Shape(x) }"
    module, x = load_onnx(parsed(text)), singe.ones(2)
    for result in module(x):
        result.zero_()
    assert [each.tolist() for each in module(x)] == [[1, 1], [2]]


def test_an_initializer_that_is_listed_as_an_input_is_a_parameter():
    model = parsed("g (float[2] w, float[2] x) => (float[2] y) { y = Mul(w, x) }", w=normal(2))
    module = load_onnx(model)
    assert (module.input_names, module.output_names) == (("x",), ("y",))
    assert module.w.requires_grad


def test_it_follows_casts_and_autocast():
    model = parsed("g (float[2, 2] x) => (float[2, 2] y) { y = MatMul(x, w) }", w=normal(2, 2))
    assert load_onnx(model).double()(np.eye(2))[0].dtype == singe.float64
    with singe.autocast("cpu", dtype=singe.bfloat16):
        assert load_onnx(model)(singe.eye(2))[0].dtype == singe.bfloat16


def test_local_functions_nest_and_pass_attributes(device):
    text = """g (float[N] x) => (float[N] y) {
        a = local.twice <slope = 0.5> (x)
        y = local.leaky(a)
    }
    <domain: "local", opset_import: ["" : 21, "local" : 1]>
    twice <slope> (x) => (y) {
        a = local.leaky <slope: float = @slope> (x)
        y = local.leaky <slope: float = @slope> (a)
    }
    <domain: "local", opset_import: ["" : 21]>
    leaky <slope: float = 0.25> (x) => (y) { y = LeakyRelu <alpha: float = @slope> (x) }"""
    x = singe.tensor([-16.0, 3.0], device=device)
    assert load_onnx(parsed(text))(x)[0].tolist() == [-1, 3]


def test_a_function_body_trains_and_survives_pickling():
    text = "g (float[N, 3] x) => (float[N, 3] y) { y = RMSNormalization(x, w) }"
    module = load_onnx(parsed(text, 23, w=normal(3)))
    module(normal(2, 3))
    twin = pickle.loads(pickle.dumps(module))
    twin(np.full((4, 3), 5, "f"))[0].sum().backward()
    np.testing.assert_allclose(twin.w.grad, 4, rtol=1e-5)


GROW = """g (float x, int64 most) => (float y, float[?] history) {
    start = Constant <value = bool {1}> ()
    y, history = Loop(most, start, x) <body = step (int64 i, bool on, float a) => (bool go, float b, float seen) {
        limit = Constant <value_float = 10.0> ()
        negative = Less(a, zero)
        b = If(negative) <
            then_branch = flip () => (float r) { r = Neg(a) },
            else_branch = grow () => (float r) { r = Mul(a, rate) }
        >
        go = Less(b, limit)
        seen = Identity(a)
    }>
}"""  # noqa: E501


@pytest.mark.parametrize("jit", [False, True])
def test_control_flow_follows_the_data(jit, device):
    model = parsed(GROW, rate=np.float32(3), zero=np.float32(0))
    runs = [(-1, 9), (1, 2), (1, 0)]
    feeds = [{"x": np.array(x, "f"), "most": np.array(most)} for x, most in runs]
    assert_matches_onnxruntime(model, *feeds, device=device, jit=jit)
    module = load_onnx(model).to(device)
    (singe.jit(module) if jit else module)(**feeds[0])[0].backward()
    assert module.rate.grad.item() == 3 * 3**2


UNSIGNED = {
    "loop": """g (uint32[2] n, float x) => (uint32[2] m, float y, uint32[?, 2] seen) {
        m, y, seen = Loop(two, , n, x) <body = step (int64 i, bool on, uint32[2] a, float f)
            => (bool go, uint32[2] doubled, float squared, uint32[2] row) {
            go = Identity(on)  doubled = Add(a, a)  squared = Mul(f, f)  row = Div(doubled, a)
        }>
    }""",
    "scan": """g (uint32[2] n, float x) => (float y, uint32[2] seen) {
        y, seen = Scan(x, n) <num_scan_inputs = 1, body = step (float f, uint32 a)
            => (float squared, uint32 doubled) { squared = Mul(f, f)  doubled = Add(a, a) }>
    }""",
    "others": """g (uint32[2] n, float x) => (uint32[2] same, uint32[1, 2] row) {
        boxed = Optional(n)  same = OptionalGetElement(boxed)
        list = SequenceConstruct(n)  row = ConcatFromSequence <axis = 0, new_axis = 1> (list)
    }""",
}


@pytest.mark.parametrize("name", UNSIGNED)
def test_an_unsigned_value_keeps_its_dtype_and_leaves_the_others_theirs(name):
    inputs = {"n": np.uint32([2**31 + 1, 3]), "x": np.array(1.5, "f")}
    assert_matches_onnxruntime(parsed(UNSIGNED[name], two=2), inputs)


def test_weights_inside_a_branch_are_parameters():
    text = """g (bool c) => (float[1] y) { y = If(c) <
        then_branch = a () => (float[1] r) <float[1] w = {2}> { r = Neg(w) },
        else_branch = b () => (float[1] r) <float[1] w = {5}> { r = Neg(w) }
    > }"""
    module = load_onnx(parsed(text))
    assert [module(flag)[0].item() for flag in (True, False)] == [-2, -5]
    assert len(list(module.parameters())) == 2


def test_external_data_in_the_hubs_shared_store(tmp_path):
    weight = normal(40)
    model = parsed("g () => (float[40] y) { y = Neg(w) }", w=weight)
    snapshot = tmp_path / "models--a--b" / "snapshots" / "commit"
    snapshot.mkdir(parents=True)
    options = {"save_as_external_data": True, "location": "m.data", "size_threshold": 0}
    onnx.save(model, snapshot / "m.onnx", **options)
    for number, file in enumerate(list(snapshot.iterdir())):
        (folder := tmp_path / "blobs" / str(number)).mkdir(parents=True)
        file.symlink_to(file.rename(folder / "hash"))
    np.testing.assert_array_equal(load_onnx(snapshot / "m.onnx")()[0], -weight)


def test_external_data(tmp_path):
    weights = {"v": normal(40), "w": normal(1, 40)}
    model = parsed("g () => (float[1, 40] y) { y = Add(v, w) }", **weights)
    onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, size_threshold=0)
    np.testing.assert_array_equal(load_onnx(tmp_path / "m.onnx")()[0], sum(weights.values()))

    (snapshot := tmp_path / "snapshot").mkdir()  # links to both files, as in a Hub cache
    for file in filter(Path.is_file, tmp_path.iterdir()):
        (snapshot / file.name).symlink_to(file)
    np.testing.assert_array_equal(load_onnx(snapshot / "m.onnx")()[0], sum(weights.values()))
