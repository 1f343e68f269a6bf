"""The 3D U-Net (Çiçek et al., 2016), with padded convolutions so that it labels every voxel."""

import itertools

import singe
from singe import Tensor, nn
from singe.nn import functional as F


class UNet3d(nn.Module):
    """Logits (batch, num_classes, D, H, W) for volumes (batch, in_channels, D, H, W).

    It works at `levels` resolutions. The first has `width` and then twice as many channels; each
    next has half the size and twice the channels. The defaults are the paper's.
    """

    def __init__(
        self, in_channels: int, num_classes: int, width: int = 32, levels: int = 4
    ) -> None:
        super().__init__()
        if levels < 1:
            raise ValueError(f"a U-Net has at least one level, not {levels}")
        outputs = [2 * width * 2**level for level in range(levels)]
        steps_down = itertools.pairwise([in_channels, *outputs])
        steps_up = list(itertools.pairwise(reversed(outputs)))
        self.down = nn.ModuleList(_convs(n_in, n_out // 2, n_out) for n_in, n_out in steps_down)
        self.widen = nn.ModuleList(nn.ConvTranspose3d(n, n, 2, stride=2) for n, _ in steps_up)
        self.up = nn.ModuleList(_convs(n_in + n_out, n_out, n_out) for n_in, n_out in steps_up)
        self.head = nn.Conv3d(outputs[0], num_classes, 1)

    def forward(self, x: Tensor) -> Tensor:
        smallest = 2 ** len(self.up)
        if x.ndim != 5 or min(x.shape[2:]) < smallest:
            raise ValueError(
                f"this UNet3d takes (batch, channels, D, H, W) with sides of at least {smallest}, "
                f"not {tuple(x.shape)}"
            )
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(block(F.max_pool3d(skips[-1], 2) if skips else x))
        x = skips.pop()
        for widen, block, skip in zip(self.widen, self.up, reversed(skips)):
            x = block(singe.cat([skip, widen(x, output_size=skip.shape[2:])], dim=1))
        return self.head(x)


def _convs(*channels: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for n_in, n_out in itertools.pairwise(channels):
        layers += [
            nn.Conv3d(n_in, n_out, 3, padding=1, bias=False),
            nn.BatchNorm3d(n_out),
            nn.ReLU(),
        ]
    return nn.Sequential(*layers)
