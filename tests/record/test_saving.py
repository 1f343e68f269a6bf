"""Safetensors against its own library, precision, and atomic writes."""

import os
import stat

import numpy as np
import pytest
import safetensors.torch
import torch

import singe
from singe.record import PyTorchRecorder, RecordError, SafetensorsRecorder
from singe.record._pytorch.dtypes import SHARED
from support.checkpoints import as_array, assert_holds, assert_same_bits

both_recorders = pytest.mark.parametrize("recorder", [PyTorchRecorder, SafetensorsRecorder])


def test_safetensors_agrees_with_its_library_both_ways(path):
    values = torch.tensor([[1.0, 2, 4], [8, 16, 32]])
    state = {name: values.to(getattr(torch, name)) for name in SHARED if name != "complex128"}
    state |= {"scalar": torch.tensor(3), "empty": torch.ones(0, 2), "transposed": values.T}
    arrays = {name: as_array(tensor) for name, tensor in state.items()}
    SafetensorsRecorder().save(arrays | {"transposed": values.numpy().T}, path, {"by": "é"})
    assert_holds(SafetensorsRecorder().load(path), state)
    with safetensors.safe_open(path, "pt") as file:
        assert file.metadata() == {"by": "é"}
        for name, array in arrays.items():
            assert_same_bits(array, file.get_tensor(name))

    state = {name: tensor.clone().contiguous() for name, tensor in state.items()}
    safetensors.torch.save_file(state, path, {"format": "pt"})
    record = SafetensorsRecorder().load(path)
    assert record.metadata == {"format": "pt"}
    assert_holds(record, {name: state[name] for name in record})
    assert set(record) == set(singe.load(path)) == set(state)


@pytest.mark.parametrize(
    ("note", "offset", "magic"),
    [("x" * 19_192, 0, b"PK"), ("x" * 223 + "mustard", 257, b"ustar")],
    ids=["zip", "tar"],
)
def test_safetensors_that_look_like_another_format_open(path, note, offset, magic):
    """The note brings the header's length, or its text, to where another format has its magic."""
    SafetensorsRecorder().save({"w": np.ones(1)}, path, {"note": note})
    assert path.read_bytes().startswith(magic, offset)
    assert SafetensorsRecorder().load(path).numpy("w").tolist() == [1]


def test_safetensors_flattens_and_refuses_what_it_would_lose(path):
    SafetensorsRecorder().save({"a": [singe.ones(1), {"b": singe.ones(1)}]}, path)
    assert list(SafetensorsRecorder().load(path)) == ["a.0", "a.1.b"]
    with pytest.raises(TypeError, match=r"int at 'run\.epoch'"):
        SafetensorsRecorder().save({"run": {"epoch": 3}}, path)
    with pytest.raises(TypeError, match="metadata"):
        SafetensorsRecorder().save({}, path, {"epoch": 3})
    with pytest.raises(RecordError, match="complex128"):
        SafetensorsRecorder().save({"z": np.ones(1, complex)}, path)


@both_recorders
@pytest.mark.parametrize(
    ("precision", "dtype"),
    [("half", "float16"), ("bfloat16", "bfloat16"), ("full", "float32"), ("double", "float64")],
)
def test_precision_casts_only_floats(path, device, recorder, precision, dtype):
    state = {
        "mask": singe.tensor([1.5, -np.inf], device=device),
        "brain": singe.tensor([0.25], dtype=singe.bfloat16, device=device),
        "count": singe.tensor(100_001, device=device),
    }
    recorder(precision=precision).save(state, path)
    record = recorder().load(path)
    assert [tensor.dtype.name for tensor in record.values()] == [dtype, dtype, "int64"]
    assert [tensor.tolist() for tensor in record.values()] == [[1.5, -np.inf], [0.25], 100_001]


def test_an_unknown_precision_raises():
    with pytest.raises(ValueError, match="half"):
        SafetensorsRecorder(precision="fp16")


@both_recorders
def test_a_failed_save_leaves_the_old_file(path, recorder):
    recorder().save({"w": np.ones(2)}, path)
    before = path.read_bytes()
    with pytest.raises(RecordError, match="'large' holds 70000, which overflows float16"):
        recorder("half").save({"small": np.zeros(2), "large": np.array([7e4])}, path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


@both_recorders
def test_saving_over_the_file_of_a_live_record(path, recorder):
    recorder().save({"a": np.full(2, 0.1), "b": np.full(2, 2.0)}, path)
    record = recorder().load(path)
    recorder("half").save(record, path)
    assert recorder().load(path).numpy("a").tolist() == [np.float16(0.1)] * 2
    recorder().save({"other": np.zeros(9)}, path)
    assert [tensor.tolist() for tensor in record.values()] == [[0.1, 0.1], [2, 2]]


@both_recorders
def test_the_file_is_synced_before_the_rename_and_its_folder_after(path, recorder, monkeypatch):
    syncs = []

    def note(descriptor):
        status = os.fstat(descriptor)
        syncs.append((stat.S_ISDIR(status.st_mode) or status.st_size, path.exists()))

    monkeypatch.setattr(os, "fsync", note)
    recorder().save({"w": np.ones(2)}, path)
    assert syncs == [(path.stat().st_size, False), (True, True)]


def test_saving_makes_folders_follows_links_and_keeps_permissions(tmp_path):
    real, link, ordinary = tmp_path / "new" / "real.pt", tmp_path / "link.pt", tmp_path / "touched"
    singe.save(1, real)
    ordinary.touch()
    assert real.stat().st_mode == ordinary.stat().st_mode
    real.chmod(0o640)
    link.symlink_to(real)
    singe.save(2, link)
    assert link.is_symlink()
    assert (singe.load(real), stat.S_IMODE(real.stat().st_mode)) == (2, 0o640)
