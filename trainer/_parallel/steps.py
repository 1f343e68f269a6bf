"""The steps of one rank, which take its share of each batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import singe
from singe._ranks import world
from singe.data._shares import Share
from singe.trainer._output import Output, on_device
from singe.trainer._parallel.gradients import average_gradients
from singe.trainer._parallel.metrics import SharedMetrics
from singe.trainer._step import EvaluationStep, Step, TrainingStep, parameters_of


class _SharedStep(Step):
    metrics: SharedMetrics

    def _run_share(self, share: Share, *place_in_group: bool) -> None:
        """Each rank has a seed of its own meanwhile, or all would draw the same masks and noise."""
        generator = singe.default_generator
        seed = generator._seed
        self.metrics.is_counting = not share.is_spare
        generator._seed ^= world().rank << 40
        try:
            self._run(on_device(share.batch, self._learner.device), *place_in_group)
        finally:
            generator._seed = seed


class SharedEvaluationStep(_SharedStep, EvaluationStep):
    def __call__(self, batch: Share) -> None:
        if not batch.is_spare:
            self._run_share(batch)
        self.metrics.send_outputs()


class SharedTrainingStep(_SharedStep, TrainingStep):
    """A spare share goes through the whole step with no weight, so its rank takes part as usual."""

    _places: dict[singe.Tensor, int]  # of the parameters in the model

    def __call__(self, group: Sequence[Share]) -> None:
        for number, share in enumerate(group, 1):
            self._run_share(share, number == 1, number == len(group))
            self.metrics.send_outputs()

    def _forward(self, batch: Any) -> Output:
        output = super()._forward(batch)
        if not self.metrics.is_counting:
            output.weight = 0.0
        return output

    def _average(self, weight: Any, is_accumulated: bool) -> None:
        unit, total = self._take_weights() if is_accumulated else (weight, weight)
        average_gradients(self._last_layer_first(), unit, total, self._learner.device)

    def prepare(self) -> None:
        super().prepare()
        self._places = {each: n for n, each in enumerate(self._learner.model.parameters())}

    def _last_layer_first(self) -> list[singe.Tensor]:
        """Against the model's order, which an optimizer's groups don't keep."""
        parameters, places = parameters_of(self._learner.optimizer), self._places
        return sorted(parameters, key=lambda each: places.get(each, len(places)), reverse=True)
