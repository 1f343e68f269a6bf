"""Distributions of counts. Their draws are made on the host, but for `Geometric`'s."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from singe._ops.creation import arange, zeros_like
from singe._ops.host_sampling import binomial, drawn, log_gamma_draw, poisson
from singe._ops.special import xlogy
from singe._primitives.base import Array
from singe._tensor import Tensor
from singe.distributions import constraints
from singe.distributions._base import Distribution, holds
from singe.distributions._discrete import ByOutcomes, ByProbsOrLogits
from singe.distributions.utils import broadcast_all, log_sigmoid


def _log_factorial(count: Tensor) -> Tensor:
    return (count + 1).lgamma()


class Poisson(Distribution):
    """The count k with the probability rate**k * exp(-rate) / k!."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, (), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson(self.rate.expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return xlogy(value, self.rate) - self.rate - _log_factorial(value)


class _ByTrials(ByProbsOrLogits):
    def __init__(
        self, total_count: Any, probs: Any, logits: Any, validate_args: bool | None
    ) -> None:
        given, count = self._take(probs, logits, total_count)
        self.total_count = count.to(given.dtype)
        super().__init__(given.shape, (), validate_args)

    def _log_prob_of_sequence(self, successes: Tensor, failures: Tensor) -> Tensor:
        return successes * log_sigmoid(self.logits) + failures * log_sigmoid(-self.logits)


class Binomial(_ByTrials):
    """How many of `total_count` trials succeed, each with `probs` or the log-odds `logits`."""

    has_enumerate_support = True
    arg_constraints = {"total_count": constraints.nonnegative_integer} | _ByTrials.arg_constraints

    def __init__(
        self,
        total_count: Tensor | int = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(total_count, probs, logits, validate_args)

    @property
    def support(self) -> Any:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return binomial(self.total_count.expand(self._extended_shape(sample_shape)), self.probs)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        failures = self.total_count - value
        orders = _log_factorial(self.total_count) - _log_factorial(value) - _log_factorial(failures)
        return orders + self._log_prob_of_sequence(value, failures)

    def entropy(self) -> Tensor:
        log_probs = self.log_prob(self.enumerate_support(expand=False))
        return -(log_probs.exp() * log_probs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        counts = self.total_count
        if counts.min() != (most := counts.max()):
            raise NotImplementedError("to list a Binomial's values, its counts must be equal")
        values = arange(int(most) + 1, dtype=counts.dtype, device=counts.device)
        return self._enumerated(values, expand)


class NegativeBinomial(_ByTrials):
    """How many trials succeed, each with `probs` or `logits`, before `total_count` have failed."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(total_count, probs, logits, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        counts = self.total_count.detach().expand(self._extended_shape(sample_shape))
        is_over = counts == 0
        rates = (log_gamma_draw(counts.masked_fill(is_over, 1)) + self.logits.detach()).exp()
        return poisson(rates.masked_fill(is_over, 0)).to(counts.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        failures = self.total_count
        orders = (failures + value).lgamma() - _log_factorial(value) - failures.lgamma()
        orders = orders.masked_fill(failures + value == 0, 0)
        return orders + self._log_prob_of_sequence(value, failures)


class Geometric(ByProbsOrLogits):
    """How many trials fail before one succeeds, which each does with `probs` or `logits`."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        super().__init__(self._take(probs, logits)[0].shape, (), validate_args)
        if self._validate_args and probs is not None and not holds(self.probs.all()):
            raise ValueError("Geometric's probs must be above 0")

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return zeros_like(self.probs)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        waits = self._uniforms(sample_shape, probs).log() / (-probs).log1p()
        return waits.floor().to(probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        value, probs = broadcast_all(value, self.probs)
        return value * (-probs.masked_fill(value == 0, 0)).log1p() + probs.log()

    def entropy(self) -> Tensor:
        return -log_sigmoid(self.logits) - self.mean * log_sigmoid(-self.logits)


class Multinomial(ByOutcomes):
    """How often each outcome comes in `total_count` draws from a `Categorical`."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError("Multinomial takes one int as its total_count")
        self.total_count, shape = total_count, self._take(probs, logits)[0].shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def support(self) -> Any:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        def draw(rng: Any, probs: Array) -> Array:
            return rng.multinomial(self.total_count, probs / probs.sum(-1, keepdims=True))

        return drawn(draw, self.probs.expand(self._extended_shape(sample_shape))).to(
            self.probs.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        logits, value = broadcast_all(self.logits, value)
        terms = logits.masked_fill(value == 0, 0) * value - _log_factorial(value)
        return _log_factorial(value.sum(-1)) + terms.sum(-1)

    def entropy(self) -> Tensor:
        each = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each.enumerate_support(expand=False)
        repeats = (each.log_prob(counts).exp() * _log_factorial(counts)).sum((0, -1))
        orders = _log_factorial(self.probs.new_full((), self.total_count))
        return self.total_count * self._entropy_of_one() - orders + repeats
