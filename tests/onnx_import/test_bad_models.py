"""Bad models and bad inputs, from Python and from `singe inspect`."""

import sys

import numpy as np
import onnx
import pytest

from singe.cli import main
from singe.record import RecordError
from singe.record.onnx import load_onnx
from support.onnx_models import normal, parsed

LAYER = 'g (float[batch, 3] x) => (float[batch, 2] y) { h = MatMul(x, w)  ["last"] y = Relu(h) }'
STRANGE = """g (float[2] x, bool c) => (float[2] y) {
    ["first"] a = local.Mystery(x)
    ["second"] b = local.Mystery(a)
    ["third"] d = Pad <mode = "mirror"> (b, b)
    y = If(c) <
        then_branch = t () => (float[2] r) { ["inner"] r = ImageDecoder(d) },
        else_branch = e () => (float[2] r) { ["odd"] r = Relu <slope = 2> (d) }
    >
}"""
COMPLAINTS = [
    "local.Mystery (opset 1): 'first', 'second'",
    "Pad (opset 21, mode='mirror'): 'third'",
    "ImageDecoder (opset 21): 'inner'",
    "Relu (opset 21, unknown attribute 'slope'): 'odd'",
]


@pytest.fixture
def layer():
    return parsed(LAYER, w=normal(3, 2))


def test_all_that_is_unsupported_is_reported_at_once():
    with pytest.raises(RecordError) as caught:
        load_onnx(parsed(STRANGE))
    assert [line.strip() for line in str(caught.value).splitlines()[1:]] == COMPLAINTS


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ('["p"] y = Add(x, z)  ["q"] z = Neg(y)', 21, "a cycle, through the nodes '[pq]', '[pq]'"),
        ("y = Identity(y)", 21, "a cycle"),
        ("y = Add(x, z)", 21, "nothing defines the value 'z'"),
        ("z = Neg(x)", 21, "nothing defines the value 'y'"),
        ("y = Neg(x)  y = Abs(x)", 21, "defines the value 'y' twice"),
        ("y = Add(x)", 21, "Add .opset 21, with 1 inputs"),
        ("y = Concat(x, x)", 21, "Concat .opset 21, missing .* 'axis'"),
        ("y = Add(x, x)", 6, "older than 7"),
        ("y = Add(x, x)", 999, "upgrade it"),
        ("y = Cast <to = 8> (x)", 21, "string tensors"),
    ],
)
def test_a_malformed_graph(nodes, opset, message):
    with pytest.raises(RecordError, match=message):
        load_onnx(parsed(f"g (float[2] x) => (float[2] y) {{ {nodes} }}", opset))


@pytest.mark.parametrize(("last", "message"), [("local.f0", "a cycle"), ("Neg", "1,000,000 nodes")])
def test_functions_that_would_never_finish_inlining(last, message):
    callees = [*(f"local.f{level}" for level in range(1, 40)), last]
    functions = "".join(
        f'<domain: "local", opset_import: ["" : 21, "local" : 1]>'
        f"f{level} (x) => (y) {{ a = {callee}(x)  y = {callee}(a) }}"
        for level, callee in enumerate(callees)
    )
    with pytest.raises(RecordError, match=message):
        load_onnx(parsed("g (float x) => (float y) { y = local.f0(x) }" + functions))


def test_a_file_cut_anywhere(layer, tmp_path):
    del layer.opset_import[1:]
    whole, path = layer.SerializeToString(), tmp_path / "cut.onnx"
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        with pytest.raises(RecordError, match=r"cut\.onnx: .*truncated"):
            load_onnx(path)


