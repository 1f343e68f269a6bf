"""Ready-made models, which load their published weights."""

from singe.models._gpt2 import GPT2, GPT2Config
from singe.models._resnet import BasicBlock, Bottleneck, ResNet, resnet18, resnet50
from singe.models._unet import UNet3d
from singe.models.whisper import Whisper

__all__ = [
    "GPT2", "BasicBlock", "Bottleneck", "GPT2Config", "ResNet", "UNet3d", "Whisper", "resnet18",
    "resnet50",
]  # fmt: skip
