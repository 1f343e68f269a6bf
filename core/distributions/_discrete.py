"""Distributions of a few outcomes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from singe._ops.creation import arange
from singe._ops.grids import eye
from singe._ops.information import finfo
from singe._ops.random import rand_like
from singe._ops.shape import broadcast_tensors
from singe._tensor import Tensor
from singe._types import dtypes
from singe.distributions import constraints
from singe.distributions._base import Distribution
from singe.distributions.utils import (
    broadcast_all,
    inside_unit,
    lazy_property,
    log_sigmoid,
    logits_to_probs,
    one_hot_like,
    probs_to_logits,
)


class ByProbsOrLogits(Distribution):
    """It is given one of the two, and computes the other when that is read."""

    _is_binary: ClassVar[bool] = True  # or else the last axis holds the outcomes
    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    def _take(self, probs: Any, logits: Any, *others: Any) -> Sequence[Tensor]:
        """Keep the one that is given. Returns it and the other parameters, broadcast."""
        if (probs is None) == (logits is None):
            raise ValueError("pass either probs or logits, and not both")
        given, *others = broadcast_all(logits if probs is None else probs, *others)  # type: ignore[assignment]
        if not self._is_binary:
            if given.ndim == 0:
                raise ValueError(f"{type(self).__name__} needs an axis of outcomes")
            given = given.log_softmax(-1) if probs is None else given / given.sum(-1, keepdim=True)
        self._given_as = "logits" if probs is None else "probs"
        setattr(self, self._given_as, given)
        return given, *others

    @property
    def _param(self) -> Tensor:
        return getattr(self, self._given_as)

    @property
    def param_shape(self) -> Sequence[int]:
        """The shape of `probs`."""
        return self._param.shape

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, self._is_binary)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, self._is_binary)


class ByOutcomes(ByProbsOrLogits):
    """Its `probs` and `logits` have a last axis of outcomes, and are normalized."""

    _is_binary = False
    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}

    def _indices(self, sample_shape: Sequence[int]) -> Tensor:
        # Of clocks that ring at these rates, each is the first with its own probability.
        rates = self.probs.detach().float().expand((*sample_shape, *self.param_shape))
        waits = -inside_unit(rand_like(rates)).log()  # an endless one would tie with a rate of 0
        return (rates / waits).argmax(-1)

    def _finite_logits(self) -> Tensor:
        return self.logits.clamp(min=finfo(self.logits.dtype).min)

    def _entropy_of_one(self) -> Tensor:
        return -(self.probs * self._finite_logits()).sum(-1)


class Bernoulli(ByProbsOrLogits):
    """1 with the probability `probs`, or with the log-odds `logits`, and otherwise 0."""

    has_enumerate_support = True
    support = constraints.boolean

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._take(probs, logits)[0].shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.expand(self._extended_shape(sample_shape))
        return (rand_like(probs, dtype=dtypes.float32) < probs).to(probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._mean_log_prob(value)

    def entropy(self) -> Tensor:
        return -self._mean_log_prob(self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(self._param.new_tensor([0, 1]), expand)

    def _mean_log_prob(self, share_of_ones: Tensor) -> Tensor:
        return log_sigmoid(self.logits) - (1 - share_of_ones) * self.logits


class Categorical(ByOutcomes):
    """An index along the last axis of `probs` or `logits`, which need not be normalized."""

    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._take(probs, logits)[0].shape[:-1], (), validate_args)

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.param_shape[-1] - 1)

    @property
    def mean(self) -> Tensor:
        return self._param.new_full(self.batch_shape, math.nan)

    variance = mean  # indices are only labels

    @property
    def mode(self) -> Tensor:
        return self._param.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._indices(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        indices, logits = broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, indices[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(arange(self.param_shape[-1], device=self._param.device), expand)


class OneHotCategorical(ByOutcomes):
    """`Categorical`, whose draws are vectors with a 1 at the index."""

    has_enumerate_support = True
    support = constraints.one_hot

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        shape = self._take(probs, logits)[0].shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return one_hot_like(self._param.argmax(-1), self._param)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return one_hot_like(self._indices(sample_shape), self._param)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        indices, logits = broadcast_tensors(value.argmax(-1, keepdim=True), self.logits)
        return logits.gather(-1, indices[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return self._entropy_of_one()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        like = self._param
        return self._enumerated(eye(like.shape[-1], dtype=like.dtype, device=like.device), expand)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs` (Bengio et al., 2013)."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
