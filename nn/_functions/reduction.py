"""What all losses share: their `reduction`, and their precision under autocast."""

from singe import Tensor
from singe.nn._functions.formula import Formula, float32_in_autocast, fused

Legacy = bool | None  # `size_average` and `reduce`, which PyTorch had before `reduction`


def loss(formula: Formula) -> Formula:
    """A fused formula, which autocast runs in float32."""
    return float32_in_autocast("cpu", "cuda")(fused(formula))


def chosen(size_average: Legacy, reduce: Legacy, reduction: str) -> str:
    """The reduction, which the two older options override if either is given."""
    if size_average is None and reduce is None:
        return reduction
    if not {size_average, reduce} <= {None, True, False}:
        raise TypeError("size_average and reduce are bools; pass reduction= by keyword")
    if reduce is not None and not reduce:
        return "none"
    return "mean" if size_average is None or size_average else "sum"


def reduced(losses: Tensor, reduction: str, total_weight: Tensor | None = None) -> Tensor:
    """Apply a loss's `reduction`."""
    if reduction == "mean":
        return losses.mean() if total_weight is None else losses.sum() / total_weight
    if reduction not in ("sum", "none"):
        raise ValueError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
    return losses.sum() if reduction == "sum" else losses
