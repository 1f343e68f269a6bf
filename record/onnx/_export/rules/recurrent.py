"""One layer of an RNN, a GRU or an LSTM, in one direction."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe import Tensor
from singe._engine.dispatch import apply_all
from singe._engine.modes import modes
from singe._primitives.static import static
from singe._types import dtypes
from singe._types.spec import Spec
from singe.nn._functions import recurrent
from singe.nn._functions.recurrent import GATES, Grid, Weights
from singe.record.onnx._export.nodes import Layer
from singe.record.onnx._export.rules.registry import writes

if TYPE_CHECKING:
    from singe.record.onnx._export.graph import Graph

_GATE_ORDERS = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}  # where ONNX's gates are among PyTorch's


@static
class Recurrent(Layer):
    """From (time, N, features), the weights, the biases and each part of the state (N, size)."""

    mode: str
    is_reversed: bool

    def infer(self, x: Spec, *others: Spec) -> tuple[Spec, ...]:
        state = others[4:]
        return x.like((*x.shape[:2], state[0].shape[1])), *state

    def decompose(self, x: Tensor, *others: Tensor) -> list[Tensor]:
        original = inspect.unwrap(recurrent.over_time)
        grid, weights = Grid(x, x.shape[0], x.shape[1]), Weights._make([*others[:4], None])
        rows, state = original(
            self.mode, x.flatten(0, 1), grid, others[4:], weights, self.is_reversed
        )
        return [grid.padded(rows), *state]


def over_time(
    mode: str,
    rows: Tensor,
    grid: Grid,
    initial: Sequence[Tensor],
    weights: Weights,
    reverse: bool = False,
) -> Any:
    """The stand-in for `recurrent.over_time`. What ONNX's operators lack is left to a Loop."""
    is_plain = grid.is_live is None and weights.weight_hr is None and not modes.autocast
    if not is_plain or rows.dtype not in (dtypes.float32, dtypes.float16):
        return NotImplemented
    zeros = rows.new_zeros(weights.weight_ih.shape[0])
    given = [zeros if each is None else each for each in weights[:4]]
    outputs, *state = apply_all(Recurrent(mode, reverse), [grid.padded(rows), *given, *initial])
    return grid.packed(outputs), state


@writes(Recurrent)
def _recurrent(graph: Graph, op: Recurrent, x: Tensor, *others: Tensor) -> list[str]:
    size, first = others[4].shape[1], graph.sizes([0])
    order = np.arange(GATES[op.mode] * size).reshape(-1, size)[[*_GATE_ORDERS.get(op.mode, [0])]]
    rows = graph.constant(order.reshape(1, -1))
    weight, recurrence, *biases = (graph.add("Gather", each, rows) for each in others[:4])
    bias = graph.add("Concat", *biases, axis=1)
    state = [graph.add("Unsqueeze", each, first) for each in others[4:]]
    op_type, _, activation = op.mode.partition("_")
    outputs, *lasts = graph.add_several(
        op_type, 1 + len(state), x, weight, recurrence, bias, None, *state,
        hidden_size=size,
        direction="reverse" if op.is_reversed else "forward",
        activations=[activation.title()] if activation else None,
        linear_before_reset=1 if op_type == "GRU" else None,
    )  # fmt: skip
    lasts = [graph.add("Squeeze", each, first) for each in lasts]
    return [graph.add("Squeeze", outputs, graph.sizes([1])), *lasts]
