"""Normalization layers."""

from collections.abc import Sequence

import singe
from singe import Tensor
from singe._ops.arguments import as_shape
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe.nn import functional as F
from singe.nn import init
from singe.nn._docstrings import with_details_of
from singe.nn._functions.checks import check_rank
from singe.nn._functions.norm import tracking_norm
from singe.nn._layers.stateless import Stateless
from singe.nn._module import Module
from singe.nn._parameter import OptionalParameter, Parameter

__all__ = [
    "BatchNorm1d", "BatchNorm2d", "BatchNorm3d", "GroupNorm", "InstanceNorm1d", "InstanceNorm2d",
    "InstanceNorm3d", "LayerNorm", "LocalResponseNorm", "RMSNorm",
]  # fmt: skip


class _Norm(Module):
    """A weight that starts at 1 and a bias that starts at 0, each of which may be absent."""

    def __init__(self, ones: Tensor, affine: bool, bias: bool) -> None:
        super().__init__()
        self.weight: OptionalParameter = Parameter(ones) if affine else None
        self.bias: OptionalParameter = (
            Parameter(singe.zeros_like(ones)) if affine and bias else None
        )

    def reset_parameters(self) -> None:
        for parameter, value in ((self.weight, 1), (self.bias, 0)):
            if parameter is not None:
                init.constant_(parameter, value)


class _TrackingNorm(_Norm):
    """A norm that may keep running statistics of each channel."""

    _version = 2  # PyTorch's, since it added num_batches_tracked
    _ranks: tuple[int, ...]

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        ones = singe.ones(num_features, device=device, dtype=dtype)
        super().__init__(ones, affine, bias)
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.affine, self.track_running_stats = affine, track_running_stats
        statistics = {
            "running_mean": singe.zeros_like(ones),
            "running_var": singe.ones_like(ones),
            "num_batches_tracked": ones.new_zeros((), dtype=singe.int64),
        }
        for name, tensor in statistics.items():
            self.register_buffer(name, tensor if track_running_stats else None)

    def reset_running_stats(self) -> None:
        if self.running_mean is not None:
            self.running_mean.zero_()
            self.running_var.fill_(1)
            self.num_batches_tracked.zero_()

    def reset_parameters(self) -> None:
        super().reset_parameters()
        self.reset_running_stats()


class _BatchNorm(_TrackingNorm):
    def forward(self, input: Tensor) -> Tensor:
        check_rank(type(self).__name__, input, *self._ranks)
        mean, variance, momentum = self.running_mean, self.running_var, self.momentum
        if mean is None or (self.training and not self.track_running_stats):
            return F.batch_norm(input, None, None, self.weight, self.bias, True, eps=self.eps)
        if not self.training:
            return F.batch_norm(input, mean, variance, self.weight, self.bias, eps=self.eps)
        batches = self.num_batches_tracked
        if momentum is None:  # the plain average of all batches
            momentum = 1 / (batches + 1)
        running = (mean, variance, batches)
        return tracking_norm(input, self.weight, self.bias, running, momentum, self.eps)


class BatchNorm2d(_BatchNorm):
    """Normalizes each channel of (N, C, height, width) over the batch.

    Training uses the batch's statistics, and evaluation their running averages:

        result = (x - mean) / sqrt(variance + eps) * weight + bias
        running_mean += momentum * (mean - running_mean)

    `running_var` moves likewise, toward the unbiased variance.

    Args:
        num_features: C.
        eps: Keeps the divisor from 0.
        momentum: A batch's share in the running averages. With None, all batches count equally.
        affine: Whether there are a `weight`, which starts at 1, and a `bias`, each (C,).
        bias: If false, there is only the weight.
        track_running_stats: If false, evaluation too uses the batch's statistics.
        device, dtype: Those of the weights.
    """

    _ranks = (4,)


@with_details_of(BatchNorm2d)
class BatchNorm1d(_BatchNorm):
    """Normalizes each channel of (N, C) or (N, C, length) over the batch."""

    _ranks = (2, 3)


