import numpy as np
import pytest
import scipy.spatial.distance

import singe
from support.oracle import assert_close, check, integers, normal


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    "x", [normal(2, 3, 5), integers(0, 3, 4, 5), normal(0, 5)], ids=["floats", "ties", "empty"]
)
def test_nth_element(x, reverse):
    check(
        lambda lib, x: [lib.nth_element(x, n, reverse) for n in (0, 2, 4)],
        x,
        reference=lambda torch, x: x.sort(-1, reverse).values[..., ::2].unbind(-1),
    )


def test_ties_share_the_gradient_of_nth_element():
    x = singe.tensor([2.0, 1, 2, np.nan], requires_grad=True)
    singe.nth_element(x, 1).backward()
    assert x.grad.tolist() == [0.5, 0, 0.5, 0]
    assert singe.nth_element(x, 3).isnan()


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("shapes", [((30,), (30,)), ((30,), (30, 2)), ((2, 30), (2, 30))], ids=str)
def test_sorting_by_key_is_stable(descending, shapes):
    def reference(torch, keys, values):
        keys, order = keys.sort(dim=-1, descending=descending, stable=True)
        values = values[order] if keys.ndim == 1 else values.gather(-1, order)
        return keys, values, values, keys

    def ours(lib, keys, values):
        return lib.sort_by_key(keys, values, descending), lib.sort_by_value(
            values, keys, descending
        )

    check(ours, integers(0, 4, *shapes[0]), normal(*shapes[1]), reference=reference)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "hamming", "jaccard"])
def test_distances_of_bytes_are_scipys(device, metric):
    a, b = (integers(0, 2, 4, 9, dtype=np.uint8, seed=seed) * 200 for seed in (0, 1))
    measure = getattr(scipy.spatial.distance, metric.replace("manhattan", "cityblock"))
    expected = np.array([measure(u * 1.0, v * 1.0) for u, v in zip(a, b)], np.float32)
    a, b = singe.tensor(a, device=device), singe.tensor(b, device=device)
    assert_close(singe.distance(a.T, b.T, metric, dim=0), expected)


def test_distance_gradients():
    def reference(torch, a, b):
        jaccard = 1 - a.minimum(b).sum(-1) / a.maximum(b).sum(-1)
        cosine = 1 - torch.cosine_similarity(a, b, -1)
        return (a - b).norm(2, -1), (a - b).norm(1, -1), cosine, jaccard

    def ours(lib, a, b):
        return [
            lib.distance(a, b, name) for name in ("euclidean", "manhattan", "cosine", "jaccard")
        ]

    a = abs(normal(3, 5))
    check(ours, a, a[0], reference=reference)


def test_distances_between_zero_vectors():
    zeros = singe.zeros(3)
    distances = [singe.distance(zeros, zeros, metric).item() for metric in ("cosine", "jaccard")]
    assert distances == [1, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: singe.nth_element(x, 3), "not 3"),
        (lambda x: singe.nth_element(x, -1), "not -1"),
        (lambda x: singe.sort_by_key(x, x[:2]), "same length"),
        (lambda x: singe.sort_by_value(x[:1], x), "same length"),
        (lambda x: singe.distance(x, x[:2], "cosine"), "don't broadcast"),
        (lambda x: singe.distance(x, x, "chebyshev"), "one of euclidean"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(singe.ones(3))
