"""Batch norm over the shares of all ranks."""

from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._ranks import world
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype, wide
from singe.autograd import Function
from singe.nn._functions.checks import check_rank
from singe.nn._functions.norm import check_statistics
from singe.nn._layers.norm import _BatchNorm
from singe.nn._module import Module

__all__ = ["SyncBatchNorm"]


class SyncBatchNorm(_BatchNorm):
    """`BatchNorm2d` for (N, C, ...), whose statistics under `mpiexec` are those of the whole batch.

    In training the ranks then meet in forward and in backward, by way of the host, which splits a
    jitted step.

    Args:
        num_features, eps, momentum, affine, track_running_stats, bias: As in `BatchNorm2d`.
        process_group: Only None: all ranks share their statistics.
        device, dtype: Those of the weights.
    """

    _ranks = (2, 3, 4, 5)

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: None = None,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        if process_group is not None:
            raise NotImplementedError("singe has no process groups: all ranks share statistics")
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )
        self.process_group = None

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: None = None) -> Module:
        """The module, with each batch norm replaced by one of these that has the same tensors."""
        if isinstance(module, _BatchNorm):
            synced = cls(module.num_features, process_group=process_group)
            vars(synced).update(vars(module))
            return synced
        for name, child in list(module._modules.items()):
            if child is not None:
                module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module

    def forward(self, input: Tensor) -> Tensor:
        if not (self.training and world().is_parallel):
            return super().forward(input)
        check_rank(type(self).__name__, input, *self._ranks)
        check_statistics(
            type(self).__name__, input, input.shape[1:2], self.weight, self.running_mean
        )
        values = input.movedim(1, 0).flatten(1).double()  # in which the squares don't cancel
        own = [
            values.new_full(values.shape[:1], values.shape[1]),
            values.sum(1),
            values.square().sum(1),
        ]
        count, total, squares = _SumOverRanks.apply(singe.stack(own) * (not world().turn.is_spare))
        mean = total / count
        variance = (squares / count - mean.square()).clamp(min=0)
        if self.track_running_stats and self.running_mean is not None:
            self._track(mean, variance * count / (count - 1).clamp(min=1))
        scale = (variance + self.eps).rsqrt() * (1 if self.weight is None else self.weight)
        shape, dtype = (-1, *[1] * (input.ndim - 2)), wide(input.dtype)
        result = (input - mean.to(dtype).view(shape)) * scale.to(dtype).view(shape)
        return (result if self.bias is None else result + self.bias.view(shape)).to(input.dtype)

    @singe.no_grad()
    def _track(self, mean: Tensor, variance: Tensor) -> None:
        self.num_batches_tracked += 1
        share = 1 / self.num_batches_tracked if self.momentum is None else self.momentum
        for running, new in ((self.running_mean, mean), (self.running_var, variance)):
            running.copy_(running + (new - running) * share)


class _SumOverRanks(Function):
    @staticmethod
    def forward(ctx: Any, part: Tensor) -> Tensor:
        return _summed(part)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        """Each rank's gradients are in a unit of its own, which the others' are converted to."""
        unit = float(world().turn.unit())
        return _summed(grad * unit) / (unit or 1)


def _summed(part: Tensor) -> Tensor:
    parts = world().gather("sharing a batch norm's statistics", part.numpy())
    return singe.tensor(np.sum(parts, 0), device=part.device)
