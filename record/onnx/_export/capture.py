"""Traces one call of a model, at one sample of its dynamic axes."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe._engine.dispatch import value_of
from singe._engine.handle import wrap
from singe._engine.modes import modes, switched
from singe._engine.value import Value
from singe._primitives.base import replaced
from singe.record.onnx._export.builtins import symbolic_builtins
from singe.record.onnx._export.errors import ExportError, line_of, refusal
from singe.record.onnx._export.modules import Modules
from singe.record.onnx._export.nodes import Block, gives_count
from singe.record.onnx._export.replay import replay
from singe.record.onnx._export.samples import samples_around
from singe.record.onnx._export.signature import Signature
from singe.record.onnx._export.sizes import Guard, Sizes
from singe.record.onnx._export.state import State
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
        return self.sizes.region

    def broken_at(self, at: int) -> list[Guard]:
        return [guard for guard in self.sizes.guards.values() if not guard.holds[at]]


class Capturer:
    """Traces a model at any of the `samples`. Once it is closed, its symbols are plain numbers."""

    def __init__(self, model: Any, modules: Modules, signature: Signature, opset: int) -> None:
        self._model, self.signature, self.opset = model, signature, opset
        self._modules, self.state = modules, State(modules)
        self.samples = samples_around(example := [*signature.sizes.values()])
        self.example_at = int(np.equal(self.samples.T, example).all(1).argmax())
        self._made: list[Sizes] = []

    def close(self) -> None:
        for sizes in self._made:
            sizes.close()

    def describe(self, at: int) -> str:
        return ", ".join(f"{name}={size}" for name, size in self.axes_at(at).items())

    def axes_at(self, at: int) -> dict[str, int]:
        return dict(zip(self.signature.sizes, self.samples[:, at].tolist()))

    def inputs_at(self, at: int) -> list[Tensor]:
        """The examples, cut short or repeated along their dynamic axes."""
        inputs, sizes = [], self.axes_at(at)
        for name, x in self.signature.examples.items():
            for axis, label in self.signature.axes[name].items():
                x = x.detach() if x.shape[axis] else x.new_zeros(replaced(x.shape, axis, 1))
                places = singe.arange(sizes[label], device=x.device)
                x = x.index_select(axis, places % x.shape[axis])
            inputs.append(x.detach())
        return inputs

    def capture(self, at: int) -> Capture:
        """It has an error only if the model would raise one with plain ints for sizes too."""
        found = self._capture(at, is_symbolic=True)
        if found.error and self.signature.sizes and not self._capture(at, is_symbolic=False).error:
            raise refusal(
                "a size can't stay dynamic, since it is needed as a plain number here "
                f"({found.error}); use Python's operators on it, or leave the axis out of "
                "dynamic_axes",
                line_of(found.error),
            ) from found.error
        return found

    def second_call(self, at: int, is_symbolic: bool) -> Capture:
        """A call that follows one on other values, and so finds what the model kept of those."""
        return self._capture(at, is_symbolic, is_second=True)

    def _capture(self, at: int, is_symbolic: bool, is_second: bool = False) -> Capture:
        """A selection is taken to be large, unless the model needs it to have its real length."""
        known = len(self._modules.roots)
        trace = functools.partial(self._traced, at, is_symbolic, is_second)
        found = trace(counts_truly=False)
        if len(self._modules.roots) > known:  # one was in training mode until it was found
            found = trace(counts_truly=False)
        if found.error and any(map(gives_count, found.block.nodes)):
            return trace(counts_truly=True)
        return found

    def _traced(self, at: int, is_symbolic: bool, is_second: bool, counts_truly: bool) -> Capture:
        def count(mask: Value) -> int:
            if not counts_truly:
                return _MANY
            with switched(recorder=outer):
                so_far = Block(block.inputs, block.nodes, [mask])
                return int(replay(so_far, self.inputs_at(at), self.axes_at(at))[0].sum())

        sizes, outer = Sizes([*self.signature.sizes], self.samples, at), modes.recorder
        self._made.append(sizes)
        recorder = Exporting(sizes, self.opset, self.state.names, count, self._modules.before_op)
        block = recorder.block
        axes = sizes.axes if is_symbolic else self.axes_at(at)
        block.inputs = [
            recorder.traced(example._spec.like(self._shape(name, axes)))
            for name, example in self.signature.examples.items()
        ]
        found = Capture(at, sizes, block)
        try:
            with self._tracing(recorder):
                inputs = [*map(wrap, block.inputs)]
                if is_second:
                    self._call([x.flip([*range(x.ndim)]) for x in inputs])
                outputs = self.signature.outputs(self._call(inputs))
                block.outputs, found.output_names = [*map(value_of, outputs.values())], [*outputs]
                self.state.check_unchanged(block, recorder.writes)
        except Exception as error:
            if sizes.failure is None and not isinstance(error, ExportError):
                found.error = error
            elif sizes.failure in (None, error):
                raise
        if sizes.failure is not None:  # which the model caught
            raise sizes.failure
        return found

    def _call(self, inputs: Sequence[Tensor]) -> Any:
        args, kwargs = self.signature.arguments(inputs)
        with singe.random.fork_rng():  # so that each call has the same draws
            return self._model(*args, **kwargs)

    def _shape(self, name: str, sizes: Mapping[str, Any]) -> list[Any]:
        shape, axes = self.signature.examples[name].shape, self.signature.axes[name]
        return [sizes[axes[n]] if n in axes else size for n, size in enumerate(shape)]

    def _tracing(self, recorder: Exporting) -> contextlib.ExitStack:
        with contextlib.ExitStack() as stack:
            stack.enter_context(symbolic_builtins())
            stack.enter_context(self.state.borrowed())
            stack.callback(recorder.undo_writes)
            stack.enter_context(switched(recorder=recorder, grad=False))
            return stack.pop_all()
