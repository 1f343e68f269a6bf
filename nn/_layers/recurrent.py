"""Recurrent layers and their cells."""

from typing import Any

import singe
from singe import Tensor
from singe._types.device import DeviceLike
from singe._types.dtypes import Dtype
from singe._types.errors import ShapeError
from singe._types.shape import Shape
from singe.nn import functional as F
from singe.nn import init
from singe.nn._functions.checks import check_choice, check_rank
from singe.nn._functions.dropout import check_probability
from singe.nn._functions.recurrent import GATES, Grid, Weights, over_time
from singe.nn._module import Module
from singe.nn._parameter import Parameter
from singe.nn.utils.rnn import PackedSequence

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell"]


def _plain_mode(nonlinearity: str) -> str:
    check_choice("nonlinearity", nonlinearity, "tanh", "relu")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """Sets of `Weights`, whose names end in a suffix, and the checks on inputs and states."""

    def __init__(
        self, mode: str, input_size: int, hidden_size: int, bias: bool, proj_size: int = 0
    ) -> None:
        super().__init__()
        check_choice("mode", mode, *GATES)
        if not 0 <= proj_size < hidden_size:
            raise ValueError(
                f"it needs 0 <= proj_size < hidden_size, not {proj_size}, {hidden_size}"
            )
        if proj_size and mode != "LSTM":
            raise ValueError("only an LSTM takes proj_size")
        self.mode, self.input_size, self.hidden_size = mode, input_size, hidden_size
        self.bias, self.proj_size = bias, proj_size
        self._output_size = proj_size or hidden_size

    def _add_weights(self, suffix: str, width: int, **placement: Any) -> None:
        gates = GATES[self.mode] * self.hidden_size
        biases = [(gates,) if self.bias else None] * 2
        projection = (self.proj_size, self.hidden_size) if self.proj_size else None
        shapes = [(gates, width), (gates, self._output_size), *biases, projection]
        for name, shape in zip(Weights._fields, shapes):
            parameter = Parameter(singe.empty(shape, **placement)) if shape else None
            self.register_parameter(name + suffix, parameter)

    def _weights(self, suffix: str) -> Weights:
        return Weights(*(getattr(self, name + suffix) for name in Weights._fields))

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            init.uniform_(parameter, -(self.hidden_size**-0.5), self.hidden_size**-0.5)

    def _state(self, x: Tensor, hx: Any, leading: Shape) -> list[Tensor]:
        """The hidden state, and an LSTM's cell, each (*leading, size); zeros by default."""
        name, is_lstm = type(self).__name__, self.mode == "LSTM"
        if x.shape[-1] != self.input_size:
            raise ShapeError(f"its last axis must have size {self.input_size}").naming(name, x)
        shapes = [(*leading, self._output_size)]
        if is_lstm:
            shapes.append((*leading, self.hidden_size))
        if hx is None:
            return [x.new_zeros(shape) for shape in shapes]
        state = [hx] if isinstance(hx, Tensor) else list(hx)
        if [each.shape for each in state] != shapes:
            wanted = f"a pair with the shapes {shapes}" if is_lstm else f"of the shape {shapes[0]}"
            raise ShapeError(f"the state must be {wanted}").naming(name, x, *state)
        return state

    def _as_given(self, state: list[Tensor]) -> Any:
        return tuple(state) if self.mode == "LSTM" else state[0]


