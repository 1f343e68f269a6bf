"""Large kernels on a GPU: their direction through memory, their short loops, and early launches."""

import numpy as np
import pytest
import torch

import singe
from singe._backends.cuda import sequencing
from singe._backends.cuda.blueprint import Blueprint
from singe._codegen import short_loops
from singe._engine.backend import backend_of


@pytest.fixture(autouse=True)
def _all_is_large(monkeypatch):
    monkeypatch.setattr(sequencing, "_CACHED_BYTES", 20_000)
    monkeypatch.setattr(short_loops, "_WORTHWHILE", 0)


def stem(lib, image, weight):
    F = lib.nn.functional
    features = F.batch_norm(F.conv2d(image, weight, stride=2, padding=3), None, None, training=True)
    pooled = F.max_pool2d(features.relu(), 3, 2, 1)
    return pooled, *lib.autograd.grad(pooled.square().sum(), (image, weight))


def test_a_resnets_stem(gpu):
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, np.float32) for shape in ((9, 3, 48, 40), (16, 3, 7, 7))]
    wanted = stem(torch, *(torch.tensor(each, requires_grad=True) for each in arrays))
    operands = [singe.tensor(each, device=gpu, requires_grad=True) for each in arrays]
    for _ in range(3):  # the last is a graph's replay
        for ours, theirs in zip(singe.jit(stem)(singe, *operands), wanted):
            theirs = theirs.detach().numpy()
            np.testing.assert_allclose(ours.numpy(), theirs, atol=1e-4 * np.abs(theirs).max())


def test_a_long_chain_of_small_kernels_never_reads_too_early(gpu):
    """Each kernel reads what all blocks of the one before have written, in reused memory."""

    @singe.jit
    def stirred(x):
        return singe.scan(lambda x, _: ((x.T + x.sum(0)) % 1009, None), x, length=50)[0]

    expected = np.arange(96 * 96).reshape(96, 96)
    x = singe.tensor(expected, device=gpu)
    for _ in range(4):
        x = stirred(x)
        for _ in range(50):
            expected = (expected.T + expected.sum(0)) % 1009
        assert x.tolist() == expected.tolist()


def test_a_kernel_that_starts_early_has_no_restricted_pointers(gpu):
    """They would let the compiler move a load up, to before the wait."""
    singe.jit(lambda x: x.softmax(1).T.exp().sum(1).softmax(0))(singe.ones(640, 48, device=gpu))
    blueprint = Blueprint(
        backend_of(gpu).plans.values()[-1].schedule.graph.program, True, backend_of(gpu).gpu
    )
    sources = [each.source for each in blueprint.launches.values()]
    waits = {("wait_for_earlier_kernels" in each, "__restrict__" in each) for each in sources}
    assert waits == {(True, False), (False, True)}
