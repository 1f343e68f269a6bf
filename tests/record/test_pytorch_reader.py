"""Each kind of file that PyTorch writes."""

import io
import pickle
import struct
import tarfile
import tracemalloc
import warnings
import zipfile

import numpy as np
import pytest
import torch

import singe
from singe.record import PyTorchRecorder, RecordError
from singe.record._pytorch import blobs, views
from support.checkpoints import (
    assert_holds,
    assert_same_bits,
    rezipped,
    saved,
    small_model,
    with_pickle,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::DeprecationWarning")
load = PyTorchRecorder().load


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("protocol", [1, 2, 3, 4, 5])
def test_whole_modules_give_their_state_dict(path, protocol, is_zip):
    model = small_model()
    model.register_buffer("scratch", torch.ones(2), persistent=False)
    model.plain_attribute = torch.ones(2)
    model.add_module("again", model[3])
    saved(model, path, pickle_protocol=protocol, _use_new_zipfile_serialization=is_zip)
    assert_holds(load(path), model.state_dict())


@pytest.mark.parametrize("how", ["script", "trace", "fx"])
def test_compiled_modules_give_their_state_dict(path, how):
    model = small_model()
    model[3].plain_attribute = torch.ones(2)
    if how == "fx":
        saved(torch.fx.symbolic_trace(model), path)
    elif how == "script":
        torch.jit.script(model).save(path)
    else:
        torch.jit.trace(model, torch.ones(1, 1, 3, 3)).save(path)
    assert_holds(load(path), model.state_dict())


def test_tar_format_with_a_view_of_a_storage(path):
    def pickles(*values):
        return b"".join(pickle.dumps(value, 2) for value in values)

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return "30" if value is ... else None

    content = io.BytesIO()
    Pickler(content, 2).dump({"weight": ...})
    numbers = struct.pack("<q8f", 8, *range(8))
    members = {
        "storages": pickles(1, (10, "cpu", torch.FloatStorage))
        + numbers
        + pickles([(20, 10, 1, 7)]),
        "tensors": pickles(1, (30, 20, None)) + struct.pack("<6q", 2, 2, 3, 1, 2, 1),
        "pickle": content.getvalue(),
    }
    with tarfile.open(path, "w") as archive:
        for name, data in members.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    assert load(path).numpy("weight").tolist() == [[2, 4, 6], [3, 5, 7]]
    assert_holds(load(path), torch.load(path, weights_only=False))


def test_python_2_strings_and_variables_before_0_4(path):
    tensor = (
        b"ctorch._utils\n_rebuild_tensor\n((U\x07storagectorch\nFloatStorage\nU\x010U\x03cpuK\x04tQ"
        b"K\x00K\x04\x85K\x01\x85tR"
    )
    variable = b"ctorch.nn.parameter\nParameter\n)\x81q\x01(" + tensor + b"NN\x88\x89tb"
    data = b"\x80\x02}(U\x05caf\xc3\xa9" + variable + b"U\x04tiedh\x01U\x03rawU\x01\xffu."
    content = singe.load(with_pickle(data, path))
    assert isinstance(content["café"], singe.nn.Parameter)
    assert content["café"].tolist() == [0] * 4
    assert content["tied"] is content["café"]
    assert content["raw"] == b"\xff"


def test_big_endian_files(path):
    state = {"real": torch.arange(6.0).reshape(2, 3).T, "complex": torch.tensor([1 + 2j])}

    def swap(name, data):
        if name.endswith("byteorder"):
            return b"big"
        return np.frombuffer(data, np.uint32).byteswap().tobytes() if "/data/" in name else data

    assert_holds(load(rezipped(saved(state, path), swap)), state)


def test_files_saved_without_checksums(path):
    state = small_model().state_dict()
    torch.serialization.set_crc32_options(False)
    try:
        saved(state, path)
    finally:
        torch.serialization.set_crc32_options(True)
    assert_holds(load(path), state)


def test_lazy_conjugates_and_negations(path):
    values = torch.tensor([1 + 2j, 3 - 4j])
    record = load(
        saved({"z": values, "conj": values.conj(), "neg": values.clone().conj().imag}, path)
    )
    assert record["z"].tolist() == [1 + 2j, 3 - 4j]
    assert record["conj"].tolist() == [1 - 2j, 3 + 4j]
    assert record["neg"].tolist() == [-2, 4]


@pytest.mark.parametrize(
    "dtype", ["uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2", "float8_e8m0fnu"]
)
def test_dtypes_that_singe_cannot_compute_in_load_and_cast(path, dtype):
    tensor = load(saved(torch.tensor([1.0, 2, 8]).to(getattr(torch, dtype)), path))[""]
    assert tensor.dtype.name == dtype
    assert tensor.to(singe.float32).tolist() == [1, 2, 8]


def test_a_parameter_that_singe_cannot_train_loads_frozen(path):
    parameter = singe.load(saved(torch.nn.Parameter(torch.ones(1).to(torch.float8_e5m2)), path))
    assert (parameter.requires_grad, parameter.float().tolist()) == (False, [1])


def test_packed_dtypes_are_unpacked(path):
    state = {
        "complex32": torch.tensor([1 + 2j, -3j]).to(torch.complex32),
        "float4": torch.tensor([[0x21, 0xF7]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2),
    }
    record = load(saved(state, path))
    assert record["complex32"].tolist() == [1 + 2j, -3j]
    assert record["float4"].to(singe.float32).tolist() == [[0.5, 1, 6, -6]]


def test_sparse_tensors_become_dense(path):
    dense = torch.tensor([[0.0, 1, 0], [0, 0, 0], [2, 0, 3], [0, 0, 0]])
    state = {
        "coo": dense.to_sparse(),
        "rows": dense.to_sparse(1),
        "csr": dense.to_sparse_csr(),
        "csc": dense.to_sparse_csc(),
        "repeats": torch.sparse_coo_tensor([[1, 1]], [2.0, 3.0], (3,)),
        "empty": torch.zeros(2, 2).to_sparse(),
    }
    assert_holds(load(saved(state, path)), {name: t.to_dense() for name, t in state.items()})


def test_quantized_tensors_are_dequantized(path):
    values = torch.linspace(-1, 1, 6).reshape(2, 3)
    scales, zero_points = torch.tensor([0.1, 0.02, 0.3]), torch.tensor([1, -2, 3])
    state = {
        "tensor": torch.quantize_per_tensor(values, 0.01, 128, torch.quint8),
        "channel": torch.quantize_per_channel(values, scales, zero_points, 1, torch.qint8),
    }
    assert_holds(load(saved(state, path)), {name: t.dequantize() for name, t in state.items()})


class Tagged(torch.Tensor):
    pass


def test_subclasses_and_attributes_give_the_plain_tensor(path):
    labelled, parameter = torch.ones(2), torch.nn.Parameter(torch.zeros(2))
    labelled.label = parameter.label = "x"
    state = {"a": torch.arange(3).as_subclass(Tagged), "b": labelled, "c": parameter}
    assert_holds(load(saved(state, path)), {**state, "a": torch.arange(3)})


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: torch.ones(2, device="meta"), "meta device"),
        (lambda: torch.nn.Parameter(torch.ones(2, device="meta")), "meta device"),
        (lambda: torch.nn.UninitializedParameter(), "never initialized"),
        (lambda: torch.nested.nested_tensor([torch.ones(2)]), "_rebuild_nested_tensor"),
        (lambda: torch.ones(2, 2).to_sparse_bsr((1, 1)), "to_dense"),
    ],
)
def test_an_unreadable_tensor_raises_unless_it_is_left_out(path, make, cause):
    saved({"odd": make(), "fine": torch.ones(2)}, path)
    with pytest.raises(RecordError, match=f"'odd'.*{cause}"):
        load(path)
    assert_holds(load(path, exclude="odd"), {"fine": torch.ones(2)})


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_slice_of_a_large_storage_takes_little_memory(path, monkeypatch, compression):
    monkeypatch.setattr(blobs, "CHUNK_BYTES", 1 << 15)
    monkeypatch.setattr(views, "CHUNK_BYTES", 1 << 15)
    large = (torch.arange(1 << 21) % 1001).int().reshape(1024, 2048)
    state = {"column": large[:, 7], "row": large[900], "corner": large.T[5:9, ::3], "all": large}
    rezipped(saved(state, path), compression=compression)
    tracemalloc.start()
    record = load(path)
    small = {name: record.numpy(name) for name in ("column", "row", "corner")}
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < large.nbytes / 8
    for name, values in small.items():
        assert_same_bits(values, state[name])
    assert_same_bits(record.numpy("all"), large)


@pytest.mark.parametrize("count", [1 << 19, (1 << 19) + 1, 1_000_003])
def test_a_large_tensor_starts_a_huge_page_and_is_an_ordinary_array(path, count):
    state = {"floats": torch.randn(count, 1), "halves": torch.randn(2, count).bfloat16()}
    record = load(saved(state, path))
    for name, expected in state.items():
        array = record.numpy(name)
        assert_same_bits(array, expected)
        assert array.ctypes.data % (2 << 20) == 0
        assert array.flags.writeable and array.flags.c_contiguous


def test_a_dropped_record_closes_its_file_without_a_warning(path):
    saved(torch.ones(2), path, _use_new_zipfile_serialization=False)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        record = load(path)
        assert record[""].tolist() == [1, 1]
        del record
    assert not caught
