"""Every kind of container is collated, moved, weighed and divided, and keeps its class."""

from collections import UserDict, namedtuple
from collections.abc import MutableMapping
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
import pytest

import singe
from singe import nn, optim
from singe.data import default_collate, default_convert, pad_collate
from singe.data._shares import Part
from singe.trainer import Learner, Output
from singe.trainer._parallel.feed import cut


@dataclass(frozen=True, slots=True)
class Frozen:
    name: str
    x: object


class Encoding(UserDict):
    def __getattr__(self, name):
        if name not in vars(self).get("data", ()):
            raise AttributeError(name)
        return self.data[name]


class OwnAttributes(dict):
    def __init__(self, **items):
        super().__init__(items)
        self.__dict__ = self


class Wrapper(MutableMapping):
    def __init__(self, items=(), **named):
        self._store = dict(items, **named)

    x = property(lambda self: self._store["x"])

    def __getitem__(self, key):
        return self._store[key]

    def __setitem__(self, key, item):
        self._store[key] = item

    def __delitem__(self, key):
        del self._store[key]

    def __iter__(self):
        return iter(self._store)

    def __len__(self):
        return len(self._store)


KINDS = [Frozen, Encoding, OwnAttributes, Wrapper, SimpleNamespace, namedtuple("Pair", "name x")]
each_kind = pytest.mark.parametrize("kind", KINDS)


def mean_loss(step, batches, device="cpu"):
    model = nn.Linear(1, 1)
    learner = Learner(model, optim.SGD(model.parameters()), step, device=device, progress=False)
    return learner.evaluate(batches)["loss"]


@each_kind
def test_a_batch_is_moved_and_weighed_and_left_as_it_was(kind, device):
    def step(model, batch):
        assert type(batch) is kind and batch.x.device == model.weight.device
        assert isinstance(batch.x, singe.Tensor)
        return batch.x.mean()

    batches = [kind(name="a", x=np.float32(rows)) for rows in ([1, 1, 1], [5])]
    assert mean_loss(step, batches, device) == pytest.approx(2)
    assert all(isinstance(batch.x, np.ndarray) for batch in batches)


@each_kind
def test_samples_are_collated_and_left_as_they_were(kind):
    samples = [kind(name="a", x=np.ones(length)) for length in (1, 2)]
    padded = pad_collate(samples)
    assert type(padded) is kind and padded.x.tolist() == [[1, 0], [1, 1]]
    assert default_collate(samples[:1] * 3).x.shape == (3, 1)
    assert isinstance(default_convert(samples[0]).x, singe.Tensor)
    assert isinstance(samples[0].x, np.ndarray)


@each_kind
def test_a_batch_is_divided_among_ranks(kind):
    batch = kind(name=["a", "b", "c"], x=singe.arange(3))
    assert cut(batch, Part(1, 2)).batch.x.tolist() == [2]
    assert batch.x.tolist() == [0, 1, 2]


def test_a_batch_of_unknown_size_needs_a_weight_or_a_target():
    def loss(texts):
        return singe.tensor([float(len(text)) for text in texts]).mean()

    batches = [["a", "b", "c"], ["hello"]]
    with pytest.raises(ValueError, match=r"this list holds.*weight="):
        mean_loss(lambda _, texts: loss(texts), batches)
    assert mean_loss(lambda _, texts: Output(loss(texts), weight=len(texts)), batches) == 2
    assert mean_loss(lambda _, texts: Output(loss(texts), None, np.array(texts)), batches) == 2


def test_a_lone_number_is_one_sample():
    assert mean_loss(lambda _, number: singe.ones(()) * number, range(5)) == 2