def test_what_is_not_a_model(layer, tmp_path):
    with pytest.raises(FileNotFoundError, match="no such file"):
        load_onnx(tmp_path / "absent.onnx")
    with pytest.raises(TypeError, match=r"a path or an onnx\.ModelProto, not GraphProto"):
        load_onnx(layer.graph)
    layer.graph.initializer[0].raw_data = bytes(8)
    with pytest.raises(RecordError, match="the data of 'w' is truncated"):
        load_onnx(layer)


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../outside.bin", "outside the model's folder"),
        ("{root}/outside.bin", "outside the model's folder"),
        ("link.bin", "outside the model's folder"),
        ("absent.bin", "missing"),
        ("short.bin", "truncated: it has 5 bytes of 24"),
    ],
)
def test_bad_external_data(layer, tmp_path, location, message):
    folder, weight = tmp_path / "model", layer.graph.initializer[0]
    folder.mkdir()
    (tmp_path / "outside.bin").write_bytes(weight.raw_data)
    (folder / "short.bin").write_bytes(bytes(5))
    (folder / "link.bin").symlink_to(tmp_path / "outside.bin")
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location.format(root=tmp_path))
    weight.external_data.add(key="length", value="24")
    (folder / "m.onnx").write_bytes(layer.SerializeToString())
    with pytest.raises(RecordError, match=f"the external data of 'w', .* is {message}"):
        load_onnx(folder / "m.onnx")
    with pytest.raises(RecordError, match="pass the model's path"):
        load_onnx(layer)


@pytest.mark.parametrize(
    ("args", "kwargs", "error", "message"),
    [
        ((), {}, TypeError, r"missing input 'x'; the model takes 'x' \(float32 \[batch, 3\]\)"),
        ((), {"X": normal(1, 3)}, TypeError, "unknown input 'X'"),
        ((normal(1, 3),), {"x": normal(1, 3)}, TypeError, "'x' is given twice"),
        ((normal(1, 3),) * 2, {}, TypeError, "got 2 inputs"),
        ((normal(1, 4),), {}, ValueError, r"'x' must be float32 \[batch, 3\], .* \[1, 4\]"),
        ((normal(3),), {}, ValueError, r"has the shape \[3\]"),
        ((np.ones((1, 3)),), {}, TypeError, "'x' must be float32, not float64"),
    ],
)
def test_bad_inputs(layer, args, kwargs, error, message):
    with pytest.raises(error, match=message):
        load_onnx(layer)(*args, **kwargs)


def test_an_error_in_a_run_names_the_node():
    module = load_onnx(parsed(LAYER, w=normal(5, 2)))
    with pytest.raises(ValueError, match=r"MatMul node 'h': .*inner sizes differ"):
        module(normal(1, 3))


@pytest.fixture
def inspect(tmp_path, monkeypatch, capsys):
    def run(model, *options):
        onnx.save(model, "m.onnx")
        return main(["inspect", "m.onnx", *options]), *capsys.readouterr()

    monkeypatch.chdir(tmp_path)
    return run


def test_inspect(inspect, layer):
    assert inspect(layer)[1].splitlines() == [
        "m.onnx (opset 21, local 1)",
        "inputs",
        "  x  float32 [batch, 3]",
        "outputs",
        "  y  float32 [batch, 2]",
        "operators",
        "  MatMul  1",
        "  Relu    1",
        "every operator is supported",
        "1 parameter, 6 values",
    ]
    assert inspect(layer, "--key", "w")[0] == 1


def test_inspect_infers_fixed_shapes(inspect):
    text = "g (float[5, 3] x) => (float[?, ?] y) { y = MatMul(x, w) }"
    assert "  y  float32 [5, 2]\n" in inspect(parsed(text, w=normal(3, 2)))[1]


def test_inspect_lists_what_is_unsupported(inspect):
    status, output, _ = inspect(parsed(STRANGE))
    assert status == 0
    assert "\n  ".join(["unsupported", *COMPLAINTS]) in output


def test_without_the_extra(inspect, layer, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("singe.record.onnx")]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "onnx", None)
    advice = "reading and writing ONNX models needs singe[onnx]: "
    advice += "in singe's folder, run `pip install '.[onnx]'`"
    assert inspect(layer) == (1, "", f"singe inspect: {advice}\n")
