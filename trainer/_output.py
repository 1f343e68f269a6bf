"""What goes into a step, and what comes out of it."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe.data._nesting import items_in, map_items


@dataclass(slots=True)
class Output:
    """What a step returns: the loss, and what the metrics need.

    Args:
        loss: A tensor of one number.
        prediction, target: What the metrics compare.
        weight: How many samples or tokens the loss averages over, as a number or a tensor; by
            default the batch size.
        log: Other figures of the batch by name, each a number or a tensor of one.
    """

    loss: Tensor
    prediction: Any = None
    target: Any = None
    weight: Any = None
    log: Mapping[str, Any] = field(default_factory=dict)


StepFunction = Callable[[Any, Any], Output | Tensor]
_TAKEN_NAMES = ("step", "loss", "lr", "grad_norm")


def on_device(batch: Any, device: str) -> Any:
    """The same nesting, with its tensors and its arrays of numbers as tensors on `device`."""
    if isinstance(batch, Tensor):
        return batch.to(device, non_blocking=True)
    if type(batch) is dict:  # the usual case, in every step
        return {key: on_device(item, device) for key, item in batch.items()}
    if isinstance(batch, np.ndarray):
        return singe.tensor(batch, device=device) if batch.dtype.kind in "biufc" else batch
    return map_items(batch, on_device, device)


def completed(result: Any, batch: Any) -> Output:
    """A step's result as an Output whose loss is 0-d, and whose weight is a float or 0-d."""
    output = result if isinstance(result, Output) else Output(result)
    loss, weight = output.loss, output.weight
    if not isinstance(loss, Tensor):
        raise TypeError(
            f"a step returns a loss tensor or Output(loss, prediction, target), "
            f"but its loss is a {type(loss).__name__}"
        )
    if weight is None:
        weight = float(_batch_size(batch) or _batch_size(output.target) or _lone_sample(batch))
    elif isinstance(weight, Tensor):
        weight = _scalar("weight", weight.detach(), "sum").to(loss.device, singe.float32)
    elif isinstance(weight, numbers.Real) and 0 <= float(weight) < np.inf:
        weight = float(weight)
    else:
        raise ValueError(f"an Output's weight is a tensor or a number from 0 up, not {weight!r}")
    log = _figures(output.log or {}, loss.device)
    return Output(_scalar("loss", loss, "mean"), output.prediction, output.target, weight, log)


def detached(output: Output) -> Output:
    """Without history, so that a metric which keeps a tensor doesn't keep the step's graph."""
    loss, prediction, target = (
        each.detach() if isinstance(each, Tensor) and each.requires_grad else each
        for each in (output.loss, output.prediction, output.target)
    )
    return Output(loss, prediction, target, output.weight, output.log)


def _figures(log: Any, device: str) -> dict[str, Tensor | float]:
    if type(log) is not dict and not isinstance(log, Mapping):
        raise TypeError(f"an Output's log is a dict of figures by name, not a {type(log).__name__}")
    figures: dict[str, Tensor | float] = {}
    for name, value in log.items():
        if not isinstance(name, str) or not name or name in _TAKEN_NAMES:
            raise ValueError(f"a name in log is a string other than {_TAKEN_NAMES}, not {name!r}")
        if isinstance(value, Tensor) and not value.is_complex():
            figures[name] = _scalar(f"log[{name!r}]", value.detach(), "mean").to(device)
        elif isinstance(value, numbers.Real | np.bool_):
            figures[name] = float(value)
        else:
            raise TypeError(f"log[{name!r}] must be a real number or a tensor, not {value!r:.100}")
    return figures


def _scalar(name: str, tensor: Tensor, reduction: str) -> Tensor:
    if tensor.numel() != 1:
        raise ValueError(
            f"a step's {name} must be one number, but has the shape {tuple(tensor.shape)}; "
            f"reduce it, as with .{reduction}()"
        )
    return tensor.reshape(()) if tensor.shape else tensor


def _batch_size(batch: Any) -> int | None:
    """The length of the first tensor or array that has one."""
    if isinstance(batch, (Tensor, np.ndarray)):
        return batch.shape[0] if batch.shape else None
    for item in items_in(batch):
        if size := _batch_size(item):
            return size
    return None


def _lone_sample(batch: Any) -> int:
    """1, for a batch that can't be several samples, such as a step's number."""
    if batch is None or isinstance(batch, str | numbers.Number) or getattr(batch, "ndim", 1) == 0:
        return 1
    raise ValueError(
        f"can't tell how many samples this {type(batch).__name__} holds, as neither it nor the "
        "target has a tensor with rows; have the step return Output(loss, weight=that number)"
    )
