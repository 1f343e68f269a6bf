"""Choosing, renaming and lazily reading the tensors of a file."""

import copy
import io
import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import safetensors.torch
import torch

import singe
from singe.record import PyTorchRecorder, RecordError, SafetensorsRecorder
from support.checkpoints import assert_holds, saved, small_model

load = PyTorchRecorder().load
A, B, C = (torch.full((2,), float(value)) for value in range(3))


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (None, {"nets.ema.w": A, "nets.v1.5.w": B, "runs.0.7.enc.w": C, "runs.0.7.encore": A}),
        ("nets.ema", {"w": A}),
        ("nets.v1.5", {"w": B}),
        ("runs.0.7", {"enc.w": C, "encore": A}),
        ("runs.0.7.enc", {"w": C}),
        ("nets.ema.w", {"": A}),
    ],
)
def test_top_level_key(path, key, expected):
    nets = {"ema": {"w": A}, "v1.5": {"w": B}}
    saved({"nets": nets, "runs": [{7: {"enc.w": C, "encore": A}}], "epoch": 3}, path)
    assert_holds(load(path, top_level_key=key), expected)


def test_a_wrong_key_lists_the_keys_there_are(path):
    saved({"state_dict": {"w": A}, "epoch": 3}, path)
    with pytest.raises(RecordError, match=r"did you mean 'state_dict'.*'state_dict', 'epoch'"):
        load(path, top_level_key="statedict")
    with pytest.raises(RecordError, match="under 'state_dict' are 'w'"):
        load(path, top_level_key="state_dict.model")
    with pytest.raises(RecordError, match="'epoch' holds no tensors"):
        load(path, top_level_key="epoch")


def test_remaps_apply_in_turn_and_filters_see_the_new_names(path):
    saved({"module.conv1.w": A, "module.conv2.w": B, "module.head.w": C}, path)
    remap = [(r"^module\.", ""), (r"^conv(\d)", r"convs.\1")]
    assert_holds(load(path, key_remap=remap), {"convs.1.w": A, "convs.2.w": B, "head.w": C})
    assert_holds(load(path, key_remap=remap, include="^convs", exclude=["2"]), {"convs.1.w": A})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"key_remap": [(r"\d", "")]}, "'a1' and 'a2' collide as 'a'"),
        ({"key_remap": [("(", "")]}, "not a regular expression"),
        ({"key_remap": [("a", r"\2")]}, "can't replace"),
        ({"key_remap": [("(a)", "$1")]}, r"not \$1"),
        ({"include": "b"}, "the names are 'a1', 'a2'"),
    ],
)
def test_bad_selections(path, options, cause):
    with pytest.raises(RecordError, match=cause):
        load(saved({"a1": A, "a2": B}, path), **options)


def test_names_that_flatten_alike_raise(path):
    with pytest.raises(RecordError, match=r"'a\.b'"):
        load(saved({"a.b": A, "a": {"b": B}}, path))


def test_a_record_is_a_lazy_mapping(path, device):
    with load(saved({"weight": B, "tied": B, "bias": C}, path), device=device) as record:
        weight = record["weight"]
    assert weight.device == device
    assert record["tied"] is weight
    assert ("bias" in record, len(record), record.get("other")) == (True, 3, None)
    assert (record.info("bias").shape, record.info("bias").nbytes) == ((2,), 8)
    with pytest.raises(RecordError, match="closed"):
        record["bias"]
    with pytest.raises(KeyError, match="did you mean 'weight'"):
        record["wieght"]


def test_a_write_to_a_records_tensor_is_kept(path):
    record = load(saved({"w": B}, path))
    record["w"].mul_(5)
    assert copy.deepcopy(record)["w"].tolist() == [5, 5]
    assert load(path)["w"].tolist() == [1, 1]
    PyTorchRecorder().save(record, path)
    assert load(path)["w"].tolist() == [5, 5]


def test_a_file_rewritten_in_place_raises(path):
    record = load(saved({"w": A}, path))
    saved({"w": B, "more": C}, path)
    with pytest.raises(RecordError, match="rewritten"):
        record["w"]


def test_threads_share_an_open_file():
    state = {str(index): torch.full((999,), index) for index in range(200)}
    file = saved(state, io.BytesIO())
    file.seek(0)
    record = load(file)
    with ThreadPoolExecutor(4) as pool:
        assert [set(array) for array in pool.map(record.numpy, state)] == [{i} for i in range(200)]


def test_a_record_loads_into_a_model_or_leaves_it_unchanged(path):
    original = torch.nn.Linear(2, 3)
    model = singe.nn.Linear(2, 3)
    before = model.weight.tolist()
    with pytest.raises(RuntimeError, match="bias"):
        model.load_state_dict(load(saved({"weight": original.weight, "bias": A}, path)))
    assert model.weight.tolist() == before

    report = model.load_state_dict(load(saved(original, path), exclude="bias"), strict=False)
    assert report.missing_keys == ["bias"]
    assert model.weight.tolist() == original.weight.tolist()


@pytest.mark.parametrize(
    ("recorder", "save"),
    [(PyTorchRecorder(), torch.save), (SafetensorsRecorder(), safetensors.torch.save_file)],
)
def test_sharded_checkpoints(tmp_path, recorder, save):
    state = small_model().state_dict()
    weight_map = {name: f"shard-{name[0]}" for name in state}
    for shard in set(weight_map.values()):
        save({n: t for n, t in state.items() if weight_map[n] == shard}, tmp_path / shard)
    index = tmp_path / "model.index.json"

    def load_with(extra):
        index.write_text(json.dumps({"weight_map": weight_map | extra}, indent=2))
        return recorder.load(index)

    assert_holds(load_with({}), state)
    for shard, cause in [
        ("gone", "'gone': no such file"),
        ("shard-0", "lacks"),
        ("../x", "outside"),
    ]:
        with pytest.raises(RecordError, match=cause):
            load_with({"extra": shard})
