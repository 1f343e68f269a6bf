"""Real and generated PyTorch files, each with its expected tensors."""

import json

import numpy as np
import pytest

import singe
from singe.record import PyTorchRecorder, RecordError, SafetensorsRecorder
from support.checkpoints import assert_same_bits


@pytest.mark.parametrize(("folder", "count"), [("generated", 45), ("public", 15)])
def test_every_file_gives_its_expected_tensors(shared, folder, count):
    folder = shared / "checkpoints" / folder
    manifest = json.loads((folder / "manifest.json").read_text())
    assert len(manifest) == count
    for entry in manifest:
        path = folder / entry["file"]
        record = PyTorchRecorder().load(path, top_level_key=entry["top_level_key"])
        stem = entry["file"].partition(".")[0]
        expected = SafetensorsRecorder().load(folder / f"{stem}.expected.safetensors")
        assert set(record) == set(expected), path
        for name, tensor in record.items():
            values = tensor.numpy()
            values = values.astype(np.complex64) if values.dtype == np.complex128 else values
            assert_same_bits(values, expected.numpy(name))
        singe.load(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("cut_short.pt", "cut short"),
        ("cut_short_legacy.pth", "cut short"),
        ("lfs_pointer.bin", "Git LFS pointer"),
        ("meta_tensors.pt", "meta device"),
    ],
)
def test_unreadable_files_name_their_cause(shared, name, cause):
    for load in (PyTorchRecorder().load, PyTorchRecorder().read, singe.load):
        with pytest.raises(RecordError, match=cause):
            load(shared / "checkpoints" / "unreadable" / name)
