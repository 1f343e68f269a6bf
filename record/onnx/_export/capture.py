"""Traces one call of a model, at one sample of its dynamic axes."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import singe
from singe import Tensor, nn
from singe._engine.dispatch import value_of
from singe._engine.handle import wrap
from singe._engine.modes import modes, switched
from singe._engine.value import Value
from singe.record.onnx._export import state
from singe.record.onnx._export.errors import ExportError, model_line, refusal
from singe.record.onnx._export.nodes import Block, gives_count, needed
from singe.record.onnx._export.replay import replay
from singe.record.onnx._export.samples import samples_around
from singe.record.onnx._export.signature import Signature
from singe.record.onnx._export.sizes import Sizes, symbolic_builtins
from singe.record.onnx._export.tracing import Exporting

_MANY = 1_000_003  # a count that no other size equals by chance, and that no slice takes whole


@dataclass
class Capture:
    """The `block` that was traced at sample number `at`, or the `error` that the model raised."""

    at: int
    sizes: Sizes
    block: Block
    output_names: Sequence[str] = ()
    error: Exception | None = None

    @property
    def region(self) -> np.ndarray:
        """The samples at which the model takes the same path."""
        return np.logical_and.reduce([each.holds for each in self.sizes.guards.values()])


class Capturer:
    """Sample 0 has the example's sizes, but 2 for 1, which broadcasts and so hides an axis."""

    def __init__(self, model: Any, signature: Signature, opset: int) -> None:
        self._model, self.signature, self.opset = model, signature, opset
        self.names = state.names_of(model)
        self.parameters = {
            value_of(each) for _, each in state.tensors_of(model) if isinstance(each, nn.Parameter)
        }
        self.samples = samples_around([max(size, 2) for size in signature.sizes.values()])

    def axes_at(self, at: int) -> dict[str, int]:
        return dict(zip(self.signature.sizes, self.samples[:, at].tolist()))

    def inputs_at(self, at: int) -> list[Tensor]:
        """The examples, cut short or repeated along their dynamic axes."""
        inputs, sizes = [], self.axes_at(at)
        for name, x in self.signature.examples.items():
            for axis, label in self.signature.axes[name].items():
                places = singe.arange(sizes[label], device=x.device)
                x = x.detach().index_select(axis, places % x.shape[axis])
            inputs.append(x.detach())
        return inputs

    def capture(self, at: int) -> Capture:
        """A selection is taken to be large, unless the model needs it to have its real length."""
        found = self._capture(at, counts_truly=False)
        if found.error and any(map(gives_count, found.block.nodes)):
            return self._capture(at, counts_truly=True)
        return found

    def _capture(self, at: int, counts_truly: bool) -> Capture:
        def count(mask: Value) -> int:
            if not counts_truly:
                return _MANY
            with switched(recorder=outer):
                so_far = Block(block.inputs, block.nodes, [mask])
                return int(replay(so_far, self.inputs_at(at), self.axes_at(at))[0].sum())

        sizes, outer = Sizes([*self.signature.sizes], self.samples, at), modes.recorder
        recorder = Exporting(sizes, self.opset, self.names, count)
        block = recorder.block
        block.inputs = [
            recorder.traced(example._spec.like(self._shape(name, sizes)))
            for name, example in self.signature.examples.items()
        ]
        found = Capture(at, sizes, block)
        try:
            with self._tracing(recorder):
                args, kwargs = self.signature.arguments([*map(wrap, block.inputs)])
                outputs = self.signature.outputs(self._model(*args, **kwargs), warns=at == 0)
                block.outputs, found.output_names = [*map(value_of, outputs.values())], [*outputs]
                self._check_stateless(recorder)
        except Exception as error:
            if sizes.failure is None and not isinstance(error, ExportError):
                found.error = error
            elif sizes.failure in (None, error):
                raise
        if sizes.failure is not None:  # which the model caught
            raise sizes.failure
        return found

    def _shape(self, name: str, sizes: Sizes) -> list[Any]:
        shape, axes = self.signature.examples[name].shape, self.signature.axes[name]
        return [sizes.axes[axes[n]] if n in axes else size for n, size in enumerate(shape)]

    def _tracing(self, recorder: Exporting) -> contextlib.ExitStack:
        with contextlib.ExitStack() as stack:
            stack.enter_context(state.borrowed(self._model))
            stack.callback(recorder.undo_writes)
            stack.enter_context(symbolic_builtins())
            stack.enter_context(switched(recorder=recorder, grad=False))
            return stack.pop_all()

    def _check_stateless(self, recorder: Exporting) -> None:
        """Refuse a model whose next call would find a tensor changed that this one read."""
        block = recorder.block
        read = {each for node in needed(block.nodes, block.outputs) for each in node.operands}
        changed: dict[Value, str] = {old: line for owner, old, line in recorder.writes if owner()}
        now: Mapping[str, Tensor] = dict(state.tensors_of(self._model))
        for old, name in self.names.items():
            if name in now and (node := getattr(value_of(now[name]), "node", None)):
                changed.setdefault(old, node.line)
        for old, line in changed.items():
            if old in read:
                what = repr(self.names[old]) if old in self.names else "a tensor from outside"
                raise refusal(
                    f"the model changes {what}, which it also reads, and an ONNX graph keeps no "
                    "state between calls; take the tensor as an input, and return the new one",
                    line or model_line(),
                )