class RNNBase(_Recurrent):
    """Layers of one kind of cell: the base of `RNN`, `GRU` and `LSTM`.

    Args:
        mode: "RNN_TANH", "RNN_RELU", "GRU" or "LSTM".
        input_size, hidden_size, num_layers, bias, batch_first: As in `LSTM`.
        dropout, bidirectional, proj_size, device, dtype: Likewise.
    """

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias, proj_size)
        check_probability(dropout)
        if num_layers < 1:
            raise ValueError(f"num_layers must be at least 1, not {num_layers}")
        self.num_layers, self.batch_first = num_layers, batch_first
        self.dropout, self.bidirectional = dropout, bidirectional
        self._directions = ["", "_reverse"] if bidirectional else [""]
        for layer in range(num_layers):
            width = self._output_size * len(self._directions) if layer else input_size
            for direction in self._directions:
                self._add_weights(f"_l{layer}{direction}", width, device=device, dtype=dtype)
        self.reset_parameters()

    def flatten_parameters(self) -> None:
        """A speed hint, which singe does not need."""

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        """The last layer's output at each time, and every layer's last state."""
        count = self.num_layers * len(self._directions)
        if isinstance(input, PackedSequence):
            return self._over_packed(input, hx, count)
        check_rank(type(self).__name__, input, 2, 3)
        is_swapped = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if is_swapped else input
        if len(x) == 0:
            raise ShapeError("it needs at least one time step").naming(type(self).__name__, input)
        given = self._state(input, hx, (count, *x.shape[1:-1]))
        batch = x.shape[1] if x.ndim == 3 else 1
        initial = [each.view(count, batch, each.shape[-1]) for each in given]
        rows, state = self._run(x.flatten(0, -2), Grid(x, len(x), batch), initial)
        output = rows.unflatten(0, x.shape[:-1])
        state = [new.view(old.shape) for new, old in zip(state, given)]
        output = output.transpose(0, 1) if is_swapped else output
        return output, self._as_given(state)

    def _over_packed(self, packed: PackedSequence, hx: Any, count: int) -> tuple[Any, Any]:
        def reordered(state: list[Tensor], order: Tensor | None) -> list[Tensor]:
            return state if order is None else [each.index_select(1, order) for each in state]

        check_rank(type(self).__name__, packed.data, 2)
        sizes = packed.batch_sizes.tolist()
        initial = reordered(self._state(packed.data, hx, (count, sizes[0])), packed.sorted_indices)
        rows, state = self._run(
            packed.data, Grid(packed.data, len(sizes), sizes[0], sizes), initial
        )
        return packed._replace(data=rows), self._as_given(reordered(state, packed.unsorted_indices))

    def _run(self, rows: Tensor, grid: Grid, initial: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
        finals: list[list[Tensor]] = []
        for layer in range(self.num_layers):
            rows = F.dropout(rows, self.dropout, self.training and layer > 0)
            outputs = []
            for direction in self._directions:
                state = [each[len(finals)] for each in initial]
                weights = self._weights(f"_l{layer}{direction}")
                output, final = over_time(self.mode, rows, grid, state, weights, bool(direction))
                outputs.append(output)
                finals.append(final)
            rows = singe.cat(outputs, 1)
        return rows, [singe.stack(parts) for parts in zip(*finals)]


class RNN(RNNBase):
    """Elman's network. At each time, from the input x and the state h:

        h' = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)

    It maps (length, N, input_size), or a `PackedSequence`, and an optional state to the output
    (length, N, directions * hidden_size) and the last state (layers * directions, N, hidden_size).
    N may be left out.

    Args:
        input_size: The input's width.
        hidden_size: The state's width.
        num_layers: Each layer after the first reads the output of the one before.
        bias: Whether each product adds one.
        batch_first: Whether N comes first in the input and the output. A state keeps its shape.
        dropout: The dropout between layers.
        bidirectional: Whether each layer also runs backward, and joins both outputs.
        nonlinearity: "tanh" or "relu".
        proj_size: Must be 0; only an `LSTM` projects.
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(
            _plain_mode(nonlinearity), input_size, hidden_size, num_layers, bias, batch_first,
            dropout, bidirectional, proj_size, device, dtype,
        )  # fmt: skip
        self.nonlinearity = nonlinearity


class _Gated(RNNBase):
    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(
            self._mode, input_size, hidden_size, num_layers, bias, batch_first, dropout,
            bidirectional, proj_size, device, dtype,
        )  # fmt: skip


class GRU(_Gated):
    """Gated recurrent units. At each time, with a bias in each product:

        reset, update = sigmoid(W_i x + W_h h)
        candidate = tanh(W_in x + reset * (W_hn h))
        h' = (1 - update) * candidate + update * h

    It maps (length, N, input_size), or a `PackedSequence`, and an optional state to the output
    (length, N, directions * hidden_size) and the last state (layers * directions, N, hidden_size).
    N may be left out.

    Args:
        input_size: The input's width.
        hidden_size: The state's width.
        num_layers: Each layer after the first reads the output of the one before.
        bias: Whether each product adds one.
        batch_first: Whether N comes first in the input and the output. A state keeps its shape.
        dropout: The dropout between layers.
        bidirectional: Whether each layer also runs backward, and joins both outputs.
        proj_size: Must be 0; only an `LSTM` projects.
        device, dtype: Those of the weights.
    """

    _mode = "GRU"


class LSTM(_Gated):
    """Long short-term memory. At each time, with a bias in each product:

        input, forget, output = sigmoid(W_i x + W_h h)
        c' = forget * c + input * tanh(W_ig x + W_hg h)
        h' = output * tanh(c')

    It maps (length, N, input_size), or a `PackedSequence`, and an optional state to the output
    (length, N, directions * hidden_size) and the last state. A state is the pair (h, c), each
    (layers * directions, N, hidden_size). N may be left out.

    Args:
        input_size: The input's width.
        hidden_size: The state's width.
        num_layers: Each layer after the first reads the output of the one before.
        bias: Whether each product adds one.
        batch_first: Whether N comes first in the input and the output. A state keeps its shape.
        dropout: The dropout between layers.
        bidirectional: Whether each layer also runs backward, and joins both outputs.
        proj_size: If above 0, a further matrix maps h', and so the output, to this width.
        device, dtype: Those of the weights.
    """

    _mode = "LSTM"


class _Cell(_Recurrent):
    _mode: str

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        super().__init__(self._mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, device=device, dtype=dtype)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        """The state after one step on (N, features) or (features,)."""
        check_rank(type(self).__name__, input, 1, 2)
        given = self._state(input, hx, input.shape[:-1])
        x, *initial = (each.view(-1, each.shape[-1]) for each in (input, *given))
        _, state = over_time(self.mode, x, Grid(x, 1, len(x)), initial, self._weights(""))
        return self._as_given([new.view(old.shape) for new, old in zip(state, given)])


class RNNCell(_Cell):
    """One step of an `RNN`, from (N, input_size) and an optional h to h', (N, hidden_size):

        h' = nonlinearity(W_ih x + b_ih + W_hh h + b_hh)

    Args:
        input_size, hidden_size: The widths of the input and the state.
        bias: Whether each product adds one.
        nonlinearity: "tanh" or "relu".
        device, dtype: Those of the weights.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: DeviceLike | None = None,
        dtype: Dtype | None = None,
    ) -> None:
        self._mode, self.nonlinearity = _plain_mode(nonlinearity), nonlinearity
        super().__init__(input_size, hidden_size, bias, device, dtype)


class GRUCell(_Cell):
    """One step of a `GRU`, from (N, input_size) and an optional h to h', (N, hidden_size):

        reset, update = sigmoid(W_i x + W_h h)
        candidate = tanh(W_in x + reset * (W_hn h))
        h' = (1 - update) * candidate + update * h

    Args:
        input_size, hidden_size: The widths of the input and the state.
        bias: Whether each product adds one.
        device, dtype: Those of the weights.
    """

    _mode = "GRU"


class LSTMCell(_Cell):
    """One step of an `LSTM`, from (N, input_size) and an optional (h, c) to (h', c'):

        input, forget, output = sigmoid(W_i x + W_h h)
        c' = forget * c + input * tanh(W_ig x + W_hg h)
        h' = output * tanh(c')

    Each of h and c is (N, hidden_size).

    Args:
        input_size, hidden_size: The widths of the input and the state.
        bias: Whether each product adds one.
        device, dtype: Those of the weights.
    """

    _mode = "LSTM"
