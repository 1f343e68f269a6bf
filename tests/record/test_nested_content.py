"""`read`, `singe.load` and `singe.save`: everything in a file, with its nesting."""

import argparse
import collections
import enum
import io
import pathlib
import typing

import numpy as np
import pytest
import torch

import singe
from singe.record import PyTorchRecorder, RecordError, StandIn
from support.checkpoints import assert_same_bits, saved

PLAIN = {
    "numbers": [0, -1, 255, 1 << 40, -(1 << 200), 2.5, float("inf"), 1 - 2j, True, None],
    "text": ("", "naïve ☃", b"\0\xff", b"", bytearray(b"ab")),
    (1, "key"): {3: {4, 5}, None: (), "": []},
    "milestones": collections.Counter([30, 30, 80]),
    "ordered": collections.OrderedDict(b=1, a=2),
}


class Settings(dict):
    pass


class Layers(list):
    pass


class Stage(enum.Enum):
    FIT = "fit"


class Pair(typing.NamedTuple):
    first: object
    second: object


@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_values_beside_the_weights(path, protocol):
    arrays = {
        "fortran": np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        "permuted": np.arange(24).reshape(2, 3, 4).transpose(1, 0, 2),
        "big_endian": np.arange(3, dtype=">i4"),
        "labels": np.array(["cat", "dog"]),
        "empty": np.zeros((0, 2)),
        "scalar": np.float32(0.5),
    }
    others = [pathlib.Path("a/b"), torch.Size([2]), torch.device("cuda", 1), collections.deque([1])]
    content = {"plain": PLAIN, "arrays": arrays, "others": others, "dtype": torch.bfloat16}
    read = PyTorchRecorder().read(saved(content, path, pickle_protocol=protocol))
    assert repr(read["plain"]) == repr(PLAIN)
    for name, array in arrays.items():
        assert_same_bits(read["arrays"][name], array)
    assert read["others"] == [pathlib.Path("a/b"), (2,), "cuda:1", collections.deque([1])]
    assert read["dtype"] == singe.bfloat16


@pytest.mark.parametrize("protocol", [1, 2, 4])
def test_unknown_classes_keep_their_data(path, protocol):
    args = argparse.Namespace(lr=0.1, mean=torch.ones(1))
    args.parent = args
    content = {
        "args": args,
        "settings": Settings(width=3, w=torch.ones(1)),
        "layers": Layers([torch.ones(1)]),
        "pair": Pair(1, torch.ones(1)),
        "loops": {Stage.FIT: torch.ones(1)},
    }
    saved(content, path, pickle_protocol=protocol)
    names = ["args.mean", "settings.w", "layers.0", "pair.1", "loops.fit"]
    assert list(PyTorchRecorder().load(path)) == names

    read = PyTorchRecorder().read(path)
    assert isinstance(read["args"], StandIn)
    assert (read["args"].saved_class, read["args"].lr) == ("argparse.Namespace", 0.1)
    assert read["args"].parent is read["args"]
    assert list(vars(read["args"])) == ["lr", "mean", "parent"]
    assert read["settings"]["width"] == 3
    assert read["layers"][0].tolist() == read["pair"].saved_args[1].tolist() == [1]


def test_read_under_a_key_touches_nothing_else(path):
    saved({"dims": {"n_mels": 80}, "weights": torch.ones(2, device="meta")}, path)
    assert PyTorchRecorder().read(path, "dims") == {"n_mels": 80}


def test_save_keeps_nesting_for_singe_and_for_pytorch(path):
    singe.save({"plain": PLAIN, "state": {0: [singe.tensor([1.5])]}, "dtype": singe.int8}, path)
    for content, dtype in [
        (singe.load(path), singe.int8),
        (torch.load(path, weights_only=True), torch.int8),
        (torch.load(path, weights_only=True, mmap=True), torch.int8),
    ]:
        assert repr(content["plain"]) == repr(PLAIN)
        assert content["state"][0][0].tolist() == [1.5]
        assert content["dtype"] == dtype


def test_numpy_values_are_saved_as_tensors_and_numbers(path):
    singe.save([np.arange(6, dtype=">i2").reshape(2, 3).T, np.float32(0.5), np.bool_(True)], path)
    array, *numbers = torch.load(path, weights_only=True)
    assert (array.tolist(), array.dtype) == ([[0, 3], [1, 4], [2, 5]], torch.int16)
    assert repr(numbers) == "[0.5, True]"


