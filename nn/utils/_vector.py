"""All parameters as one vector."""

from collections.abc import Iterable

import singe
from singe import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined."""
    return singe.cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Copy a vector from `parameters_to_vector` back into the parameters."""
    targets = list(parameters)
    for target, part in zip(targets, vec.detach().split([each.numel() for each in targets])):
        target.data.copy_(part.view(target.shape))
