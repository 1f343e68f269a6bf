"""Distributions that are another's draws, passed through transforms."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from singe._ops.grad_mode import no_grad
from singe._tensor import Tensor
from singe.distributions._base import Distribution, Independent
from singe.distributions._continuous import Normal
from singe.distributions._transform import ComposeTransform, Transform, with_event_dim
from singe.distributions.transforms import ExpTransform, StickBreakingTransform
from singe.distributions.utils import sum_last


class TransformedDistribution(Distribution):
    """The distribution of y = transforms(x), for x from `base_distribution`.

    log_prob(y) = base.log_prob(x) - log(abs(det(dy / dx)))
    """

    _parts = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else list(transforms)
        if not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError("transforms must be a Transform, or a list of them")
        base, whole = base_distribution, ComposeTransform(self.transforms)
        needed, event_dim = whole.domain.event_dim, len(base.event_shape)
        if len(base._extended_shape()) < needed:
            raise ValueError(f"the transforms take {needed} axes, which the draws of {base} lack")
        shape = whole.forward_shape(base._extended_shape())
        if tuple(inner := whole.inverse_shape(shape)) != base._extended_shape():
            base = base.expand(inner[: len(inner) - event_dim])  # to the transforms' parameters
        self.base_dist = Independent(base, needed - event_dim) if needed > event_dim else base
        self.has_rsample = base.has_rsample
        kept = len(self.base_dist.batch_shape)
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def _transformed(self, x: Tensor) -> Tensor:
        return ComposeTransform(self.transforms)(x)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        stretch: Any = 0
        event_dim = len(self.event_shape)
        for transform in reversed(self.transforms):
            x = transform.inv(value)
            event_dim += transform.domain.event_dim - transform.codomain.event_dim
            own = transform.log_abs_det_jacobian(x, value)
            stretch, value = stretch + sum_last(own, event_dim - transform.domain.event_dim), x
        return self.base_dist.log_prob(value) - stretch

    def _flipped_if_falling(self, probability: Tensor) -> Tensor:
        sign = ComposeTransform(self.transforms).sign
        return probability if type(sign) is int and sign == 1 else sign * (probability - 0.5) + 0.5

    def cdf(self, value: Tensor) -> Tensor:
        x = ComposeTransform(self.transforms).inv(value)
        return self._flipped_if_falling(self.base_dist.cdf(x))

    def icdf(self, value: Tensor) -> Tensor:
        return self._transformed(self.base_dist.icdf(self._flipped_if_falling(value)))


class LogNormal(TransformedDistribution):
    """exp(x), for a normal x with the mean `loc` and the standard deviation `scale`."""

    arg_constraints = Normal.arg_constraints
    base_dist: Normal

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class LogisticNormal(TransformedDistribution):
    """n + 1 shares of 1, broken off a stick by n normals with `loc` and `scale`."""

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        normal = Normal(loc, scale, validate_args)
        normal = normal if normal.batch_shape else normal.expand([1])
        super().__init__(normal, StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.mean

    @property
    def scale(self) -> Tensor:
        return self.base_dist.base_dist.scale  # type: ignore[attr-defined]
