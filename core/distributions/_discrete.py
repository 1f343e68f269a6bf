"""Distributions of a few outcomes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from singe._ops.creation import zeros_like
from singe._ops.information import finfo
from singe._ops.random import rand_like
from singe._ops.shape import broadcast_tensors
from singe._ops.transcendental import logaddexp
from singe._tensor import Tensor
from singe._types import dtypes
from singe.distributions._base import Distribution, broadcast_all


def _given(probs: Any, logits: Any) -> Tensor:
    if (probs is None) == (logits is None):
        raise ValueError("pass either probs or logits, and not both")
    return broadcast_all(logits if probs is None else probs)[0]


def _inside(probs: Tensor) -> Tensor:
    """Kept off 0 and 1, so that logarithms are finite."""
    margin = finfo(probs.dtype).eps
    return probs.clamp(margin, 1 - margin)


def _log_sigmoid(x: Tensor) -> Tensor:
    return -logaddexp(-x, zeros_like(x))


def _relative_entropy(p: Tensor, q: Tensor, log_ratio: Tensor) -> Tensor:
    """p log(p / q), which is 0 where p is, and otherwise infinite where q is 0."""
    return (p * log_ratio.masked_fill(p == 0, 0)).masked_fill((q == 0) & (p > 0), math.inf)


class Bernoulli(Distribution):
    """1 with the probability `probs`, or with the log-odds `logits`, and otherwise 0."""

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _given(probs, logits)
        self.probs = given.sigmoid() if probs is None else given
        self.logits = given if probs is None else _inside(given).logit()
        super().__init__(given.shape, (), validate_args)
        self._require(lambda: (self.probs >= 0) & (self.probs <= 1), "probs from 0 to 1")

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.expand((*sample_shape, *self.batch_shape))
        return (rand_like(probs, dtype=dtypes.float32) < probs).to(probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._require(lambda: (value == 0) | (value == 1), "values of 0 or 1")
        return self._mean_log_prob(value)

    def entropy(self) -> Tensor:
        return -self._mean_log_prob(self.probs)

    def _mean_log_prob(self, share_of_ones: Tensor) -> Tensor:
        return _log_sigmoid(self.logits) - (1 - share_of_ones) * self.logits

    def _divergence(self, other: Bernoulli) -> Tensor:
        ones = _log_sigmoid(self.logits) - _log_sigmoid(other.logits)
        zeros = _log_sigmoid(-self.logits) - _log_sigmoid(-other.logits)
        p, q = self.probs, other.probs
        return _relative_entropy(p, q, ones) + _relative_entropy(1 - p, 1 - q, zeros)


class Categorical(Distribution):
    """An index along the last axis of `probs` or `logits`, which need not be normalized."""

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = _given(probs, logits)
        if given.ndim == 0:
            raise ValueError("Categorical needs an axis of outcomes")
        self.probs = given.softmax(-1) if probs is None else given / given.sum(-1, keepdim=True)
        self.logits = given.log_softmax(-1) if probs is None else _inside(self.probs).log()
        super().__init__(given.shape[:-1], (), validate_args)
        self._require(lambda: self.probs >= 0, "probs of 0 or more, not all 0, and no NaN")

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Of clocks that ring at these rates, each is the first with its own probability.
        rates = self.probs.detach().float().expand((*sample_shape, *self.probs.shape))
        return (rates / -rand_like(rates).log()).argmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        count = self.probs.shape[-1]
        self._require(lambda: value == value.long().clamp(0, count - 1), f"indices below {count}")
        indices, logits = broadcast_tensors(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, indices[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=finfo(self.logits.dtype).min)).sum(-1)

    def _divergence(self, other: Categorical) -> Tensor:
        return _relative_entropy(self.probs, other.probs, self.logits - other.logits).sum(-1)
