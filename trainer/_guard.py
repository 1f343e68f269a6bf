"""Keeping what is not finite out of the weights, without waiting for the device."""

from __future__ import annotations

import collections
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

import singe
from singe import Tensor
from singe._engine.composite import composite


class Fault(NamedTuple):
    """The first step that went wrong."""

    step: int
    loss: float  # finite, unless the loss is at fault
    gradients: int  # how many are not finite
    ends: list[Tensor]  # the first and the last parameter that have one

    def describe(self, names: Mapping[Tensor, str]) -> str:
        ends = [repr(names.get(each, f"a parameter of shape {each.shape}")) for each in self.ends]
        if self.gradients > 2:
            subject = f"the gradients of {self.gradients} parameters, from {' to '.join(ends)}, are"
        elif self.gradients == 2:
            subject = f"the gradients of {' and '.join(ends)} are"
        else:
            subject = f"the gradient of {''.join(ends[:1])} is"
        return f"{subject} not finite"


class Guard:
    """A latch on the device. From the first fault on, `is_tripped` makes every step change nothing.

    The host may learn of it many steps later.
    """

    def __init__(self, device: singe.device) -> None:
        self.is_tripped = singe.tensor(np.array(False), device=device)
        self._report = singe.tensor(np.zeros(5), singe.float64, device)
        self._inspected: dict[int, Sequence[Tensor]] = {}  # by step, since the last read
        self.fault: Fault | None = None
        """As of the last read."""

    def inspect(self, step: int, loss: Tensor | float, parameters: Sequence[Tensor]) -> None:
        """Trip if the loss or a parameter's gradient is not finite. It is one entry on the tape."""
        device, latch = self._report.device, [self.is_tripped, self._report]
        found = {each: grad for each in parameters if (grad := each.grad) is not None}
        grads = [grad if grad.device is device else grad.to(device) for grad in found.values()]
        self._inspected[step] = list(found)
        _latched.into(latch, [*latch, step, loss, *grads])

    def undo_if_tripped(self, written: Mapping[Tensor, Tensor]) -> None:
        """`written` has tensors that this step wrote to, and what each held before."""
        by_device = collections.defaultdict(list)
        for tensor in written:
            by_device[tensor.device].append(tensor)
        for device, tensors in by_device.items():
            olds = [written[tensor] for tensor in tensors]
            _either.into(tensors, [self.is_tripped.to(device), *olds, *tensors])

    def read(self) -> Fault | None:
        """Wait for the device, and give the fault if there has been one."""
        if self.fault is None and self._inspected:
            step, loss, count, *ends = self._report.tolist()
            if count or not math.isfinite(loss):
                parameters = self._inspected[int(step)]
                culprits = [parameters[int(position)] for position in ends if count]
                self.fault = Fault(int(step), loss, int(count), culprits)
            self._inspected.clear()
        return self.fault


@composite
def _latched(
    was_tripped: Tensor, report: Tensor, step: Tensor, loss: Tensor, *grads: Tensor
) -> tuple[Tensor, Tensor]:
    """The report has the step, its loss, and the count, first and last of its bad gradients."""
    zero = report.new_zeros(())
    is_bad = singe.stack([*(~grad.isfinite().all() for grad in grads), zero.bool()])
    positions = singe.arange(len(grads) + 1, device=report.device)
    first, last = positions.where(is_bad, len(grads)).amin(), positions.where(is_bad, 0).amax()
    found = singe.stack([zero + each for each in (step, loss, is_bad.sum(), first, last)])
    is_tripped = was_tripped | is_bad.any() | ~(zero + loss).isfinite()
    return is_tripped, singe.where(was_tripped, report, found)


@composite
def _either(takes_first: Tensor, *tensors: Tensor) -> tuple[Tensor, ...]:
    """The first half of `tensors`, or the second."""
    pairs = zip(tensors, tensors[len(tensors) // 2 :])
    return tuple(singe.where(takes_first, first, second) for first, second in pairs)
