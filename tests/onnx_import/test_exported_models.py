"""Whole models, exported by PyTorch with free sizes, against onnxruntime."""

import copy
import functools
import pickle

import numpy as np
import pytest
import torch
from torch import nn

import singe
from singe.data import DataLoader, TensorDataset
from singe.nn import functional as F
from singe.record.onnx import load_onnx
from singe.trainer import Learner
from support.onnx_models import assert_matches_onnxruntime, exported, normal


class Block(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.path = nn.Sequential(
            nn.Conv2d(inputs, width, 3, stride, 1, bias=False), nn.BatchNorm2d(width), nn.ReLU(),
            nn.Conv2d(width, width, 3, 1, 1, bias=False), nn.BatchNorm2d(width),
        )  # fmt: skip
        self.shortcut = nn.Conv2d(inputs, width, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.path(x) + self.shortcut(x)).relu()


def resnet():
    return nn.Sequential(
        nn.Conv2d(3, 8, 7, 2, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1),
        Block(8, 8, 1), Block(8, 16, 2), nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(16, 4),
    )  # fmt: skip


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.second, self.third, self.merge = (
            nn.Sequential(nn.Conv3d(a, b, 3, 1, 1), nn.InstanceNorm3d(b, affine=True), nn.PReLU())
            for a, b in ((1, 4), (4, 4), (4, 8), (8, 2))
        )
        self.up = nn.ConvTranspose3d(8, 4, 2, 2)

    def forward(self, x):
        fine = self.first(x)
        coarse = self.second(nn.functional.max_pool3d(fine, 2))
        coarse = coarse + self.up(self.third(nn.functional.avg_pool3d(coarse, 2)))
        grown = nn.functional.interpolate(coarse, fine.shape[2:], mode="trilinear")
        return self.merge(torch.cat([fine, grown], 1)).softmax(1)


class Bert(nn.Module):
    def __init__(self):
        super().__init__()
        transformers = pytest.importorskip("transformers")
        config = transformers.BertConfig(
            vocab_size=50, hidden_size=16, num_hidden_layers=2, num_attention_heads=2,
            intermediate_size=32, initializer_range=0.3,
        )  # fmt: skip
        self.bert = transformers.BertModel(config)

    def forward(self, tokens, mask):
        return self.bert(tokens, mask).to_tuple()


def sentences(batch, length):
    tokens = np.random.default_rng(0).integers(50, size=(batch, length))
    return {"tokens": tokens, "mask": (np.arange(length) < length - np.arange(batch)[:, None]) * 1}


MODELS = {
    "resnet": (resnet, (0, 2, 3), [{"x": normal(2, 3, 32, 32)}, {"x": normal(3, 3, 25, 41)}]),
    "unet": (UNet, (0, 2, 3, 4), [{"x": normal(1, 1, 8, 8, 8)}, {"x": normal(2, 1, 12, 8, 16)}]),
    "lstm": (
        lambda: nn.LSTM(5, 6, 2, batch_first=True, bidirectional=True),
        (0, 1),
        [{"x": normal(2, 3, 5)}, {"x": normal(3, 4, 5)}],
    ),
    "bert": (Bert, (0, 1), [sentences(2, 5), sentences(3, 9)]),
}


@functools.cache
def model_and_graph(name):
    build, free_axes, feeds = MODELS[name]
    torch.manual_seed(0)
    model = build()
    with torch.no_grad():  # The exporter would merge tensors that are equal.
        for tensor in (*model.parameters(), *model.buffers()):
            if tensor.is_floating_point():
                tensor += 0.05 * torch.randn_like(tensor)
    return model, exported(model, feeds[0], free_axes=free_axes)


@pytest.mark.parametrize("jit", [False, True], ids=["eager", "jit"])
@pytest.mark.parametrize("name", MODELS)
def test_it_matches_onnxruntime_at_two_sizes(name, jit, device):
    assert_matches_onnxruntime(model_and_graph(name)[1], *MODELS[name][2], device=device, jit=jit)


@pytest.mark.parametrize("name", ["resnet", "unet", "lstm"])
def test_gradients_match_pytorch(name, device):
    model, graph = model_and_graph(name)
    x = MODELS[name][2][1]["x"]
    ours, theirs = singe.tensor(x, device=device, requires_grad=True), torch.tensor(x)
    module, result = load_onnx(graph).to(device), model(theirs.requires_grad_())
    module(ours)[0].square().sum().backward()
    (result[0] if name == "lstm" else result).square().sum().backward()
    np.testing.assert_allclose(ours.grad.numpy(), theirs.grad, rtol=1e-3, atol=1e-4)
    assert all(each.grad is not None for each in module.parameters())


def test_the_resnet_learns(device):
    labels = np.arange(32) % 4
    images = normal(32, 3, 16, 16) + 2 * normal(4, 3, 1, 1)[labels]
    loader = DataLoader(TensorDataset(singe.tensor(images), singe.tensor(labels)), batch_size=16)
    module = load_onnx(model_and_graph("resnet")[1])
    learner = Learner(
        module,
        singe.optim.Adam(module.parameters(), lr=1e-2),
        lambda model, batch: F.cross_entropy(model(batch[0])[0], batch[1]),
        directory=None,
        device=device,
        progress=False,
    )
    losses = learner.fit(loader, epochs=8)["train/loss"]
    assert losses[-1] < losses[0] / 3


@pytest.mark.parametrize("twin_of", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_a_module_of_its_own(twin_of):
    module, inputs = load_onnx(model_and_graph("lstm")[1]), MODELS["lstm"][2][0]
    before = module(**inputs)[0]
    twin = twin_of(module)
    module.load_state_dict({name: 0 * value for name, value in module.state_dict().items()})
    assert singe.equal(twin(**inputs)[0], before)
    assert not module(**inputs)[0].any()
