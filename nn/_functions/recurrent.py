"""Recurrent steps, and the loop over time.

A step takes its input already multiplied by the input weights, then the hidden weight, hidden bias
and projection, then the state. It returns the new state, whose first tensor is the output.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import singe
from singe import Tensor
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._types.dtypes import wide
from singe.nn._functions.linear import linear
from singe.nn._functions.sequences import steps_of

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class Weights(NamedTuple):
    """The parameters of one layer in one direction, by PyTorch's names."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None


def _gates(x: Tensor, mode: str) -> list[Tensor]:
    size = x.shape[1] // GATES[mode]
    return [x.narrow(1, gate * size, size).to(wide(x.dtype)) for gate in range(GATES[mode])]


@composite
def _step(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    projection: Tensor | None,
    hidden: Tensor,
    cell: Any = None,
    *,
    mode: str,
) -> Any:
    from_input, from_hidden = _gates(x, mode), _gates(linear(hidden, weight, bias), mode)
    sums = [a + b for a, b in zip(from_input, from_hidden)]
    if mode == "LSTM":
        input_gate, forget_gate, candidate, output_gate = sums
        cell = forget_gate.sigmoid() * cell + input_gate.sigmoid() * candidate.tanh()
        output = (output_gate.sigmoid() * cell.tanh()).to(x.dtype)
        return output if projection is None else linear(output, projection), cell
    if mode == "GRU":
        reset_gate, update_gate = sums[0].sigmoid(), sums[1].sigmoid()
        candidate = (from_input[2] + reset_gate * from_hidden[2]).tanh()
        return (candidate + update_gate * (hidden - candidate)).to(x.dtype)
    return (sums[0].tanh() if mode == "RNN_TANH" else sums[0].relu()).to(x.dtype)


def scan(
    mode: str,
    rows: Tensor,
    batch_sizes: Sequence[int],
    initial: Sequence[Tensor],
    weights: Weights,
    reverse: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """Run over packed rows, of which time step t has `batch_sizes[t]`: the longest sequences'.

    Gives the output for each row, and each sequence's last state.
    """
    rows, weight_ih, weight_hh, bias_ih, bias_hh, projection, hidden = narrowed(
        rows, *weights, initial[0]
    )
    state = [hidden, *(cell.to(wide(rows.dtype)) for cell in initial[1:])]  # a cell is a long sum
    inputs = steps_of(linear(rows, weight_ih, bias_ih), batch_sizes)
    order = slice(None, None, -1 if reverse else 1)
    outputs = []
    for x in inputs[order]:
        is_full = len(x) == len(hidden)
        active = state if is_full else [each[: len(x)] for each in state]
        new = _step(x, weight_hh, bias_hh, projection, *active, mode=mode)
        new = list(new) if mode == "LSTM" else [new]
        outputs.append(new[0])
        state = new if is_full else [singe.cat([a, b[len(x) :]]) for a, b in zip(new, state)]
    return singe.cat(outputs[order]), [each.to(rows.dtype) for each in state]
