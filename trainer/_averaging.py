"""A running average of the weights."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import singe
from singe import Tensor, nn
from singe._engine.composite import composite
from singe._types.dtypes import wide
from singe.trainer._model_state import dense_tensors_of


class WeightAveraging:
    """Average the parameters and floating-point buffers after each optimizer step:

        average = decay * average + (1 - decay) * weight

    Validation uses the average, and `fit` and `load` leave it in the model.

    Args:
        decay: How slowly the average forgets. With None, all steps count alike.
        start: How many of the first steps to leave out.
    """

    def __init__(self, decay: float | None = 0.999, start: int = 0) -> None:
        if decay is not None and not 0 <= decay < 1:
            raise ValueError(f"decay must be None or in [0, 1), not {decay}")
        if start < 0:
            raise ValueError(f"start must not be negative, but got {start}")
        self.decay, self.start = decay, start
        self._follow(nn.Module())  # nothing, until `fit`

    def __repr__(self) -> str:
        return f"WeightAveraging(decay={self.decay}, start={self.start})"

    def _follow(self, model: nn.Module) -> None:
        """Start from the model's weights. A tied one is averaged once, under its last name."""
        state = dense_tensors_of(model)
        last = {tensor: name for name, tensor in state.items() if tensor.is_floating_point()}
        self._tensors = {name: tensor for tensor, name in last.items()}
        self._buffers = [
            (name, module._buffers, key)
            for prefix, module in model.named_modules(remove_duplicate=False)
            for key in module._buffers
            if (name := f"{prefix}.{key}" if prefix else key) in self._tensors
        ]
        self._kept_as = {name: last[tensor] for name, tensor in state.items() if tensor in last}
        self._averages = {
            name: singe.tensor(tensor.numpy(), wide(tensor.dtype), tensor.device)
            for name, tensor in self._tensors.items()
        }

    def _live(self) -> dict[str, Tensor]:
        """The model's tensors as of now, since a forward pass may assign a buffer anew."""
        for name, table, key in self._buffers:
            # One that was dropped or resized, as a cache is, has no average.
            if (buffer := table.get(key)) is not None and buffer.shape == self._tensors[name].shape:
                self._tensors[name] = buffer
        return self._tensors

    def _update(self, step: int, skip: Tensor) -> None:
        count = max(step - self.start, 1)  # until it starts, the average is the weights
        rate = 1 / count if self.decay is None or count == 1 else 1 - self.decay
        averages = list(self._averages.values())
        _moved_toward.into(averages, [skip, rate, *averages, *self._live().values()])

    def _apply(self) -> None:
        """Put the average in the model."""
        _copy(self._averages, self._live())

    @contextlib.contextmanager
    def _applied(self) -> Iterator[None]:
        """Put the average in the model for a block."""
        trained = {name: tensor.detach().clone() for name, tensor in self._live().items()}
        try:
            self._apply()
            yield
        finally:
            _copy(trained, self._live())

    def state_dict(self) -> dict[str, Tensor]:
        """The averages, by the model's names."""
        return {name: self._averages[key] for name, key in self._kept_as.items()}

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        """Take the averages of a `state_dict`."""
        _copy(state, self._averages)


def _copy(sources: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> None:
    with singe.no_grad():
        for name, target in targets.items():
            target.copy_(sources[name])


@composite
def _moved_toward(skip: Tensor, rate: Any, *tensors: Any) -> tuple[Tensor, ...]:
    """The operands are the averages, then their tensors. Constants stay exact, infinities too."""
    pairs = zip(tensors, tensors[len(tensors) // 2 :])
    return tuple(
        singe.where(skip | (new == old), old, old * (1 - rate) + new.to(old) * rate)
        for old, new in pairs
    )
