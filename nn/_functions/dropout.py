"""Dropout."""

from singe import Tensor
from singe._ops.random import next_draw
from singe._primitives import dropout as primitive
from singe._types.shape import Shape
from singe.nn._functions.activation import SELU_ALPHA, SELU_SCALE
from singe.nn._functions.checks import check_choice, check_rank

__all__ = [
    "alpha_dropout", "dropout", "dropout1d", "dropout2d", "dropout3d", "feature_alpha_dropout",
    "stochastic_depth",
]  # fmt: skip


def check_probability(p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"the dropout probability must be from 0 to 1, not {p}")


def dropout_numbers(p: float) -> tuple[float, float, int, int]:
    """For one use of dropout: `p`, the boost of what is kept, and a seed and a draw."""
    return float(p), 1 / (1 - p) if p < 1 else 0.0, *next_draw()


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """In training, zero random elements, and multiply the rest by 1 / (1 - p). The shape stays.

    Args:
        p: The chance that an element is dropped.
        training: If false, the input is returned as it is.
        inplace: Whether to write the result over the input.
    """
    return _drop(input, input.shape, p, training, inplace)


def _drop(input: Tensor, mask_shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    """Dropout with a mask that broadcasts from `mask_shape`."""
    check_probability(p)
    if not training or p == 0:
        return input
    result = primitive.dropout(input, *dropout_numbers(p), mask_shape=mask_shape)
    return input.copy_(result) if inplace else result


def _by_channel(x: Tensor, leading: int = 2) -> Shape:
    return x.shape[:leading] + (1,) * (x.ndim - leading)


def dropout1d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """In training, zero random channels, and multiply the rest by 1 / (1 - p).

    The input is (N, C, length) or (C, length).

    Args:
        p: The chance that a channel of a sample is dropped.
        training: If false, the input is returned as it is.
        inplace: Whether to write the result over the input.
    """
    check_rank("dropout1d", input, 2, 3)
    return _drop(input, _by_channel(input, input.ndim - 1), p, training, inplace)


def dropout2d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """In training, zero random channels, and multiply the rest by 1 / (1 - p).

    The input is (N, C, height, width). As in PyTorch, channels are axis 1 whatever the rank.

    Args:
        p: The chance that a channel of a sample is dropped.
        training: If false, the input is returned as it is.
        inplace: Whether to write the result over the input.
    """
    return _drop(input, _by_channel(input), p, training, inplace)


def dropout3d(
    input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Tensor:
    """In training, zero random channels, and multiply the rest by 1 / (1 - p).

    The input is (N, C, depth, height, width) or (C, depth, height, width).

    Args:
        p: The chance that a channel of a sample is dropped.
        training: If false, the input is returned as it is.
        inplace: Whether to write the result over the input.
    """
    check_rank("dropout3d", input, 4, 5)
    return _drop(input, _by_channel(input, input.ndim - 3), p, training, inplace)


def stochastic_depth(input: Tensor, p: float, mode: str = "row", training: bool = True) -> Tensor:
    """Dropout of a whole residual branch (Huang et al., 2016), as in x + stochastic_depth(f(x), p).

    Args:
        p: The chance of a drop. What is kept is multiplied by 1 / (1 - p).
        mode: With "row" each sample of (N, ...) is dropped on its own, and with "batch" all are.
        training: If false, the input is returned as it is.
    """
    check_choice("mode", mode, "row", "batch")
    return _drop(input, _by_channel(input, int(mode == "row")), p, training, False)


def alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """Dropout for `selu`, which keeps a mean of 0 and a variance of 1. The shape stays.

    Random elements are set to selu's lower limit, and then all are scaled and shifted.

    Args:
        p: The chance that an element is dropped.
        training: If false, the input is returned as it is.
        inplace: Whether to write the result over the input.
    """
    return _saturate(input, input.shape, p, training, inplace)


def feature_alpha_dropout(
    input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Tensor:
    """`alpha_dropout` of whole channels of (N, C, ...).

    Args:
        p: The chance that a channel of a sample is dropped.
        training: If false, the input is returned as it is.
        inplace: Whether to write the result over the input.
    """
    return _saturate(input, _by_channel(input), p, training, inplace)


def _saturate(x: Tensor, mask_shape: Shape, p: float, training: bool, inplace: bool) -> Tensor:
    """Set elements to selu's lower limit, then shift and scale all to restore the moments."""
    if not training or not 0 < p < 1:
        return _drop(x, mask_shape, p, training, inplace)
    limit = -SELU_ALPHA * SELU_SCALE
    scale = ((1 - p) * (1 + p * limit**2)) ** -0.5
    result = (_drop(x - limit, mask_shape, p, True, False) + limit) * ((1 - p) * scale)
    return x.copy_(result) if inplace else result
