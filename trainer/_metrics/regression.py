"""Metrics of the distance between a prediction and its target."""

from __future__ import annotations

from typing import Any

import numpy as np

from singe import Tensor
from singe.trainer._metrics.base import SummedMetric
from singe.trainer._output import Output


class _Distance(SummedMetric):
    _power: int

    def update(self, output: Output) -> None:
        prediction, target = self._pair(output)
        shapes = [[size for size in each.shape if size != 1] for each in (prediction, target)]
        if shapes[0] != shapes[1]:
            raise self._mismatch(prediction, target, "give them one shape")
        self._add(_errors, prediction, target, power=self._power)


def _errors(prediction: Tensor, target: Tensor, power: int) -> tuple[Tensor, int]:
    error = prediction.double() - target.double().reshape(prediction.shape)
    return (error.abs() if power == 1 else error.square()).sum(), error.numel()


class MAE(_Distance):
    """The mean absolute error: mean(abs(prediction - target)).

    Args:
        name: The metric's name in the history.
    """

    higher_is_better = False
    _power = 1

    def __init__(self, *, name: str = "mae") -> None:
        self.name = name


class PSNR(_Distance):
    """The peak signal-to-noise ratio of all pixels, in dB: 10 * log10(data_range**2 / MSE).

    Args:
        data_range: White minus black.
        name: The metric's name in the history.
    """

    higher_is_better = True
    _power = 2

    def __init__(self, data_range: float = 1.0, *, name: str = "psnr") -> None:
        if not data_range > 0:
            raise ValueError(f"data_range must be above 0, not {data_range}")
        self.data_range, self.name = data_range, name

    def _figure(self, *sums: Any) -> Any:
        return 10 * np.log10(self.data_range**2 / super()._figure(*sums))