def test_parameters_and_gradient_flags_round_trip(path):
    ones = singe.ones(2)
    frozen = singe.nn.Parameter(ones.clone(), requires_grad=False)
    singe.save(
        [singe.nn.Parameter(ones.clone()), frozen, ones.clone().requires_grad_(), ones], path
    )
    for library in (singe, torch):
        flags = [(isinstance(t, library.nn.Parameter), t.requires_grad) for t in library.load(path)]
        assert flags == [(True, True), (True, False), (False, True), (False, False)]


def test_ties_are_kept_and_copies_stay_apart(path):
    weight = singe.arange(4.0)
    state = [weight.detach(), weight.detach(), weight.clone(), weight[:2], weight[2:]]
    singe.save(state, path)
    for library in (singe, torch):
        first, tied, copied, *halves = library.load(path)
        first.add_(1)
        assert (tied.tolist(), copied.tolist()) == ([1, 2, 3, 4], [0, 1, 2, 3])
        assert [half.tolist() for half in halves] == [[0, 1], [2, 3]]


def test_an_optimizer_resumes_from_an_open_file():
    def step(weight, optimizer):
        optimizer.zero_grad()
        (weight * weight).sum().backward()
        optimizer.step()

    weight = singe.nn.Parameter(singe.tensor([1.0, -2.0]))
    optimizer = singe.optim.Adam([weight], lr=0.1)
    step(weight, optimizer)
    file = io.BytesIO()
    singe.save({"weight": weight, "optimizer": optimizer.state_dict()}, file)
    file.seek(0)
    content = singe.load(file)
    resumed = singe.optim.Adam([content["weight"]], lr=5)
    resumed.load_state_dict(content["optimizer"])
    step(weight, optimizer)
    step(content["weight"], resumed)
    assert content["weight"].tolist() == weight.tolist()
    assert not file.closed


def test_map_location(path, device):
    singe.save(singe.ones(2, device=device), path)
    saved_on = str(singe.device(device))
    assert singe.load(path).device == device
    for to_cpu in ("cpu", singe.device("cpu"), {saved_on: "cpu"}, lambda tensor, where: tensor):
        assert singe.load(path, map_location=to_cpu).device == "cpu"
    PyTorchRecorder().save(singe.ones(2, device=device), path)
    assert singe.load(path).device == "cpu"
    assert singe.load(path, device).device == device


def test_what_cannot_be_saved_is_named_and_nothing_is_written(path):
    with pytest.raises(TypeError, match=r"Namespace at 'run\.0'"):
        singe.save({"run": [argparse.Namespace()]}, path, weights_only=True)
    with pytest.raises(TypeError, match="state_dict"):
        PyTorchRecorder().save(singe.nn.Linear(1, 1), path)
    with pytest.raises(TypeError, match=r"lambda.*top level"):
        singe.save({"schedule": lambda step: 1}, path)
    with pytest.raises(ValueError, match="pickle_protocol=2"):
        singe.save(1, path, pickle_protocol=4)
    circular = {}
    circular["self"] = circular
    with pytest.raises(RecordError, match="nested"):
        singe.save(circular, path)
    assert not list(path.parent.iterdir())


def test_large_tensors_are_read_by_several_threads_in_batches(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    monkeypatch.setattr("singe.record._nested._BYTES_A_BATCH", 1 << 20)
    state = {str(n): torch.full((70_000 * (n % 4) + 1,), float(n)) for n in range(12)}
    state |= {"tied": state["3"], "half": state["2"][::2]}
    path = tmp_path / "large.pt"
    torch.save(state, path)
    loaded = singe.load(path)
    assert list(loaded) == list(state) and loaded["tied"] is loaded["3"]
    for name, tensor in state.items():
        np.testing.assert_array_equal(loaded[name].numpy(), tensor.numpy())

    sevens = np.full(4, 7, np.float32).tobytes()
    path.write_bytes(path.read_bytes().replace(sevens, bytes(16), 1))
    with pytest.raises(RecordError, match=r"tensor '7'.*checksum"):
        singe.load(path)
