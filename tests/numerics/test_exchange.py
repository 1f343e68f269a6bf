import numpy as np
import pytest
import torch

import singe
from singe._types.dtypes import KINDS
from support.oracle import assert_close, integers, to_torch

needs_gpu = pytest.mark.skipif(not singe.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("dtype", KINDS, ids=str)
def test_pytorch_both_ways(device, dtype):
    array = integers(0, 5, 3, 4).astype(dtype)
    assert_close(singe.from_dlpack(to_torch(array).T[::2]), array.T[::2])
    ours = singe.tensor(array, device=device).T
    assert_close(torch.from_dlpack(ours.__dlpack__(dl_device=(1, 0))), array.T)
    assert_close(singe.from_dlpack(ours.__dlpack__()), array.T)
    assert_close(singe.from_dlpack(ours.__dlpack__(max_version=(1, 0))), array.T)


@pytest.mark.parametrize("shape", [(), (0, 2)], ids=str)
def test_scalars_and_empty_tensors(shape):
    expected = np.ones(shape, np.float32)
    assert_close(singe.from_dlpack(torch.ones(shape)), expected)
    assert_close(np.from_dlpack(singe.ones(shape, requires_grad=True)), expected)


def test_each_side_sees_the_others_writes_unless_it_asked_for_a_copy():
    theirs = torch.zeros(3)
    ours = singe.from_dlpack(theirs)
    own = singe.from_dlpack(theirs, copy=True)
    theirs += 1
    torch.from_dlpack(ours).add_(1)
    np.from_dlpack(ours, copy=True)[0] = 9
    assert (ours.tolist(), theirs.tolist(), own.tolist()) == ([2, 2, 2], [2, 2, 2], [0, 0, 0])


def test_export_under_jit_sees_pending_work():
    doubled = singe.jit(lambda x: np.from_dlpack(x * 2))
    assert doubled(singe.ones(2)).tolist() == [2, 2]


def test_bad_input():
    with pytest.raises(BufferError, match="allow the copy"):
        singe.from_dlpack(torch.ones(2), device="meta", copy=False)
    with pytest.raises(TypeError, match="not this list"):
        singe.from_dlpack([1, 2])
    capsule = singe.ones(2).__dlpack__()
    singe.from_dlpack(capsule)
    with pytest.raises(TypeError, match="used before"):
        singe.from_dlpack(capsule)
    assert not hasattr(singe.ones(2), "__cuda_array_interface__")


@needs_gpu
def test_cupy_both_ways():
    import cupy

    class InterfaceOnly:
        def __init__(self, array):
            self.array, self.__cuda_array_interface__ = array, array.__cuda_array_interface__

    theirs = cupy.arange(6, dtype="float32").reshape(2, 3).T
    expected = theirs.get()
    copies = [singe.from_dlpack(theirs), singe.tensor(theirs), singe.tensor(InterfaceOnly(theirs))]
    theirs += 1
    for ours in copies:
        assert ours.is_cuda
        for exported in (cupy.from_dlpack(ours), cupy.asarray(ours)):
            assert_close(exported.get(), expected)
            exported += 1
        assert_close(ours, expected)
        assert_close(cupy.asarray(ours.mul_(2)).get(), 2 * expected)
