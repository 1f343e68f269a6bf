"""Seeded random checkpoints, written by PyTorch, read whole and damaged."""

import io
import random
import zipfile

import numpy as np
import pytest
import safetensors.torch
import torch

import singe
from singe.record import PyTorchRecorder, RecordError, SafetensorsRecorder
from singe.record._pytorch.dtypes import SHARED, STORAGES
from support.checkpoints import as_array, assert_holds, rezipped, saved, small_model


def random_storage(rng, dtype_names):
    dtype = getattr(torch, rng.choice(dtype_names))
    shape = [rng.choice([0, 1, 2, 3, 3, 4, 5, 5]) for _ in range(rng.randrange(5))]
    count = int(np.prod(shape))
    bits = [rng.randrange(2 if dtype == torch.bool else 256) for _ in range(16 * (count + 1))]
    return torch.tensor(bits, dtype=torch.uint8).view(dtype)[:count].reshape(shape)


def random_view(rng, tensor):
    for _ in range(rng.randrange(4)):
        axes = list(range(tensor.ndim))
        match rng.choice(["permute", "slice", "select", "expand"]):
            case "permute":
                tensor = tensor.permute(rng.sample(axes, len(axes)))
            case "slice":
                tensor = tensor[*(slice(rng.randrange(2), None, rng.randint(1, 2)) for _ in axes)]
            case "select" if axes and tensor.numel():
                axis = rng.choice(axes)
                tensor = tensor.select(axis, rng.randrange(tensor.shape[axis]))
            case "expand":
                tensor = tensor.expand(2, *tensor.shape)
    return tensor


def random_content(rng, dtype_names):
    """Nested content, and the tensors in it by their dotted names."""
    storages = [random_storage(rng, dtype_names) for _ in range(3)]
    expected = {}

    def grow(path):
        kind = rng.choice(["dict", "list", "tuple"] if not path else ["tensor", "other", "dict"])
        if kind == "other":
            return rng.choice([None, 3, 2.5, "text", b"\xff", {1, 2}, 1 << 70, np.ones(2)])
        if kind == "tensor" or len(path) == 4:
            expected[".".join(path)] = random_view(rng, rng.choice(storages))
            return expected[".".join(path)]
        if kind == "dict":
            keys = rng.sample(["w", "é", "a.b", 7, "bias"], rng.randrange(5))
            return {key: grow([*path, str(key)]) for key in keys}
        items = [grow([*path, str(index)]) for index in range(rng.randint(2, 6))]
        return items if kind == "list" else tuple(items)

    return grow([]), expected


@pytest.mark.parametrize("seed", range(150))
def test_random_checkpoints_are_read_and_written_bit_for_bit(tmp_path, seed):
    rng = random.Random(seed)
    container = rng.choice(["zip", "deflated", "legacy"])
    content, expected = random_content(rng, list(STORAGES if container == "legacy" else SHARED))
    path = tmp_path / "file"
    is_zip = container != "legacy"
    saved(content, path, pickle_protocol=rng.randint(1, 5), _use_new_zipfile_serialization=is_zip)
    record = PyTorchRecorder().load(rezipped(path) if container == "deflated" else path)
    assert_holds(record, expected)

    PyTorchRecorder().save(record, path)
    assert_holds(record, torch.load(path, weights_only=True))


def damage(rng, data):
    at = rng.randrange(len(data))
    match rng.choice(["cut", "flip", "flip", "overwrite", "remove", "insert"]):
        case "cut":
            return data[:at]
        case "flip":
            return data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        case "overwrite":
            return data[:at] + rng.choice([b"\xff" * 4, rng.randbytes(4)]) + data[at + 4 :]
        case "remove":
            return data[:at] + data[at + rng.randint(1, 30) :]
        case "insert":
            return data[:at] + rng.randbytes(rng.randint(1, 8)) + data[at:]


def read_or_refuse(recorder, data):
    """The file's arrays, or None. Any error but RecordError fails the test."""
    try:
        singe.load(io.BytesIO(data))
        record = recorder.load(io.BytesIO(data))
        return {name: record.numpy(name) for name in record}
    except RecordError:
        return None


@pytest.mark.parametrize("is_deflated", [False, True])
def test_a_damaged_zip_never_gives_a_wrong_number(tmp_path, is_deflated):
    state = small_model().state_dict()
    path = saved(state, tmp_path / "file")
    data = (rezipped(path) if is_deflated else path).read_bytes()
    expected = {name: as_array(tensor) for name, tensor in state.items()}
    rng = random.Random(0)
    results = [read_or_refuse(PyTorchRecorder(), damage(rng, data)) for _ in range(400)]
    assert results.count(None) > 200
    for result in results:
        if result is not None:
            np.testing.assert_equal(result, expected)


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("kind", ["legacy", "pickle", "safetensors"])
def test_damage_that_no_checksum_covers_raises_only_record_error(tmp_path, kind):
    model, rng = small_model(), random.Random(1)
    content = {"model": model, "array": np.ones(2), "sparse": torch.eye(2).to_sparse()}
    path = saved(content, tmp_path / "file", _use_new_zipfile_serialization=kind != "legacy")
    data = (
        safetensors.torch.save(model.state_dict()) if kind == "safetensors" else path.read_bytes()
    )
    recorder = SafetensorsRecorder() if kind == "safetensors" else PyTorchRecorder()

    def damaged():
        if kind != "pickle":
            return damage(rng, data)
        edit = lambda name, member: damage(rng, member) if "pkl" in name else member  # noqa: E731
        return rezipped(io.BytesIO(data), edit, zipfile.ZIP_STORED).getvalue()

    assert read_or_refuse(recorder, data) is not None
    assert [read_or_refuse(recorder, damaged()) is None for _ in range(300)].count(True) > 150
