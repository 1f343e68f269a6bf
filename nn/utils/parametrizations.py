"""Weight norm with the state dict keys of PyTorch's newer version."""

from singe import Tensor
from singe.nn._layers.containers import ModuleDict
from singe.nn._module import Module
from singe.nn._parameter import Parameter
from singe.nn.utils._weight_norm import Layer, rescaled, take_apart

__all__ = ["weight_norm"]
__dir__ = __all__.copy  # so that dir() leaves out imports and helpers


class _WeightNorm(Module):
    def __init__(self, length: Parameter, direction: Parameter, dim: int | None) -> None:
        super().__init__()
        self.original0, self.original1, self.dim = length, direction, dim

    def forward(self, owner: Module | None = None) -> Tensor:
        return rescaled(self.original0, self.original1, self.dim)


def weight_norm(module: Layer, name: str = "weight", dim: int | None = 0) -> Layer:
    """`utils.weight_norm`, with the keys `parametrizations.weight.original0` and `original1`."""
    parts = _WeightNorm(*take_apart(module, name, dim), dim)
    if not hasattr(module, "parametrizations"):
        module.parametrizations = ModuleDict()
    module.parametrizations[name] = module._computed[name] = parts
    return module
