"""What a transform is, its inverse, and transforms that are made of others."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence
from typing import Any, Self

from singe._ops.creation import zeros_like
from singe._tensor import Tensor
from singe.distributions import constraints
from singe.distributions.utils import sum_last


class Transform:
    """A map from `domain` to `codomain`: define `_call`, `_inverse` and `log_abs_det_jacobian`.

    With `cache_size=1` it remembers its last input and result, so that inverting that result is
    exact. A rising or falling map of numbers also has a `sign`.
    """

    domain: Any = constraints.real
    codomain: Any = constraints.real
    bijective = False
    _cache_size = 0
    _cached: tuple[Any, Any] = (None, None)

    def __init__(self, cache_size: int = 0) -> None:
        if cache_size not in (0, 1):
            raise ValueError(f"cache_size is 0 or 1, not {cache_size}")
        self._cache_size = cache_size

    def __call__(self, x: Tensor) -> Tensor:
        if x is self._cached[0]:
            return self._cached[1]
        return self._remembered(x, self._call(x))[1]

    def _inv_call(self, y: Tensor) -> Tensor:
        if y is self._cached[1]:
            return self._cached[0]
        return self._remembered(self._inverse(y), y)[0]

    def _remembered(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        if self._cache_size:
            self._cached = x, y
        return x, y

    def _call(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _call")

    def _inverse(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} has no inverse")

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """log(abs(det(dy / dx))), for each event."""
        raise NotImplementedError(f"{type(self).__name__} has no log_abs_det_jacobian")

    @property
    def inv(self) -> Transform:
        """The inverse map."""
        return _InverseTransform(self)

    @property
    def event_dim(self) -> int:
        """The number of last axes that it treats as one value."""
        if self.domain.event_dim != self.codomain.event_dim:
            raise ValueError("this changes an event's axes; read domain's or codomain's event_dim")
        return self.domain.event_dim

    def with_cache(self, cache_size: int = 1) -> Self:
        """The same map, with another `cache_size`."""
        new = copy.copy(self)
        Transform.__init__(new, cache_size)
        new._cached = (None, None)
        return new

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the result for an input of `shape`."""
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        """The shape of the input for a result of `shape`."""
        return shape

    def __eq__(self, other: object) -> bool:
        if type(self) is not type(other):
            return False
        ours, theirs = (
            {k: v for k, v in vars(t).items() if k[:6] != "_cache"} for t in (self, other)
        )
        return ours.keys() == theirs.keys() and all(_same(ours[k], theirs[k]) for k in ours)

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def _same(first: Any, second: Any) -> bool:
    if first is second or isinstance(first, constraints.Constraint):  # which the rest decides
        return True
    equal = first == second
    return bool(equal.all() if isinstance(equal, Tensor) else equal)


class _InverseTransform(Transform):
    def __init__(self, transform: Transform) -> None:
        self._forward = transform
        self.domain, self.codomain = transform.codomain, transform.domain
        self.bijective = transform.bijective

    @property
    def inv(self) -> Transform:
        return self._forward

    @property
    def sign(self) -> Any:
        return self._forward.sign  # type: ignore[attr-defined]

    def _call(self, x: Tensor) -> Tensor:
        return self._forward._inv_call(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self._forward(y)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._forward.log_abs_det_jacobian(y, x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._forward.inverse_shape(shape)

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return self._forward.forward_shape(shape)


def with_event_dim(constraint: Any, event_dim: int) -> Any:
    more = event_dim - constraint.event_dim
    return constraints.independent(constraint, more) if more > 0 else constraint


class ComposeTransform(Transform):
    """Its `parts`, one after another."""

    def __init__(self, parts: Sequence[Transform], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.parts = [part.with_cache(cache_size) for part in parts] if cache_size else list(parts)
        self.bijective = all(part.bijective for part in parts)
        if parts:
            needed = growth = 0  # the axes that an input's event needs, and has gained so far
            for part in parts:
                needed = max(needed, part.domain.event_dim - growth)
                growth += part.codomain.event_dim - part.domain.event_dim
            self.domain = with_event_dim(parts[0].domain, needed)
            self.codomain = with_event_dim(parts[-1].codomain, needed + growth)

    @property
    def sign(self) -> Any:
        return math.prod(part.sign for part in self.parts)  # type: ignore[attr-defined]

    def with_cache(self, cache_size: int = 1) -> Self:
        return type(self)([part.with_cache(cache_size) for part in self.parts], cache_size)

    def _call(self, x: Tensor) -> Tensor:
        for part in self.parts:
            x = part(x)
        return x

    def _inverse(self, y: Tensor) -> Tensor:
        for part in reversed(self.parts):
            y = part.inv(y)
        return y

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms, event_dim = [], self.domain.event_dim
        for number, part in enumerate(self.parts, 1):
            result = y if number == len(self.parts) else part(x)
            own = part.log_abs_det_jacobian(x, result)
            terms.append(sum_last(own, event_dim - part.domain.event_dim))
            x, event_dim = result, event_dim + part.codomain.event_dim - part.domain.event_dim
        return sum(terms[1:], terms[0]) if terms else zeros_like(x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in self.parts:
            shape = part.forward_shape(shape)
        return shape

    def inverse_shape(self, shape: Sequence[int]) -> Sequence[int]:
        for part in reversed(self.parts):
            shape = part.inverse_shape(shape)
        return shape


identity_transform = ComposeTransform([])


class IndependentTransform(ComposeTransform):
    """`base_transform`, with `reinterpreted_batch_ndims` more axes in each event."""

    def __init__(
        self, base_transform: Transform, reinterpreted_batch_ndims: int, cache_size: int = 0
    ) -> None:
        super().__init__([base_transform], cache_size)
        self.base_transform = self.parts[0]
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.domain = constraints.independent(self.domain, reinterpreted_batch_ndims)
        self.codomain = constraints.independent(self.codomain, reinterpreted_batch_ndims)

    def with_cache(self, cache_size: int = 1) -> Self:
        base = self.base_transform.with_cache(cache_size)
        return type(self)(base, self.reinterpreted_batch_ndims, cache_size)
