"""Pruning: a parameter becomes `<name>_orig` times a buffer of zeros and ones, `<name>_mask`.

An `amount` is a count if it is an int, and otherwise a share, of what has not been pruned yet. The
product is computed before each call of the module, which gets neither smaller nor faster.
"""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import singe
from singe import Tensor
from singe._ops.arguments import as_axis
from singe.nn._module import Module
from singe.nn.utils._pruning import (
    BasePruningMethod,
    PruningContainer,
    hook_for,
    mask_of_remainder,
    scores_for,
    slices_of,
    value_and_mask,
)
from singe.nn.utils._weight_norm import Layer

__all__ = [
    "BasePruningMethod", "CustomFromMask", "Identity", "L1Unstructured", "LnStructured",
    "PruningContainer", "RandomStructured", "RandomUnstructured", "custom_from_mask",
    "global_unstructured", "identity", "is_pruned", "l1_unstructured", "ln_structured",
    "random_structured", "random_unstructured", "remove",
]  # fmt: skip
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is 0."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise ValueError(f"the mask is {self.mask.shape}, but the parameter is {t.shape}")
        return default_mask * self.mask.to(default_mask)


class _ByAmount(BasePruningMethod):
    def __init__(self, amount: float) -> None:
        if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
            raise ValueError(f"amount is a count, or a share from 0.0 to 1.0, not {amount}")
        self.amount = amount

    def _without_lowest(self, scores: Tensor) -> Tensor:
        """True, but for the `amount` of lowest scores."""
        total, amount = scores.numel(), self.amount
        count = int(amount) if isinstance(amount, numbers.Integral) else round(amount * total)
        if count > total:
            raise ValueError(f"can't prune {count} when only {total} are left")
        lowest = scores.flatten().argsort(stable=True)[:count]
        kept = singe.ones(total, dtype=singe.bool, device=scores.device)
        return kept.index_fill(0, lowest, False).view(scores.shape)


class RandomUnstructured(_ByAmount):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self._without_lowest(singe.rand(t.shape, device=t.device))


class L1Unstructured(_ByAmount):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask * self._without_lowest(t.abs())


class _BySlices(_ByAmount):
    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        super().__init__(amount)
        self.dim = dim

    def _score_rows(self, rows: Tensor) -> Tensor:
        raise NotImplementedError

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if t.ndim < 2:
            raise ValueError(f"structured pruning needs two axes or more, not the shape {t.shape}")
        axis = as_axis(self.dim, t.ndim)
        kept = self._without_lowest(self._score_rows(slices_of(t, axis)))
        return default_mask * kept.view(-1, *[1] * (t.ndim - axis - 1))


class RandomStructured(_BySlices):
    """Prunes whole slices along `dim`, at random."""

    def _score_rows(self, rows: Tensor) -> Tensor:
        return singe.rand(len(rows), device=rows.device)


class LnStructured(_BySlices):
    """Prunes the whole slices along `dim` that have the least `n`-norm."""

    def __init__(self, amount: float, n: float | str, dim: int = -1) -> None:
        super().__init__(amount, dim)
        self.n = n

    def _score_rows(self, rows: Tensor) -> Tensor:
        return rows.norm(self.n, 1)


def identity(module: Layer, name: str) -> Layer:
    """Add a mask of ones, as a pruned model's state dict needs in order to load."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: Layer, name: str, amount: float) -> Layer:
    """Prune elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(
    module: Layer, name: str, amount: float, importance_scores: Tensor | None = None
) -> Layer:
    """Prune the elements of least magnitude, or whose scores have that."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: Layer, name: str, amount: float, dim: int) -> Layer:
    """Prune whole slices along `dim`, such as channels, at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: Layer,
    name: str,
    amount: float,
    n: float | str,
    dim: int,
    importance_scores: Tensor | None = None,
) -> Layer:
    """Prune the whole slices along `dim` that have the least `n`-norm, or whose scores do."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: Layer, name: str, mask: Tensor) -> Layer:
    """Prune where `mask` is 0."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: type[BasePruningMethod],
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prune several parameters, each a (module, name), as one: by `pruning_method(**kwargs)`."""
    if pruning_method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global pruning is unstructured, which {pruning_method.__name__} is not")
    places = list(parameters)
    tensors, masks = zip(*(value_and_mask(*place) for place in places))
    given = [(importance_scores or {}).get(place) for place in places]
    scores = singe.cat([each.flatten() for each in map(scores_for, tensors, given)])
    before = singe.cat([each.flatten() for each in masks])
    after = mask_of_remainder(pruning_method(**kwargs), scores, before)
    for place, tensor, mask in zip(places, tensors, after.split([t.numel() for t in tensors])):
        custom_from_mask(*place, mask.view(tensor.shape))


def remove(module: Layer, name: str) -> Layer:
    """Make the pruning permanent: the parameter keeps its zeros, but may now train them away."""
    key, method = hook_for(module, name)
    if method is None:
        raise ValueError(f"{name!r} of {type(module).__name__} has not been pruned")
    method.remove(module)
    del module._forward_pre_hooks[key]
    return module


def is_pruned(module: Module) -> bool:
    """Whether any parameter in it or below has a mask."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook.function, BasePruningMethod) for hook in hooks)
