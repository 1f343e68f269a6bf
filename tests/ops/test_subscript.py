"""Reading and writing by subscript, and writes through views."""

import random

import numpy as np
import pytest
import torch

import singe
from support.cases import each
from support.oracle import assert_close, check, normal

SHAPE = (3, 4, 2, 5)


def random_key(rng):
    """Ints, slices, None, Ellipsis, index lists and masks. No element is named twice."""

    def part(size):
        mask = np.isin(np.arange(size), rng.sample(range(size), 2))
        indices = [i - size * rng.randrange(2) for i in rng.sample(range(size), 2)]
        bounds = (rng.choice([None, *range(-6, 6)]) for _ in range(2))
        choices = [
            rng.randrange(-size, size),
            slice(*bounds, rng.choice([None, 2, 3])),
            slice(None),
        ]
        return rng.choice([*choices, indices, np.array(indices)[:, None], mask])

    parts = [part(size) for size in SHAPE]
    start = rng.randrange(len(parts) + 1)
    if rng.random() < 0.5:
        parts[start : rng.randint(start, len(parts))] = [...]
    if rng.random() < 0.3:
        parts.insert(rng.randrange(len(parts) + 1), None)
    return parts


def as_key(lib, parts, x):
    return tuple(lib.tensor(p, device=x.device) if isinstance(p, np.ndarray) else p for p in parts)


@pytest.mark.parametrize("seed", range(60))
def test_random_keys(seed):
    parts = random_key(random.Random(seed))
    shape = torch.zeros(SHAPE)[as_key(torch, parts, torch.zeros(()))].shape

    def function(lib, x, value):
        key, written, increased = as_key(lib, parts, x), x.clone(), x.clone()
        written[key] = value
        increased[key] += 2
        return x[key], written, increased

    check(function, normal(*SHAPE), normal(*shape[seed % 2 :]))


@each(
    lambda t, x: (x[x > 0], x[x[..., 0] > 0], x[:, x[0] > 0], x[x > 9], x[x[:, 0, 0] > -9, 1]),
    lambda t, x: (x[True], x[False], x[..., None], x[()], x[[]], x[0, 0, 0][...], x[0, 0, 0][None]),
    lambda t, x: (x[np.int64(1)], x[np.array([1, 0])], x[range(2)], x[[True, False]], x[[0, 0, 1]]),
    lambda t, x: (x[t.tensor(1)], x[: t.tensor(1)], x[t.tensor([1]).int()], x[0, t.tensor(True)]),
    lambda t, x: (x[[0, 1], :, [1, 2]], x[0, :, [1, 2]], x[:, [[0], [2]], [1, 3]]),
)
def test_reading(function):
    check(function, normal(2, 3, 4))


def assigned(x, key, value):
    x = x.clone()
    x[key] = value
    return x


@each(
    lambda t, x: (assigned(x, x > 0, 0), assigned(x, x[..., 0] > 0, x[0, 0, 0])),
    lambda t, x: (assigned(x, x > 0, -x[x > 0]), assigned(x, x[..., 0] > 0, x[0, 0])),
    lambda t, x: (assigned(x, 0, x[1:]), assigned(x, ..., 1), assigned(x, None, x[0])),
    lambda t, x: (assigned(x, [], 1), assigned(x, False, 1), assigned(x, True, 1)),
    lambda t, x: (assigned(x.long(), 0, 2.7), assigned(x, 1, x[0].double()), assigned(x > 0, 0, 2)),
    lambda t, x: (assigned(x, (0, 0, 0), np.float64(3)), assigned(x, x > 0, np.int64(3))),
)
def test_writing(function):
    check(function, normal(2, 3, 4))


def test_negative_steps_follow_numpy(device):
    array = normal(4, 5)
    x = singe.tensor(array, device=device)
    assert_close(x[::-1, 3:0:-2], array[::-1, 3:0:-2])
    x[::-2, ::-1] = array[:2]
    array[::-2, ::-1] = array[:2].copy()
    assert_close(x, array)


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[..., 1:] if x.ndim else x,
    lambda x: x[::2] if x.ndim else x,
    lambda x: x[-1] if x.ndim and len(x) else x,
    lambda x: x.unsqueeze(0),
    lambda x: x.reshape(-1),
    lambda x: x.diagonal() if x.ndim > 1 else x,
    lambda x: x.contiguous(),
    lambda x: x.clone(),
]
WRITES = [
    lambda x, w: x.mul_(3),
    lambda x, w: x.add_(w),
    lambda x, w: x.copy_(w * 2),
    lambda x, w: x.zero_(),
    lambda x, w: x.masked_fill_(x > 0.3, 5),
    lambda x, w: x.detach().sub_(1),
    lambda x, w: x.data.neg_(),
]


@pytest.mark.parametrize("seed", range(60))
def test_random_views_and_writes(seed):
    def function(lib, x, w):
        rng, family = random.Random(seed), [x * 1]
        for _ in range(12):
            target = rng.choice(family)
            if rng.random() < 0.6:
                view = rng.choice(VIEWS)
                # PyTorch's clone keeps odd strides, which decide what a later reshape shares.
                family.append(
                    view(target) if view is not VIEWS[-1] else target.contiguous().clone()
                )
            else:
                rng.choice(WRITES)(target, w)
        return family

    check(function, normal(3, 4, 3), normal())


def test_a_write_that_cant_be_kept_raises(device):
    x = singe.zeros(4, device=device)
    for overlapping in (x.expand(2, 4), x.unfold(0, 2, 1)):
        with pytest.raises(RuntimeError, match="share memory"):
            overlapping.add_(1)
    with pytest.raises(RuntimeError, match="no_grad"):
        x.requires_grad_()[0] = 1
    assert x.tolist() == [0] * 4


def test_a_write_doesnt_spoil_a_saved_value(device):
    x = singe.tensor([1.0, 2.0], device=device, requires_grad=True)
    y = x * 1
    loss = (y * y).sum()
    y.zero_()
    loss.backward()
    assert x.grad.tolist() == [2, 4]