@with_details_of(BatchNorm2d)
class BatchNorm3d(_BatchNorm):
    """Normalizes each channel of (N, C, depth, height, width) over the batch."""

    _ranks = (5,)


class _InstanceNorm(_TrackingNorm):
    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def forward(self, input: Tensor) -> Tensor:
        check_rank(type(self).__name__, input, *self._ranks)
        if input.ndim == self._ranks[0]:
            return _InstanceNorm.forward(self, input.unsqueeze(0)).squeeze(0)
        use_input_stats = self.training or not self.track_running_stats
        return F.instance_norm(
            input, self.running_mean, self.running_var, self.weight, self.bias, use_input_stats,
            self.momentum or 0.0, self.eps,
        )  # fmt: skip


class InstanceNorm2d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, height, width).

    N may be left out. With the statistics of that one channel:

        result = (x - mean) / sqrt(variance + eps) * weight + bias

    Args:
        num_features: C.
        eps: Keeps the divisor from 0.
        momentum: A batch's share in the running averages. With None, they stay as they are.
        affine: Whether there are a `weight`, which starts at 1, and a `bias`, each (C,).
        bias: If false, there is only the weight.
        track_running_stats: Whether to keep running averages, for evaluation to use.
        device, dtype: Those of the weights.
    """

    _ranks = (3, 4)


@with_details_of(InstanceNorm2d)
class InstanceNorm1d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, length)."""

    _ranks = (2, 3)


@with_details_of(InstanceNorm2d)
class InstanceNorm3d(_InstanceNorm):
    """Normalizes each channel of each sample of (N, C, depth, height, width)."""

    _ranks = (4, 5)


class GroupNorm(_Norm):
    """Normalizes each group of channels, in each sample of (N, C, ...):

        result = (x - mean) / sqrt(variance + eps) * weight + bias

    Args:
        num_groups: How many equal runs of channels there are.
        num_channels: C.
        eps: Keeps the divisor from 0.
        affine: Whether there are a `weight`, which starts at 1, and a `bias`, each (C,).
        bias: If false, there is only the weight.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        num_groups: int,
        num_channels: int,
        eps: float = 1e-5,
        affine: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if num_groups < 1 or num_channels % num_groups:
            raise ValueError(f"{num_channels} channels don't make {num_groups} groups")
        super().__init__(singe.ones(num_channels, device=device, dtype=dtype), affine, bias)
        self.num_groups, self.num_channels = num_groups, num_channels
        self.eps, self.affine = eps, affine

    def forward(self, input: Tensor) -> Tensor:
        return F.group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm(_Norm):
    """Normalizes (..., *normalized_shape) over those last axes:

        result = (x - mean) / sqrt(variance + eps) * weight + bias

    Args:
        normalized_shape: The sizes of those axes, and the shape of `weight` and `bias`.
        eps: Keeps the divisor from 0.
        elementwise_affine: Whether there are a `weight`, which starts at 1, and a `bias`.
        bias: If false, there is only the weight.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        shape = as_shape([normalized_shape])
        super().__init__(singe.ones(shape, device=device, dtype=dtype), elementwise_affine, bias)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return F.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(_Norm):
    """Scales (..., *normalized_shape) by its root mean square over those last axes:

        result = x / sqrt(mean(x**2) + eps) * weight

    Args:
        normalized_shape: The sizes of those axes, and the shape of `weight`.
        eps: By default the resolution of float32, or for such an input, of float64.
        elementwise_affine: Whether there is a `weight`, which starts at 1.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float | None = None,
        elementwise_affine: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        shape = as_shape([normalized_shape])
        super().__init__(singe.ones(shape, device=device, dtype=dtype), elementwise_affine, False)
        self.normalized_shape, self.eps, self.elementwise_affine = shape, eps, elementwise_affine

    def forward(self, input: Tensor) -> Tensor:
        return F.rms_norm(input, self.normalized_shape, self.weight, self.eps)


class LocalResponseNorm(Stateless, function=F.local_response_norm):
    size: int
    alpha: float = 1e-4
    beta: float = 0.75
    k: float = 1.0
