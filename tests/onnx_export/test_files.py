"""The arguments of `save_onnx`, and the files that it writes."""

import collections
import dataclasses
import io
import os
import types

import numpy as np
import onnx
import pytest

import singe
from singe import nn
from singe.record.onnx import ExportError, load_onnx, save_onnx
from singe.record.onnx._export import files
from support.exporting import check_export, exported, session_of
from support.other_code import singe_run

X = singe.ones(2, 3)


def names_and_shapes(values):
    return {
        x.name: [d.dim_param or d.dim_value for d in x.type.tensor_type.shape.dim] for x in values
    }


def nested(x, pair, scale=1.0, *, mask=None, unused=None):
    return {"sum": (x + pair[0] * pair[1]["w"]) * scale, "rest": (None, mask, x)}


def test_names_come_from_parameters_and_keys(tmp_path):
    args, kwargs = (X, (X, {"w": X[0]}), 2.0), {"mask": X > 0, "unused": X}
    axes = {"x": {0: "n"}, "pair_0": {-2: "n"}, "mask": [1], "sum": {0: "rows"}}
    save_onnx(nested, args, tmp_path / "m.onnx", kwargs, dynamic_axes=axes)
    graph = onnx.load(tmp_path / "m.onnx").graph
    masks = [2, "mask_dynamic_axes_1"]
    assert names_and_shapes(graph.input) == {
        "x": ["n", 3], "pair_0": ["n", 3], "pair_1_w": [3], "mask": masks, "unused": [2, 3],
    }  # fmt: skip
    assert names_and_shapes(graph.output) == {
        "sum": ["rows", 3],
        "rest_1": masks,
        "rest_2": ["n", 3],
    }
    found = load_onnx(tmp_path / "m.onnx")(X, 2 * X, 3 * X[0], X < 0, X)
    assert [each.sum().item() for each in found] == [6 * 14, 0, 6]


@dataclasses.dataclass(frozen=True, slots=True)
class Batch:
    image: singe.Tensor
    scale: np.float32


def test_arguments_and_results_may_be_dataclasses_mappings_and_numpys_numbers():
    def model(batch, extra, fixed):
        total = batch.image * batch.scale + extra["shift"] - fixed["mean"]
        return collections.UserDict({"batch": Batch(total, batch.scale)})

    args = (
        Batch(X, np.float32(2)),
        collections.UserDict(shift=X),
        types.MappingProxyType({"mean": X}),
    )
    imported = load_onnx(exported(model, args))
    assert imported.input_names == ("batch_image", "extra_shift", "fixed_mean")
    assert imported.output_names == ("batch_image_", "batch_scale")
    assert [each.max().item() for each in imported(3 * X, 5 * X, X)] == [10, 2]
    assert args[0].image is args[1]["shift"] is X


def test_an_empty_key_is_given_a_name():
    assert load_onnx(exported(lambda x: {"": -x}, X)).output_names == ("_",)


def test_an_axis_may_have_the_name_of_a_computed_size():
    proto = check_export(lambda x: x.flatten(), X, singe.ones(5, 3), axes=[("size2",)])
    assert names_and_shapes(proto.graph.output)["output"] != ["size2"]


