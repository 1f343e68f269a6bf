"""Linear maps and lookup tables."""

import numpy as np
import pytest

import singe
from singe import nn
from support.oracle import check, check_module, integers, normal


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 3, 5), (0, 5)])
def test_linear(shape):
    check_module(lambda nn: nn.Linear(5, 4), normal(*shape), order=2)


def test_bilinear():
    check_module(lambda nn: nn.Bilinear(3, 4, 5), normal(2, 6, 3), normal(2, 6, 4))


def test_embedding():
    check_module(lambda nn: nn.Embedding(5, 8, padding_idx=-2), integers(0, 5, 4, 6))


@pytest.mark.parametrize(
    "options", [{"max_norm": 1.5}, {"max_norm": 2, "norm_type": 1}, {"scale_grad_by_freq": True}]
)
def test_embedding_options(options):
    check_module(lambda nn: nn.Embedding(9, 4, 1, **options), integers(0, 7, 3, 4))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_embedding_bag(mode):
    ids, offsets = integers(0, 6, 9), np.array([0, 2, 2, 7])
    check_module(lambda nn: nn.EmbeddingBag(6, 3, mode=mode), ids.reshape(3, 3))
    check_module(lambda nn: nn.EmbeddingBag(6, 3, mode=mode, padding_idx=ids[0]), ids, offsets)


def test_embedding_bag_with_weights_and_a_last_offset():
    operands = integers(0, 6, 9), np.array([0, 4, 9]), normal(9)
    check_module(lambda nn: nn.EmbeddingBag(6, 3, mode="sum", include_last_offset=True), *operands)


def test_pretrained_embeddings_are_frozen():
    table = nn.Embedding.from_pretrained(singe.arange(6.0).view(3, 2), padding_idx=0)
    assert table(singe.tensor([0, 2])).tolist() == [[0, 1], [4, 5]]
    assert not table.weight.requires_grad


def test_one_hot():
    labels = integers(0, 5, 3, 2)
    check(lambda lib, x: [lib.nn.functional.one_hot(x, count) for count in (-1, 7)], labels)
