"""Putting a mask on a parameter, and further masks on that. `prune` has the ways to choose one."""

from collections.abc import Iterator
from typing import Any, ClassVar

import singe
from singe import Tensor
from singe._ops.arguments import as_axis
from singe.nn._module import Module


class BasePruningMethod:
    """The base of a way to prune: define `compute_mask` and `PRUNING_TYPE`, then call `apply`.

    The type says what `compute_mask` sees of a tensor that was pruned before: the remaining
    elements ("unstructured"), the remaining slices along `self.dim` ("structured"), or all
    ("global").
    """

    PRUNING_TYPE: ClassVar[str]
    _tensor_name: str

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with zeros added where the scores `t` call for them."""
        raise NotImplementedError(f"{type(self).__name__} must define compute_mask")

    @classmethod
    def apply(
        cls,
        module: Module,
        name: str,
        *args: Any,
        importance_scores: Tensor | None = None,
        **kwargs: Any,
    ) -> "BasePruningMethod":
        """Prune a parameter by `cls(*args, **kwargs)`, which judges it or else the given scores."""
        method: BasePruningMethod = cls(*args, **kwargs)
        method._tensor_name = name
        key, earlier = hook_for(module, name)
        if earlier is not None:
            before = list(earlier) if isinstance(earlier, PruningContainer) else [earlier]
            method = PruningContainer(*before, method)
        elif module._parameters.get(name) is None:
            raise ValueError(f"{type(module).__name__} has no parameter {name!r} to prune")
        tensor, default_mask = value_and_mask(module, name)
        mask = method.compute_mask(scores_for(tensor, importance_scores), default_mask.clone())
        if earlier is None:
            module.register_parameter(f"{name}_orig", module._parameters.pop(name))
        module._forward_pre_hooks.pop(key, None)
        module.register_buffer(f"{name}_mask", mask)
        module.register_forward_pre_hook(method)
        method(module, ())
        return method

    def __call__(self, module: Module, inputs: Any) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned parameter."""
        original = getattr(module, f"{self._tensor_name}_orig")
        return original * getattr(module, f"{self._tensor_name}_mask").to(original.dtype)

    def prune(
        self,
        t: Tensor,
        default_mask: Tensor | None = None,
        importance_scores: Tensor | None = None,
    ) -> Tensor:
        """A pruned copy of any tensor."""
        mask = singe.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(scores_for(t, importance_scores), mask)

    def remove(self, module: Module) -> None:
        """Make the zeros part of the parameter, which gets its name back."""
        name, pruned = self._tensor_name, self.apply_mask(module).detach()
        delattr(module, f"{name}_mask")
        original: Any = module._parameters.pop(f"{name}_orig")
        original.data = pruned
        module.register_parameter(name, original)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one parameter, in order. Its mask is that of the last."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Add a method, which must be for the same parameter."""
        if vars(self).setdefault("_tensor_name", method._tensor_name) != method._tensor_name:
            raise ValueError(f"this prunes {self._tensor_name!r}, not {method._tensor_name!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, index: int) -> BasePruningMethod:
        return self._pruning_methods[index]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return mask_of_remainder(self[-1], t, default_mask)


def mask_of_remainder(method: Any, scores: Tensor, mask: Tensor) -> Tensor:
    remainder: Any
    match method.PRUNING_TYPE:
        case "unstructured":
            remainder = mask == 1
        case "structured":
            axis = as_axis(method.dim, mask.ndim)
            remainder = (*[slice(None)] * axis, slices_of(mask, axis).any(1))
        case "global":
            remainder = ...
        case other:
            raise ValueError(f"PRUNING_TYPE is unstructured, structured or global, not {other!r}")
    result = mask.to(scores.dtype, copy=True)
    result[remainder] = method.compute_mask(scores[remainder], mask[remainder]).to(result.dtype)
    return result


def hook_for(module: Module, name: str) -> tuple[int, BasePruningMethod | None]:
    for key, (hook, *_) in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key, hook
    return -1, None


def value_and_mask(module: Module, name: str) -> tuple[Tensor, Tensor]:
    """The value is computed anew, since an optimizer may have stepped after the last call."""
    if (method := hook_for(module, name)[1]) is not None:
        return method.apply_mask(module).detach(), getattr(module, f"{name}_mask")
    tensor = getattr(module, name).detach()
    return tensor, singe.ones_like(tensor)


def scores_for(tensor: Tensor, given: Tensor | None) -> Tensor:
    if given is not None and given.shape != tensor.shape:
        raise ValueError(f"the scores are {given.shape}, but the parameter is {tensor.shape}")
    return (tensor if given is None else given).detach()


def slices_of(tensor: Tensor, axis: int) -> Tensor:
    """Each slice along the axis, as a row."""
    return tensor.movedim(axis, 0).flatten(1)