def test_keywords_keep_their_names_in_any_order():
    file = io.BytesIO()
    save_onnx(lambda a, b: a - b, ({"b": X, "a": X},), file, input_names=["a", "b"])
    assert load_onnx(onnx.load_from_string(file.getvalue()))(a=3 * X, b=X)[0].max() == 2


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"args": X.numpy()}, TypeError, "'input' is of the type ndarray"),
        ({"f": None}, TypeError, "a path or an open file"),
        ({"kwargs": True}, TypeError, "kwargs must be a dict"),
        ({"input_names": "x"}, TypeError, "a list of names"),
        ({"input_names": ["a", "b"]}, ValueError, "2 names, for 1"),
        ({"input_names": ["a"], "output_names": ["a"]}, ValueError, "two are 'a'"),
        ({"dynamic_axes": {"x": [0]}}, ValueError, r"'x', but the inputs are \['input'\]"),
        ({"dynamic_axes": {"input": [2]}}, ValueError, "axis 2 of 'input'"),
        ({"dynamic_axes": {"input": "batch"}}, TypeError, "must be like"),
        ({"dynamic_axes": {"input": {0: "n", 1: "n"}}}, ValueError, "size 2, but 3"),
        ({"opset_version": 11}, ValueError, "from 14"),
        ({"export_params": False}, NotImplementedError, "export_params=False"),
        ({"dynamic_shapes": ({0: "n"},)}, NotImplementedError, "give dynamic_axes"),
        ({"opset": 17}, TypeError, "no argument 'opset'"),
        ({"f": io.BytesIO(), "external_data": True}, ValueError, "needs a path"),
        ({"model": nn.LazyLinear(2)}, ValueError, "call the model once"),
        ({"model": lambda x: None}, TypeError, "must return tensors"),
        ({"model": nn.Linear(3, 2, device="meta"), "args": X.to("meta")}, ValueError, "meta"),
    ],
)
def test_bad_arguments(options, error, message, tmp_path):
    with pytest.raises(error, match=message):
        save_onnx(**{"model": nn.Linear(3, 2), "args": X, "f": tmp_path / "m.onnx"} | options)
    assert not os.listdir(tmp_path)


def test_an_output_that_is_no_tensor_is_left_out_with_a_warning():
    with pytest.warns(UserWarning, match="leaves out the output 'output_1'") as warned:
        assert len(exported(lambda x: (x, object()), X).graph.output) == 1
    assert len(warned) == 1


