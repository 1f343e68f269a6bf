"""singe's own dtypes, the default one, and the meta device."""

import copy
import pickle

import numpy as np
import pytest
import torch

import singe
from singe import nn
from singe.nn import functional as F

NAMES = [
    "bool",
    "uint8",
    "int8",
    "int16",
    "int32",
    "int64",
    "float16",
    "bfloat16",
    "float32",
    "float64",
    "complex64",
]


@pytest.mark.parametrize("name", NAMES)
def test_a_dtype_describes_itself_as_pytorchs_does(name):
    ours, theirs = getattr(singe, name), getattr(torch, name)
    assert isinstance(ours, singe.dtype) and (str(ours), ours.name) == (f"singe.{name}", name)
    for question in ("is_floating_point", "is_complex", "is_signed", "itemsize"):
        assert getattr(ours, question) == getattr(theirs, question), question
    assert pickle.loads(pickle.dumps(ours)) is copy.deepcopy(ours) is ours


@pytest.mark.parametrize("name", NAMES)
def test_a_dtype_goes_where_numpys_does(name):
    ours, numpys = getattr(singe, name), np.dtype(name)
    assert ours == numpys and numpys == ours and {numpys: 1}[ours] == 1
    assert np.zeros(1, ours).dtype == np.ones(1).astype(ours).dtype == numpys
    assert singe.zeros(1, dtype=numpys).dtype is singe.ones(1).to(numpys).dtype is ours


@pytest.fixture
def restoring_defaults():
    yield
    singe.set_default_dtype(singe.float32)
    torch.set_default_dtype(torch.float32)


MAKERS = [
    lambda lib: lib.zeros(2), lambda lib: lib.tensor(1.5), lambda lib: lib.full((2,), 0.5),
    lambda lib: lib.arange(0.5, 2), lambda lib: lib.rand(2), lambda lib: lib.randn(2),
    lambda lib: lib.eye(2), lambda lib: lib.linspace(0, 1, 3), lambda lib: lib.hann_window(4),
    lambda lib: lib.Tensor([1]), lambda lib: lib.arange(3) / 2, lambda lib: lib.arange(3) * 0.5,
    lambda lib: lib.arange(3).sin(), lambda lib: lib.arange(1, 3).digamma(),
    lambda lib: lib.nn.Linear(2, 2).weight, lambda lib: lib.nn.BatchNorm1d(2).running_var,
    lambda lib: lib.nn.Embedding(2, 2).weight, lambda lib: lib.nn.LSTM(2, 2).bias_hh_l0,
    lambda lib: lib.tensor(np.ones(2, np.float32)), lambda lib: lib.ones(2).half() * 2.0,
]  # fmt: skip


@pytest.mark.parametrize("name", ["float64", "bfloat16", "float32"])
def test_the_default_dtype_is_taken_where_pytorch_takes_it(name, restoring_defaults):
    found = []
    for lib in (singe, torch):
        lib.set_default_dtype(getattr(lib, name))
        assert lib.get_default_dtype() is getattr(lib, name)
        found.append([str(make(lib).dtype).partition(".")[2] for make in MAKERS])
    assert found[0] == found[1]


def test_only_a_float_can_be_the_default():
    with pytest.raises(TypeError, match="float32 or float64, not int64"):
        singe.set_default_dtype(singe.int64)


def model():
    return nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.Flatten(), nn.Linear(16, 5))


def test_a_model_on_meta_gives_shapes_forward_and_backward():
    with singe.device("meta"):
        layers, huge = model(), singe.randn(1 << 20, 1 << 20)
        nn.init.trunc_normal_(layers[0].weight)
        nn.init.orthogonal_(layers[3].weight)
        loss = F.cross_entropy(layers(singe.ones(7, 3, 4, 4)), singe.zeros(7, dtype=singe.int64))
    loss.backward()
    huge[3] = 1
    assert layers[0].weight.grad.is_meta and layers[0].weight.grad.shape == (4, 3, 3, 3)
    assert (huge @ huge).shape == (1 << 20, 1 << 20) and not huge.is_cuda and not huge.is_cpu
    assert repr(singe.ones(2).to("meta")) == "tensor(..., size=(2,), device='meta')"
    assert pickle.loads(pickle.dumps(huge)).shape == copy.deepcopy(huge).shape
    assert singe.ones(1).is_cpu


