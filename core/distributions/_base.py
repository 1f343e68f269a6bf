"""What all distributions share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from singe._ops.creation import zeros
from singe._ops.grad_mode import no_grad
from singe._ops.shape import broadcast_tensors
from singe._tensor import Tensor
from singe._types.shape import Size


class Distribution:
    """A batch of distributions, of the shape `batch_shape`, whose draws have `event_shape`.

    Parameters and values are checked, which reads them and so splits a jitted step. Pass
    `validate_args=False` to skip that.
    """

    has_rsample = False

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self.batch_shape, self.event_shape = Size(batch_shape), Size(event_shape)
        self._validates = validate_args is None or validate_args

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise NotImplementedError(f"{type(self).__name__} has no mean")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise NotImplementedError(f"{type(self).__name__} has no variance")

    @property
    def stddev(self) -> Tensor:
        """The square root of the variance."""
        return self.variance.sqrt()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Draws of the shape `sample_shape + batch_shape + event_shape`, with no gradient."""
        with no_grad():
            return self.rsample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Like `sample`, but gradients reach the parameters."""
        raise NotImplementedError(f"{type(self).__name__} has no draws with gradients")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, at `value`."""
        raise NotImplementedError

    def entropy(self) -> Tensor:
        """In nats, for each distribution of the batch."""
        raise NotImplementedError

    def _divergence(self, other: Any) -> Tensor:
        """KL(self, other), for two of one kind."""
        raise NotImplementedError(f"kl_divergence has no formula for {type(self).__name__}")

    def _require(self, holds: Callable[[], Tensor], what: str) -> None:
        if self._validates and not ((verdict := holds()).is_meta or verdict.all()):
            raise ValueError(f"{type(self).__name__} needs {what}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={tuple(self.batch_shape)})"


class Independent(Distribution):
    """A distribution whose last `reinterpreted_batch_ndims` batch axes make up one event."""

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        base, count = base_distribution, reinterpreted_batch_ndims
        kept = len(base.batch_shape) - count
        if min(kept, count) < 0:
            raise ValueError(f"Independent can't take {count} axes of {base}")
        shape = (*base.batch_shape, *base.event_shape)
        super().__init__(shape[:kept], shape[kept:], validate_args)
        self.base_dist, self.reinterpreted_batch_ndims = base, count
        self.has_rsample = base.has_rsample

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return self._summed(self.base_dist.log_prob(value))

    def entropy(self) -> Tensor:
        return self._summed(self.base_dist.entropy())

    def _divergence(self, other: Independent) -> Tensor:
        if self.reinterpreted_batch_ndims != other.reinterpreted_batch_ndims:
            raise NotImplementedError("kl_divergence needs events with the same number of axes")
        return self._summed(kl_divergence(self.base_dist, other.base_dist))

    def _summed(self, terms: Tensor) -> Tensor:
        count = self.reinterpreted_batch_ndims
        return terms.flatten(-count).sum(-1) if count else terms


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """KL(p, q), the mean of log p - log q under p, for two distributions of one kind."""
    if type(p)._divergence is not type(q)._divergence:
        raise NotImplementedError(
            f"kl_divergence has no formula from {type(p).__name__} to {type(q).__name__}"
        )
    return p._divergence(q)


def broadcast_all(*parameters: Any) -> Sequence[Tensor]:
    """Tensors of one shape. Numbers take the dtype and device of the first tensor."""
    first = next((each for each in parameters if isinstance(each, Tensor)), zeros(()))
    tensors = (x if isinstance(x, Tensor) else first.new_full((), x) for x in parameters)
    return broadcast_tensors(*tensors)
