"""Make checkpoints with PyTorch, and compare what singe reads from them."""

import io
import zipfile

import ml_dtypes
import numpy as np
import torch


def saved(content, path, **options):
    torch.save(content, path, **options)
    return path


def as_array(tensor):
    """A PyTorch tensor's values, for any dtype that ml_dtypes or NumPy has."""
    name = str(tensor.dtype).removeprefix("torch.")
    plain = torch.empty(tensor.numel(), dtype=tensor.dtype).copy_(tensor.detach().reshape(-1))
    bits = plain.view(torch.uint8).numpy()
    return bits.view(getattr(ml_dtypes, name, name)).reshape(tuple(tensor.shape))


def assert_same_bits(actual, expected):
    expected = as_array(expected) if isinstance(expected, torch.Tensor) else expected
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def assert_holds(record, expected):
    """`record` has exactly these PyTorch tensors, in this order."""
    assert list(record) == list(expected)
    for name, tensor in expected.items():
        assert_same_bits(record.numpy(name), tensor)


def small_model():
    torch.manual_seed(0)
    model = torch.nn.Sequential(
        torch.nn.Conv2d(1, 2, 2), torch.nn.BatchNorm2d(2), torch.nn.Flatten(), torch.nn.Linear(8, 3)
    )
    model(torch.randn(4, 1, 3, 3))
    return model.eval()


def rezipped(path, edit=lambda name, data: data, compression=zipfile.ZIP_DEFLATED):
    """Zip a checkpoint again in reverse order, as another tool might. `edit` may drop a member."""
    with zipfile.ZipFile(path) as archive:
        members = {name: edit(name, archive.read(name)) for name in archive.namelist()[::-1]}
    path = io.BytesIO() if isinstance(path, io.BytesIO) else path
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            if data is not None:
                with archive.open(name, "w", force_zip64=True) as member:
                    member.write(data)
    return path


def with_pickle(data, path):
    """A zip checkpoint whose data.pkl is `data`, beside a storage "0" of four float32 zeros."""
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("archive/data.pkl", data)
        archive.writestr("archive/data/0", np.zeros(4, np.float32).tobytes())
    return path
