"""The structural similarity of images (Wang et al., 2004)."""

from __future__ import annotations

import singe
from singe import Tensor
from singe.trainer._metrics.base import SummedMetric
from singe.trainer._output import Output


class SSIM(SummedMetric):
    """The mean over images (N, C, H, W) or volumes (N, C, D, H, W) of their mean of:

        (2 * mean_x * mean_y + c1) * (2 * covariance + c2)
        / ((mean_x**2 + mean_y**2 + c1) * (variance_x + variance_y + c2))

    The moments are taken in each channel, under a Gaussian window, wherever that fits.

    Args:
        data_range: White minus black. c1 is (0.01 * data_range)**2, and c2 (0.03 * data_range)**2.
        kernel_size: The window's width, in pixels.
        sigma: Its standard deviation.
        name: The metric's name in the history.
    """

    higher_is_better = True

    def __init__(
        self,
        data_range: float = 1.0,
        *,
        kernel_size: int = 11,
        sigma: float = 1.5,
        name: str = "ssim",
    ) -> None:
        if not (data_range > 0 and kernel_size > 0 and sigma > 0):
            raise ValueError("SSIM's data_range, kernel_size and sigma must be above 0")
        self.data_range, self.kernel_size, self.sigma = data_range, kernel_size, sigma
        self.name = name

    def update(self, output: Output) -> None:
        prediction, target = self._pair(output)
        if prediction.shape != target.shape or prediction.ndim not in (4, 5):
            raise self._mismatch(prediction, target, "give both as (N, C, H, W) or (N, C, D, H, W)")
        if min(prediction.shape[2:]) < self.kernel_size:
            fix = f"each side needs {self.kernel_size} pixels; are the channels on axis 1?"
            raise self._mismatch(prediction, target, fix)
        self._add(
            _similarities, prediction, target,
            data_range=self.data_range, taps=self.kernel_size, sigma=self.sigma,
        )  # fmt: skip


def _similarities(
    prediction: Tensor, target: Tensor, data_range: float, taps: int, sigma: float
) -> tuple[Tensor, int]:
    x, y = prediction.double() / data_range, target.double() / data_range
    offsets = singe.arange(taps, dtype=x.dtype, device=x.device) - (taps - 1) / 2
    window = (-offsets.square() / (2 * sigma**2)).softmax(0)

    def blurred(image: Tensor) -> Tensor:
        for axis in range(2, image.ndim):
            image = (image.unfold(axis, taps, 1) * window).sum(-1)
        return image

    mean_x, mean_y = blurred(x), blurred(y)
    product, squares = mean_x * mean_y, mean_x.square() + mean_y.square()
    covariance, variances = blurred(x * y) - product, blurred(x * x + y * y) - squares
    luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
    structure = (2 * covariance + 0.03**2) / (variances + 0.03**2)
    return (luminance * structure).flatten(1).mean(1).sum(), x.shape[0]
