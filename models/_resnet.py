"""ResNet (He et al., 2015), with torchvision's module tree and stride in the 3x3 convolution."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from singe import Tensor, nn
from singe.models._hub import ModelFiles, Source


def _conv(n_in: int, n_out: int, size: int, stride: int = 1) -> nn.Conv2d:
    conv = nn.Conv2d(n_in, n_out, size, stride, padding=size // 2, bias=False)
    nn.init.kaiming_normal_(conv.weight, mode="fan_out", nonlinearity="relu")
    return conv


def _projection(n_in: int, n_out: int, stride: int) -> nn.Module | None:
    """What fits the shortcut to the block's output, if they differ."""
    if stride == 1 and n_in == n_out:
        return None
    return nn.Sequential(_conv(n_in, n_out, 1, stride), nn.BatchNorm2d(n_out))


class BasicBlock(nn.Module):
    """Two 3x3 convolutions beside a shortcut."""

    expansion = 1

    def __init__(self, inplanes: int, planes: int, stride: int = 1) -> None:
        super().__init__()
        self.conv1, self.bn1 = _conv(inplanes, planes, 3, stride), nn.BatchNorm2d(planes)
        self.relu = nn.ReLU()
        self.conv2, self.bn2 = _conv(planes, planes, 3), nn.BatchNorm2d(planes)
        self.downsample = _projection(inplanes, planes, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.bn2(self.conv2(y))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class Bottleneck(nn.Module):
    """A 3x3 convolution between two 1x1 that narrow and widen, beside a shortcut."""

    expansion = 4

    def __init__(self, inplanes: int, planes: int, stride: int = 1) -> None:
        super().__init__()
        wide = planes * self.expansion
        self.conv1, self.bn1 = _conv(inplanes, planes, 1), nn.BatchNorm2d(planes)
        self.conv2, self.bn2 = _conv(planes, planes, 3, stride), nn.BatchNorm2d(planes)
        self.conv3, self.bn3 = _conv(planes, wide, 1), nn.BatchNorm2d(wide)
        self.relu = nn.ReLU()
        self.downsample = _projection(inplanes, wide, stride)

    def forward(self, x: Tensor) -> Tensor:
        y = self.relu(self.bn1(self.conv1(x)))
        y = self.relu(self.bn2(self.conv2(y)))
        y = self.bn3(self.conv3(y))
        return self.relu(y + (x if self.downsample is None else self.downsample(x)))


class ResNet(nn.Module):
    """Class logits for images (batch, 3, height, width). `layers` counts each stage's blocks.

    With `zero_init_residual`, every block starts as its shortcut alone.
    """

    def __init__(
        self,
        block: type[BasicBlock | Bottleneck],
        layers: Sequence[int],
        num_classes: int = 1000,
        zero_init_residual: bool = False,
    ) -> None:
        super().__init__()
        if len(layers) != 4 or min(layers) < 1:
            raise ValueError(f"a ResNet has four stages of at least one block, not {layers}")
        self.conv1, self.bn1, self.relu = _conv(3, 64, 7, 2), nn.BatchNorm2d(64), nn.ReLU()
        self.maxpool = nn.MaxPool2d(3, stride=2, padding=1)
        channels = 64
        for stage, count in enumerate(layers):
            planes, blocks = 64 * 2**stage, nn.Sequential()
            for number in range(count):
                new = block(channels, planes, stride=2 if stage > 0 and number == 0 else 1)
                if zero_init_residual:
                    last_norm = "bn3" if isinstance(new, Bottleneck) else "bn2"
                    nn.init.zeros_(new.get_parameter(f"{last_norm}.weight"))
                blocks.append(new)
                channels = planes * block.expansion
            self.add_module(f"layer{stage + 1}", blocks)
        self.avgpool = nn.AdaptiveAvgPool2d(1)
        self.fc = nn.Linear(channels, num_classes)

    def forward(self, x: Tensor) -> Tensor:
        x = self.maxpool(self.relu(self.bn1(self.conv1(x))))
        x = self.layer4(self.layer3(self.layer2(self.layer1(x))))
        return self.fc(self.avgpool(x).flatten(1))


class _Options(TypedDict, total=False):
    num_classes: int
    zero_init_residual: bool


def resnet18(
    *, weights: Source | None = None, revision: str | None = None, **options: Unpack[_Options]
) -> ResNet:
    """ResNet-18. `weights` is a folder or a Hub name, such as "timm/resnet18.a1_in1k"."""
    return _resnet(weights, revision, BasicBlock, [2, 2, 2, 2], **options)


def resnet50(
    *, weights: Source | None = None, revision: str | None = None, **options: Unpack[_Options]
) -> ResNet:
    """ResNet-50. `weights` is a folder or a Hub name, such as "timm/resnet50.a1_in1k"."""
    return _resnet(weights, revision, Bottleneck, [3, 4, 6, 3], **options)


def _resnet(
    weights: Source | None,
    revision: str | None,
    block: type[BasicBlock | Bottleneck],
    layers: Sequence[int],
    **options: Unpack[_Options],
) -> ResNet:
    if weights is None:
        if revision is not None:
            raise ValueError("a revision needs weights=, the Hub name that it is a revision of")
        return ResNet(block, layers, **options)
    if "/" not in str(weights) and not Path(str(weights)).is_dir():  # as torchvision's "DEFAULT"
        raise ValueError(
            f"weights is a folder or a Hub name like 'timm/resnet18.a1_in1k', not {weights!r}; "
            "for one of torchvision's files, use model.load_state_dict(singe.load(path))"
        )
    with ModelFiles(weights, revision).read_weights() as record:
        model = ResNet(block, layers, **options)
        model.load_state_dict(record)
    return model
