"""Distributions of real numbers."""

from __future__ import annotations

import math
from collections.abc import Sequence

from singe._ops.pointwise import where
from singe._ops.random import rand_like, randn_like
from singe._tensor import Tensor
from singe.distributions._base import Distribution, broadcast_all

_LOG_SQRT_TAU = math.log(math.tau) / 2


class Normal(Distribution):
    """The Gaussian with the mean `loc` and the standard deviation `scale`."""

    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, (), validate_args)
        self._require(lambda: (self.scale > 0) & ~self.loc.isnan(), "a scale above 0, and no NaN")

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn_like(self.loc.expand((*sample_shape, *self.batch_shape)))
        return self.loc + noise * self.scale

    def log_prob(self, value: Tensor) -> Tensor:
        return -((value - self.loc) / self.scale).square() / 2 - self.scale.log() - _LOG_SQRT_TAU

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw below `value`."""
        return (1 + ((value - self.loc) / (self.scale * math.sqrt(2))).erf()) / 2

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + 0.5 + _LOG_SQRT_TAU

    def _divergence(self, other: Normal) -> Tensor:
        ratio = (self.scale / other.scale).square()
        return (ratio - 1 - ratio.log() + ((self.loc - other.loc) / other.scale).square()) / 2


class Uniform(Distribution):
    """Even over [low, high)."""

    has_rsample = True

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, (), validate_args)
        self._require(lambda: self.low < self.high, "low < high")

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return (self.high - self.low).square() / 12

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = rand_like(self.low.expand((*sample_shape, *self.batch_shape)))
        return self.low + noise * (self.high - self.low)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: (self.low <= value) & (value <= self.high), "values from low to high")
        return where((self.low <= value) & (value < self.high), -self.entropy(), -math.inf)

    def entropy(self) -> Tensor:
        return (self.high - self.low).log()

    def _divergence(self, other: Uniform) -> Tensor:
        is_covered = (other.low <= self.low) & (self.high <= other.high)
        return where(is_covered, other.entropy() - self.entropy(), math.inf)
