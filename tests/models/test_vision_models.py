import pytest
import torch
from safetensors.torch import load_file
from torch.nn import functional as TF

import singe
from singe.models import BasicBlock, Bottleneck, ResNet, UNet3d, resnet18, resnet50
from support.oracle import assert_close, integers, normal, to_torch
from support.pretrained import hub_folder


def normed(state, name, x, training):
    keys = ("running_mean", "running_var", "weight", "bias")
    return TF.batch_norm(x, *(state[f"{name}.{key}"] for key in keys), training)


def resnet_in_torch(state, x, training=False):
    """torchvision's ResNet, read off its state dict."""

    def layer(conv, norm, x, stride=1):
        weight = state[f"{conv}.weight"]
        return normed(
            state, norm, TF.conv2d(x, weight, None, stride, weight.shape[2] // 2), training
        )

    x = TF.max_pool2d(layer("conv1", "bn1", x, 2).relu(), 3, 2, 1)
    for block in sorted({key[:8] for key in state if key.startswith("layer")}):
        stride = 2 if block.endswith(".0") and block != "layer1.0" else 1
        y = x
        for n, step in enumerate(
            [1, stride, 1] if f"{block}.conv3.weight" in state else [stride, 1]
        ):
            y = layer(f"{block}.conv{n + 1}", f"{block}.bn{n + 1}", y.relu(), step)
        if f"{block}.downsample.0.weight" in state:
            x = layer(f"{block}.downsample.0", f"{block}.downsample.1", x, stride)
        x = (x + y).relu()
    return TF.linear(x.mean((2, 3)), state["fc.weight"], state["fc.bias"])


def unet_in_torch(state, x, training):
    def convs(name, x):
        for n in (0, 3):
            x = TF.conv3d(x, state[f"{name}.{n}.weight"], padding=1)
            x = normed(state, f"{name}.{n + 1}", x, training).relu()
        return x

    def up(n, skip, x):
        x = TF.conv_transpose3d(
            x, state[f"widen.{n}.weight"], state[f"widen.{n}.bias"], 2,
            output_padding=[side % 2 for side in skip.shape[2:]],
        )  # fmt: skip
        return convs(f"up.{n}", torch.cat([skip, x], 1))

    a = convs("down.0", x)
    b = convs("down.1", TF.max_pool3d(a, 2))
    c = convs("down.2", TF.max_pool3d(b, 2))
    return TF.conv3d(up(1, a, up(0, b, c)), state["head.weight"], state["head.bias"])


@pytest.mark.parametrize(
    ("build", "reference", "shape", "labels"),
    [
        (lambda: ResNet(BasicBlock, [2, 1, 1, 1], 3), resnet_in_torch, (4, 3, 33, 20), (4,)),
        (lambda: UNet3d(2, 3, width=2, levels=3), unet_in_torch, (2, 2, 8, 6, 9), (2, 8, 6, 9)),
    ],
    ids=["resnet", "unet"],
)
def test_a_training_step_is_pytorchs(build, reference, shape, labels, device):
    model = build().to(device, singe.float64)  # in float32, rounding flips a few ReLUs
    x, labels = normal(*shape, dtype="float64"), integers(0, 3, *labels)
    state = {name: to_torch(each.numpy()) for name, each in model.state_dict().items()}
    params = {name: state[name].requires_grad_() for name, _ in model.named_parameters()}
    expected = reference(state, to_torch(x), True)
    TF.cross_entropy(expected, to_torch(labels)).backward()
    logits = model(singe.tensor(x, device=device))
    singe.nn.functional.cross_entropy(logits, singe.tensor(labels, device=device)).backward()
    assert_close(logits, expected)
    for name, param in model.named_parameters():
        assert_close(param.grad, params[name].grad, 1e-7, name)


@pytest.mark.parametrize(
    ("build", "name", "size"),
    [
        (resnet18, "timm/resnet18.a1_in1k", 11_689_512),
        (resnet50, "timm/resnet50.a1_in1k", 25_557_032),
    ],
)
def test_real_weights_give_the_reference_logits(build, name, size, device):
    state = load_file(hub_folder(name) / "model.safetensors")
    model, x = build(weights=name).to(device).eval(), normal(1, 3, 96, 96)
    assert set(model.state_dict()) == set(state)
    assert sum(param.numel() for param in model.parameters()) == size
    with singe.no_grad():
        logits = model(singe.tensor(x, device=device))
    assert_close(logits, resnet_in_torch(state, to_torch(x)), 1e-4)


def test_a_block_can_start_as_its_shortcut():
    block = ResNet(Bottleneck, [2, 1, 1, 1], zero_init_residual=True).layer1[1]
    x = singe.rand(2, 256, 2, 2)
    assert_close(block(x), x)


def test_bad_input_is_named(tmp_path):
    with pytest.raises(ValueError, match=r"not 'DEFAULT'.*load_state_dict"):
        resnet18(weights="DEFAULT")
    with pytest.raises(FileNotFoundError, match=r"has no model\.safetensors"):
        resnet18(weights=tmp_path)
    with pytest.raises(ValueError, match=r"sides of at least 8, not \(1, 1, 4, 8, 8\)"):
        UNet3d(1, 2, width=1)(singe.ones(1, 1, 4, 8, 8))
