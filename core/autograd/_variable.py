"""PyTorch's oldest spelling of a tensor with gradients."""

from singe._tensor import Tensor


def Variable(data: Tensor, requires_grad: bool = False) -> Tensor:
    """The same values, as a leaf with no history."""
    return data.detach().requires_grad_(requires_grad)
