"""What all distributions share."""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Sequence
from typing import Any, ClassVar, Self

from singe._engine.modes import modes
from singe._ops.creation import as_tensor
from singe._ops.grad_mode import no_grad
from singe._ops.random import rand
from singe._tensor import Tensor
from singe._types.dtypes import wide
from singe._types.shape import Size
from singe.distributions import constraints
from singe.distributions.utils import inside_unit, sum_last


class Distribution:
    """A batch of distributions, of the shape `batch_shape`, whose draws have `event_shape`.

    Parameters are checked against `arg_constraints`, and values against `support`. That reads them,
    and so splits a jitted step. Pass `validate_args=False` to skip it.
    """

    has_rsample = False
    has_enumerate_support = False
    arg_constraints: Any = {}
    support: Any = None
    _validate_args = True
    _parts: ClassVar[tuple[str, ...]] = ()  # the distributions in it that have its batch shape

    def __init__(
        self,
        batch_shape: Sequence[int] = (),
        event_shape: Sequence[int] = (),
        validate_args: bool | None = None,
    ) -> None:
        self._batch_shape, self._event_shape = Size(batch_shape), Size(event_shape)
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            self._validate_parameters()

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Choose whether distributions that were given no `validate_args` check anything."""
        Distribution._validate_args = value

    @property
    def batch_shape(self) -> Size:
        """The shape of the parameters, apart from an event's axes."""
        return self._batch_shape

    @property
    def event_shape(self) -> Size:
        """The shape of one draw."""
        return self._event_shape

    @property
    def mean(self) -> Tensor:
        """The expected value."""
        raise self._lacks("mean")

    @property
    def mode(self) -> Tensor:
        """The likeliest value."""
        raise self._lacks("mode")

    @property
    def variance(self) -> Tensor:
        """The expected squared distance from the mean."""
        raise self._lacks("variance")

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
        raise self._lacks("draws with gradients")

    def log_prob(self, value: Tensor) -> Tensor:
        """The logarithm of the probability, or of the density, at `value`."""
        raise self._lacks("log_prob")

    def cdf(self, value: Tensor) -> Tensor:
        """The probability of a draw up to `value`."""
        raise self._lacks("cdf")

    def icdf(self, value: Tensor) -> Tensor:
        """The inverse of `cdf`."""
        raise self._lacks("icdf")

    def entropy(self) -> Tensor:
        """In nats, for each distribution of the batch."""
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        """exp(entropy)."""
        return self.entropy().exp()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        """Every value, along a new first axis. Without `expand`, the batch's axes have size 1."""
        raise self._lacks("list of its values")

    def expand(self, batch_shape: Sequence[int]) -> Self:
        """The same distributions, repeated to fill a larger batch."""
        new = copy.copy(self)
        new._batch_shape = Size(batch_shape)
        for name, value in self._given().items():
            event = value.shape[value.ndim - self.arg_constraints[name].event_dim :]
            setattr(new, name, value.expand((*batch_shape, *event)))
        for name in self._parts:
            part = getattr(self, name)
            setattr(
                new, name, part.expand((*batch_shape, *part.batch_shape[len(self.batch_shape) :]))
            )
        return new

    def _given(self) -> dict[str, Tensor]:
        """The parameters that it holds, and so not those that it would compute on a read."""
        return {name: vars(self)[name] for name in self.arg_constraints if name in vars(self)}

    def _extended_shape(self, sample_shape: Sequence[int] = ()) -> Size:
        return Size((*sample_shape, *self.batch_shape, *self.event_shape))

    def _uniforms(self, sample_shape: Sequence[int], like: Tensor) -> Tensor:
        """One for each element of the draws, strictly between 0 and 1, in 32 bits or more."""
        shape = self._extended_shape(sample_shape)
        return inside_unit(rand(shape, dtype=wide(like.dtype), device=like.device))

    def _enumerated(self, values: Tensor, expand: bool) -> Tensor:
        values = values.reshape(-1, *[1] * len(self.batch_shape), *self.event_shape)
        return values.expand(self._extended_shape(values.shape[:1])) if expand else values

    def _validate_parameters(self) -> None:
        sets = self.arg_constraints
        verdicts = {
            name: sets[name].check(value).all()
            for name, value in self._given().items()
            if isinstance(value, Tensor) and not constraints.is_dependent(sets[name])
        }
        if verdicts and not holds(functools.reduce(operator.and_, verdicts.values())):  # one read
            name = next(name for name, verdict in verdicts.items() if not verdict)
            raise ValueError(f"{type(self).__name__}'s {name} must be in {sets[name]}, and not NaN")

    def _validate_sample(self, value: Tensor) -> None:
        if not self._validate_args:
            return
        name, events = type(self).__name__, len(self.event_shape)
        value = value if isinstance(value, Tensor) else as_tensor(value, device="cpu")
        if value.shape[max(0, value.ndim - events) :] != self.event_shape:
            raise ValueError(
                f"{name}'s events are {self.event_shape}, not the end of {value.shape}"
            )
        if not (_is_unbounded(self.support) or holds(self.support.check(value).all())):
            raise ValueError(f"{name}'s values must be in {self.support}")

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} has no {what}")

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_shape={tuple(self.batch_shape)})"


def holds(verdict: Tensor) -> bool:
    """One whose value can't be read, as under `vmap`, is taken to."""
    return verdict.is_meta or modes.recorder.hides_values or bool(verdict)


def _is_unbounded(support: Any) -> bool:
    """Only NaN is outside it, which gives NaN anyway, and so is not worth a wait."""
    if isinstance(support, constraints.independent):
        return _is_unbounded(support.base_constraint)
    return support is None or support is constraints.real or constraints.is_dependent(support)


class Independent(Distribution):
    """A distribution whose last `reinterpreted_batch_ndims` batch axes make up one event."""

    _parts = ("base_dist",)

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
        shape = base._extended_shape()
        super().__init__(shape[:kept], shape[kept:], validate_args)
        self.base_dist, self.reinterpreted_batch_ndims = base, count
        self.has_rsample = base.has_rsample

    @property
    def support(self) -> Any:
        inner = self.base_dist.support
        return inner and constraints.independent(inner, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return sum_last(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return sum_last(self.base_dist.entropy(), self.reinterpreted_batch_ndims)