WHOLE_ARRAY_OPS = {
    "sort": lambda lib, x: x.sort(1),
    "topk": lambda lib, x: x.flatten().topk(20),
    "quantile": lambda lib, x: [x.quantile(lib.tensor([0.5], device=x.device), 1)],
    "fft": lambda lib, x: [lib.fft.fft(x), lib.fft.rfft(x, dim=1), lib.fft.irfft(x, 7)],
    "special": lambda lib, x: [x.digamma()],
    "qr": lambda lib, x: [*lib.linalg.qr(x), *lib.linalg.qr(x.detach(), "complete")],
    "svd": lambda lib, x: [*lib.linalg.svd(x), *lib.linalg.svd(x.mT * 1j, False)],
    "pinv": lambda lib, x: [lib.linalg.pinv(x), lib.linalg.svdvals(x)],
    "eigh": lambda lib, x: [*lib.linalg.eigh(x.mT @ x), lib.linalg.cholesky(x.mT @ x)],
    "det": lambda lib, x: [x[:, :3].det(), *(x[:, :3] * 1j).slogdet(), x[:, :3].matrix_exp()],
    "solve": lambda lib, x: [lib.linalg.solve(x[:, :3], x.mT)],
    "bits": lambda lib, x: [x, x.detach().view(lib.uint8), lib.tril_indices(3, 4, device=x.device)],
    "distribution": lambda lib, x: [lib.distributions.Normal(x, x).rsample()],
    "draws": lambda lib, x: [x.bernoulli(), lib.normal(x, x), x[0].multinomial(2), x],
}


@pytest.mark.parametrize("name", WHOLE_ARRAY_OPS)
def test_an_op_whose_shape_needs_no_values_works_on_meta(name):
    x = singe.rand(2, 5, 3, device="meta", requires_grad=True)
    ours, theirs = (
        WHOLE_ARRAY_OPS[name](singe, x),
        WHOLE_ARRAY_OPS[name](torch, torch.rand(2, 5, 3)),
    )
    assert [(each.shape, f"torch.{each.dtype.name}") for each in ours] == [
        (each.shape, str(each.dtype)) for each in theirs
    ]
    sum(each.abs().sum() for each in ours).backward()
    assert x.grad.is_meta and all(each.is_meta for each in ours)


def test_a_real_tensor_stays_usable_where_meta_is_the_default():
    x = singe.tensor([1.0, 2.0, 3.0])
    with singe.device("meta"):
        x[[0]] = 0
        assert x[[2, 0]].tolist() == [3, 0] and x[np.int64(1)] == x.quantile(0.5) == 2


@pytest.mark.parametrize("how", ["assign", "to_empty"])
def test_a_model_on_meta_takes_real_weights(how):
    real, x = model().eval(), singe.randn(2, 3, 4, 4)
    with singe.device("meta"):
        empty = model().eval()
    if how == "to_empty":
        empty.to_empty(device="cpu")
    empty.load_state_dict(real.state_dict(), assign=how == "assign")
    assert empty(x).tolist() == real(x).tolist()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: x.numpy(), lambda x: x.tolist(), lambda x: x.sum().item(), lambda x: x.cpu(),
        lambda x: x.nonzero(), lambda x: bool(x[0]), lambda x: x + singe.ones(2),
        lambda x: singe.ones(2).copy_(x), lambda x: singe.cat([singe.ones(2), x]),
        lambda x: singe.jit(singe.mul)(singe.ones(2), x), lambda x: nn.Linear(2, 2)(x),
        lambda x: x.unique(), lambda x: x[x > 0], lambda x: x.long().bincount(),
    ],
)  # fmt: skip
def test_reading_a_meta_tensor_or_mixing_it_with_a_real_one_names_it(use):
    with pytest.raises(RuntimeError, match=r"on meta.*to_empty"):
        use(singe.ones(2, device="meta"))