def test_state_keeps_its_names_ties_and_roles():
    class Tied(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.head = nn.Embedding(5, 3), nn.Linear(3, 5)
            self.head.weight = self.table.weight
            self.register_buffer("mean", singe.ones(3))

        def forward(self, ids):
            return self.head(self.table(ids) * 0.5 - self.mean)

    model = singe.jit(Tied())
    shared = model.table.weight.detach().numpy()
    imported = load_onnx(check_export(model, singe.tensor([[1, 4]])))
    shared[:] = 7
    assert model.head.weight.min() == 7
    assert set(dict(imported.named_parameters())) == {"table.weight", "head.bias"}
    assert set(imported.state_dict()) == {"table.weight", "head.bias", "mean"}


def test_random_numbers_stay_random():
    session = session_of(exported(singe.randn_like, X, [("batch",)]).SerializeToString())
    first, second = (session.run(None, {"in0": np.ones((2000, 3), "f4")})[0] for _ in range(2))
    assert abs(first.std() - 1) < 0.1 and abs((first * second).mean()) < 0.1


@pytest.mark.parametrize(("dtype", "tolerance"), [(singe.float16, 1e-2), (singe.float64, 1e-9)])
def test_other_precisions(dtype, tolerance):
    layers = nn.Conv1d(2, 4, 3), nn.ReLU(), nn.MaxPool1d(2), nn.Linear(3, 5), nn.LayerNorm(5)
    inputs = [singe.randn(n, 2, 8).to(dtype) for n in (2, 3)]
    check_export(nn.Sequential(*layers).to(dtype), *inputs, axes=[("batch",)], tolerance=tolerance)


def test_past_the_limit_the_weights_are_beside_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MOST_IN_ONE_FILE", 1 << 20)
    model = nn.Sequential(nn.Linear(3, 600), nn.Linear(600, 600), nn.Linear(600, 2))
    with pytest.raises(ValueError, match="allow external_data"):
        save_onnx(model, X, tmp_path / "a" / "m.onnx", external_data=False)
    save_onnx(model, X, tmp_path / "a" / "m.onnx")
    path = (tmp_path / "a").rename(tmp_path / "b") / "m.onnx"
    assert sorted(os.listdir(path.parent)) == ["m.onnx", "m.onnx.data"]
    assert path.stat().st_size < 4096
    onnx.checker.check_model(path, full_check=True)
    for found in (session_of(path).run(None, {"input": X.numpy()}), load_onnx(path)(X)):
        np.testing.assert_allclose(np.asarray(found[0]), model(X).numpy(), atol=1e-5)


def test_the_weights_are_beside_a_link_to_the_file(tmp_path):
    model, link = nn.Linear(3, 400), tmp_path / "latest.onnx"
    link.symlink_to(tmp_path / "store" / "v1.onnx")
    save_onnx(model, X, link, external_data=True)
    (found,) = session_of(link).run(None, {"input": X.numpy()})
    np.testing.assert_allclose(found, model(X).numpy(), atol=1e-5)


@pytest.mark.parametrize("failing", [0, 1])
def test_a_full_disk_leaves_both_old_files(failing, tmp_path, monkeypatch):
    save_onnx(nn.Linear(3, 400), X, tmp_path / "m.onnx", external_data=True)
    before, syncs = {each.name: each.read_bytes() for each in tmp_path.iterdir()}, []

    def fsync(descriptor):
        syncs.append(descriptor)
        if len(syncs) > failing:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(OSError, match="No space"):
        save_onnx(nn.Linear(3, 500), X, tmp_path / "m.onnx", external_data=True)
    assert {each.name: each.read_bytes() for each in tmp_path.iterdir()} == before


def test_it_is_torch_onnx_export_under_singe_run(tmp_path):
    program = """
import torch, transformers
config = transformers.MixtralConfig(
    vocab_size=20, hidden_size=8, intermediate_size=8, num_hidden_layers=1, num_attention_heads=2,
    num_key_value_heads=1, num_local_experts=4, use_cache=False, sliding_window=3,
)
model = transformers.MixtralForCausalLM(config).eval()
torch.onnx.export(
    model, (torch.ones(1, 4).long(),), "m.onnx", input_names=["ids"], opset_version=18,
    dynamic_axes={"ids": [0, 1]}, export_params=True, do_constant_folding=True,
    training=torch.onnx.TrainingMode.EVAL,
)
assert not torch.onnx.is_in_onnx_export()
ids = torch.randint(20, (3, 7))
import numpy
numpy.savez("expected.npz", ids=ids.numpy(), logits=model(ids).logits.detach().numpy())

def sizes(x):
    half = torch.sym_int(torch.sym_float(len(x)) / 2)
    return half, torch.sym_min(half, 3), torch.sym_max(half, 3)

torch.onnx.export(sizes, torch.ones(4), "sizes.onnx", dynamic_axes={"x": [0]})
"""
    (tmp_path / "export.py").write_text(program)
    singe_run("export.py", cwd=tmp_path)
    expected = np.load(tmp_path / "expected.npz")
    (found,) = session_of(tmp_path / "m.onnx").run(["logits"], {"ids": expected["ids"]})
    np.testing.assert_allclose(found, expected["logits"], atol=1e-6)
    assert session_of(tmp_path / "sizes.onnx").run(None, {"x": np.ones(9, "f4")}) == [4, 3, 4]


def test_a_cache_may_be_empty_in_the_example():
    pairs = [(singe.randn(past, 3), singe.randn(new, 3)) for past, new in [(0, 2), (4, 1)]]
    check_export(lambda *parts: singe.cat(parts).cumsum(0), *pairs, axes=[("past",), ("new",)])


def test_a_model_may_take_only_an_empty_cache():
    with pytest.raises(ExportError, match="'past' can't stay dynamic"):
        exported(lambda x: x.view(0, 3), singe.ones(0, 3), [("past",)])


def test_a_branch_on_an_empty_example_is_seen():
    with pytest.raises(ExportError, match=r"'past' .* branches"):
        exported(lambda past, x: x if len(past) else -x, (singe.ones(0), X), [("past",)])
