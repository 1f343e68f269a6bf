"""The CPU's kernels that are written by hand, and the threads that run them."""

import math
import multiprocessing
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import singe
from singe._backends.cpu import backend, native, team
from singe._backends.cpu.compiler import find_compiler
from singe.nn import functional as F
from support.oracle import normal

pytestmark = pytest.mark.skipif(find_compiler() is None, reason="there is no C++ compiler")


@pytest.fixture
def kernels(monkeypatch):
    """The names of those that get bound. No size is too small."""
    names, function = [], team.function
    monkeypatch.setattr(team, "function", lambda *given: names.append(given[0]) or function(*given))
    monkeypatch.setattr(native, "_MANY_SCORES", 1)
    monkeypatch.setattr(native, "_LARGE_WEIGHT", 1)
    return names


def assert_like_pytorch(function, *arrays, tolerance=2e-6):
    """In its result and gradients. `function` takes a library's `functional` first."""

    def results(library, *tensors):
        tensors = [each.requires_grad_() for each in tensors]
        y = function(library.nn.functional, *tensors)
        return y.detach(), *library.autograd.grad(y, tensors, y.detach())

    expected = results(torch, *(torch.tensor(each).double() for each in arrays))
    size = max(each.abs().max().item() for each in expected)
    for run in (results, singe.jit(results)):
        for actual, wanted in zip(run(singe, *map(singe.tensor, arrays)), expected, strict=True):
            np.testing.assert_allclose(actual.numpy(), wanted, atol=tolerance * size)


@pytest.mark.parametrize("seed", range(24))
def test_attention(seed, kernels, monkeypatch):
    monkeypatch.setattr(backend, "COMPILE_FROM", math.inf if seed % 5 else 0)
    rng = random.Random(seed)
    batch, key_heads, sharing = rng.randint(1, 2), rng.randint(1, 3), rng.choice([1, 1, 2])
    queries, keys = rng.choice([1, 5, 16, 17, 49, 200, 401]), rng.choice([1, 63, 64, 130, 333])
    width, value_width = rng.choices([2, 7, 16, 64, 81], k=2)
    options = {"is_causal": seed % 2 == 0, "scale": rng.choice([None, 0.3]), "enable_gqa": True}

    def attend(F, *operands):
        return F.scaled_dot_product_attention(*(x.transpose(1, 2) for x in operands), **options)

    monkeypatch.setenv("OMP_NUM_THREADS", str(rng.randint(1, 3)))
    query = normal(batch, queries, key_heads * sharing, width)
    key, value = (normal(batch, keys, key_heads, size) for size in (width, value_width))
    assert_like_pytorch(attend, query, key, value, tolerance=1e-5)
    assert {"attend", "attend_backward"} <= set(kernels)


def test_attention_on_views_with_gaps_and_repeats(kernels, monkeypatch):
    monkeypatch.setattr(backend, "COMPILE_FROM", 0)

    def attend(F, packed, key):
        query, value = packed[..., 1:13], packed[:, :, 3:, 13::2]
        return F.scaled_dot_product_attention(query, key.mT.expand(2, 3, -1, -1), value)

    assert_like_pytorch(attend, normal(2, 3, 40, 31), normal(12, 37))
    assert "attend" in kernels


def test_attention_takes_one_of_numpys_bools(kernels):
    x = singe.tensor(normal(1, 1, 3, 5))
    found = F.scaled_dot_product_attention(x, x, x, is_causal=np.True_, scale=0.123)
    singe.testing.assert_close(found[:, :, 0], x[:, :, 0])
    assert "attend" in kernels


def test_attention_at_extreme_scores(kernels):
    query, key, value = (singe.tensor(normal(1, 1, size, 8)) for size in (4, 150, 150))
    query[..., 0] = 1
    key[..., :70, 0] = -math.inf  # more than a block of keys
    query[0, 0, 1, 1:] *= 1e4
    query[0, 0, 2, 3] = math.nan
    actual = F.scaled_dot_product_attention(query, key, value)
    expected = F.scaled_dot_product_attention(query.double(), key.double(), value.double())
    assert actual.isnan().any(-1).flatten().tolist() == [False, False, True, False]
    np.testing.assert_allclose(actual.numpy(), expected.numpy(), atol=1e-5)


@pytest.mark.parametrize("seed", range(16))
def test_products_of_few_rows(seed, kernels, monkeypatch):
    monkeypatch.setattr(backend, "COMPILE_FROM", math.inf if seed % 5 else 0)
    rng = random.Random(seed)
    rows, columns, depth = (
        rng.randint(1, 20),
        rng.choice([2, 1001]) + seed,
        rng.choice([3, 64, 515]),
    )
    monkeypatch.setenv("OMP_NUM_THREADS", str(rng.randint(1, 3)))
    x, weight = normal(rows, depth + 2), normal(columns + 1, depth + 5)
    assert_like_pytorch(lambda F, x, weight: F.linear(x[:, 2:], weight[1:, :depth]), x, weight)
    assert "multiply_few_rows" in kernels
    assert_like_pytorch(lambda F, x, weight: x @ weight, x, normal(depth + 2, columns))


def product(seed):
    values = np.random.default_rng(seed).standard_normal((1005, 512), np.float32)
    return F.linear(singe.tensor(values[:5]), singe.tensor(values[5:])).numpy()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_result_is_the_same_on_any_threads_and_after_a_fork(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    expected = np.stack([*map(product, range(12))])
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal([*pool.map(product, range(12))], expected)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        np.testing.assert_array_equal(pool.map_async(product, range(12)).get(60), expected)
