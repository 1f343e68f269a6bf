"""One optimizer step, or one evaluation step: all of the Learner that runs on the device."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import singe
from singe import Tensor, nn, optim
from singe._engine.composite import composite
from singe.trainer._metrics.collection import MetricSet
from singe.trainer._output import Output, StepFunction, completed, on_device

if TYPE_CHECKING:
    from singe.trainer._learner import Learner

PRECISIONS = {"fp32": None, "bf16": singe.bfloat16, "fp16": singe.float16}


class Step:
    """The user's function at the Learner's precision, and the metrics that it feeds."""

    _on_batch: Callable[..., None]  # all that is jitted

    def __init__(self, learner: Learner, function: StepFunction, metrics: MetricSet) -> None:
        self._learner = learner
        self._function = function
        self.metrics = metrics
        if dtype := PRECISIONS[learner.precision]:
            self._function = singe.autocast(learner.device.type, dtype)(function)
        self._run = singe.jit(self._on_batch) if learner.jit else self._on_batch

    def _forward(self, batch: Any) -> Output:
        return completed(self._function(self._learner.model, batch), batch)


class EvaluationStep(Step):
    def __call__(self, batch: Any) -> None:
        self._run(on_device(batch, self._learner.device))

    def _on_batch(self, batch: Any) -> None:
        with singe.no_grad():
            self.metrics.update(self._forward(batch))


class TrainingStep(Step):
    """Each batch is one jitted call that reads nothing back. A group's last also updates."""

    _unit: Any  # the first batch's weight: gradients relative to it stay within float16's range
    _total: Any  # the weight of the group so far
    _unowned: list[Tensor]  # parameters outside the optimizer, whose gradients would pile up

    def __call__(self, group: Sequence[Any]) -> None:
        for number, batch in enumerate(group, 1):
            self._run(on_device(batch, self._learner.device), number == 1, number == len(group))

    def _on_batch(self, batch: Any, is_first: bool, is_last: bool) -> None:
        output = self._forward(batch)
        loss, scaler = output.loss, self._learner.scaler
        is_accumulated = not (is_first and is_last)
        if is_accumulated:
            loss = loss * self._relative_weight(output.weight, is_first)
        (loss if scaler is None else scaler.scale(loss)).backward()
        with singe.no_grad():
            # Metrics come first, as the update changes a prediction that is a view of a parameter.
            self.metrics.update(output)
            if is_last:
                self._average(output.weight, is_accumulated)
                self._update()

    def _relative_weight(self, weight: Any, is_first: bool) -> Any:
        if is_first:
            self._unit, self._total = _nonzero(weight), 0.0
        self._total = self._total + weight
        return weight / self._unit

    def _take_weights(self) -> tuple[Any, Any]:
        """The unit and the total, which are dropped: a plan stores every tensor still held."""
        unit, total = self._unit, self._total
        self._unit = self._total = None
        return unit, total

    def _average(self, weight: Any, is_accumulated: bool) -> None:
        """Make the gradients those of the group's mean loss. `weight` is its last batch's."""
        if is_accumulated:
            unit, total = self._take_weights()
            _rescale_gradients(parameters_of(self._learner.optimizer), unit / _nonzero(total))

    def _update(self) -> None:
        learner = self._learner
        optimizer, scaler = learner.optimizer, learner.scaler
        if learner.clip_norm is not None:
            if scaler is not None:
                scaler.unscale_(optimizer)
            nn.utils.clip_grad_norm_(parameters_of(optimizer), learner.clip_norm)
        if scaler is None:
            optimizer.step()
        else:
            scaler.step(optimizer)
            scaler.update()
        optimizer.zero_grad()
        for parameter in self._unowned:
            parameter.grad = None
        if learner.averaging is not None:
            learner.averaging._update(learner.step + 1)

    def prepare(self) -> None:
        """Start an epoch: in train mode, and with no gradients."""
        model, owned = self._learner.model, set(parameters_of(self._learner.optimizer))
        self._unowned = [parameter for parameter in model.parameters() if parameter not in owned]
        self._learner.optimizer.zero_grad()
        model.train().zero_grad()


def parameters_of(optimizer: optim.Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _nonzero(weight: Any) -> Any:
    """1 in place of 0, for a number or a tensor."""
    return weight + (weight == 0)


def _rescale_gradients(parameters: list[Tensor], factor: Any) -> None:
    if parameters := [parameter for parameter in parameters if parameter.grad is not None]:
        scaled: Any = _scaled(factor, *(parameter.grad for parameter in parameters))
        for parameter, grad in zip(parameters, scaled if len(parameters) > 1 else [scaled]):
            parameter.grad = grad


@composite
def _scaled(factor: Any, *tensors: Any) -> tuple[Tensor, ...]:
    return tuple(tensor * factor for tensor in tensors)
