"""Recurrent cells, and their loop over time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

import singe
from singe import Tensor
from singe._engine.autocast import narrowed
from singe._engine.composite import composite
from singe._engine.exporting import replaceable
from singe._ops.loops import trusted
from singe._types.dtypes import wide
from singe.nn._functions.linear import linear

GATES = {"RNN_TANH": 1, "RNN_RELU": 1, "GRU": 3, "LSTM": 4}


class Weights(NamedTuple):
    """The parameters of one layer in one direction, by PyTorch's names."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None
    bias_hh: Tensor | None
    weight_hr: Tensor | None


def _gates(x: Tensor, mode: str) -> list[Tensor]:
    by_gate = x.unflatten(1, (GATES[mode], x.shape[1] // GATES[mode]))
    return [gate.to(wide(x.dtype)) for gate in by_gate.unbind(1)]


@composite
def _cell(
    x: Tensor,
    recurrent: Tensor,
    projection: Tensor | None,
    hidden: Tensor,
    cell: Any = None,
    *,
    mode: str,
) -> Any:
    """The next state, from the products of the input (`x`) and of `hidden` with their weights."""
    from_input, from_hidden = _gates(x, mode), _gates(recurrent, mode)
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


class Grid:
    """Between packed rows and (time, N, features).

    Time step t has `batch_sizes[t]` rows, those of the longest sequences; by default, all N.
    """

    def __init__(
        self, like: Tensor, length: int, batch: int, batch_sizes: Sequence[int] = ()
    ) -> None:
        self.shape = length, batch
        self.is_live: Tensor | None = None
        if batch_sizes and batch_sizes[-1] != batch:
            is_live = np.arange(batch) < np.array(batch_sizes)[:, None]
            self.is_live, self._rows, self._places = (
                singe.tensor(each, device=like.device)
                for each in (is_live[..., None], is_live.cumsum() - 1, np.flatnonzero(is_live))
            )

    def padded(self, rows: Tensor) -> Tensor:
        return (rows if self.is_live is None else rows.index_select(0, self._rows)).unflatten(
            0, self.shape
        )

    def packed(self, padded: Tensor) -> Tensor:
        rows = padded.flatten(0, 1)
        return rows if self.is_live is None else rows.index_select(0, self._places)


@replaceable
def over_time(
    mode: str,
    rows: Tensor,
    grid: Grid,
    initial: Sequence[Tensor],
    weights: Weights,
    reverse: bool = False,
) -> tuple[Tensor, list[Tensor]]:
    """Run over packed rows. Gives the output for each row, and each sequence's last state."""
    rows, weight_ih, weight_hh, bias_ih, bias_hh, projection, hidden = narrowed(
        rows, *weights, initial[0]
    )
    state = [hidden, *(cell.to(wide(rows.dtype)) for cell in initial[1:])]  # a cell is a long sum
    if mode != "GRU" and bias_hh is not None:  # added once, outside the loop
        bias_ih, bias_hh = bias_ih + bias_hh, None
    inputs, recurrent = linear(rows, weight_ih, bias_ih), linear(hidden, weight_hh, bias_hh)

    def advanced(x: Tensor, recurrent: Tensor, state: list[Tensor]) -> list[Tensor]:
        new = _cell(x, recurrent, projection, *state, mode=mode)
        return list(new) if mode == "LSTM" else [new]

    # The product with the hidden weight is carried, so that backward need not compute it again.
    def step(carry: Any, given: Any) -> Any:
        (recurrent, old), (x, is_live) = carry, given
        new = advanced(x, recurrent, old)
        if is_live is not None:
            new = [singe.where(is_live, *pair) for pair in zip(new, old)]
        return (linear(new[0], weight_hh, bias_hh), new), new[0]

    if grid.shape[0] == 1:
        state = advanced(inputs, recurrent, state)
        outputs = state[0]
    else:
        given = (grid.padded(inputs), grid.is_live)
        (_, state), outputs = singe.scan(trusted(step), (recurrent, state), given, reverse=reverse)
        outputs = grid.packed(outputs)
    return outputs, [each.to(rows.dtype) for each in state]
