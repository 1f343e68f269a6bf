"""Recurrent layers, and padded and packed sequences."""

import pytest

import singe
from singe import nn
from support.oracle import assert_close, check, check_module, normal

DEEP = {"num_layers": 2, "bidirectional": True}


@pytest.mark.filterwarnings("ignore:LSTM with projections")
@pytest.mark.parametrize(
    ("name", "options", "shape"),
    [
        ("RNN", {}, (3, 2, 4)),
        ("RNN", {"nonlinearity": "relu", "bias": False, **DEEP}, (3, 4)),
        ("GRU", {"batch_first": True, **DEEP}, (2, 3, 4)),
        ("LSTM", {"dropout": 1.0, **DEEP}, (3, 2, 4)),
        ("LSTM", {"proj_size": 3, "num_layers": 2}, (1, 2, 4)),
        ("RNNCell", {"nonlinearity": "relu"}, (2, 4)),
        ("GRUCell", {}, (4,)),
        ("LSTMCell", {}, (2, 4)),
    ],
)
def test_recurrent(name, options, shape):
    check_module(lambda nn: getattr(nn, name)(4, 5, **options), normal(*shape))


def test_recurrent_second_derivatives_from_a_given_state():
    check_module(lambda nn: nn.GRU(4, 5), normal(2, 3, 4), normal(1, 3, 5), order=2)


def packed_lstm(nn):
    class PackedLSTM(nn.LSTM):
        def forward(self, x, hidden, cell):
            rnn = nn.utils.rnn
            packed = rnn.pack_padded_sequence(x, [2, 4, 1], True, enforce_sorted=False)
            output, state = super().forward(packed, (hidden, cell))
            return output.data, *rnn.pad_packed_sequence(output, True, -1.0, 6), state

    return PackedLSTM(3, 4, bidirectional=True)


def test_packed_sequences():
    check_module(packed_lstm, normal(3, 5, 3), normal(2, 3, 4), normal(2, 3, 4, seed=1))


def test_padding_and_packing_lists():
    def helpers(lib, *sequences):
        rnn = lib.nn.utils.rnn
        packed = rnn.pack_sequence(sequences)
        left = rnn.pad_sequence(sequences, True, 9.0, "left")
        return left, rnn.pad_sequence(sequences), packed[:2], rnn.unpack_sequence(packed)

    check(helpers, normal(4, 2), normal(2, 2), normal(1, 2))


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_under_autocast(kind, device):
    layer, x = kind(4, 8, device=device), singe.randn(6, 2, 4, device=device)
    with singe.autocast(device, singe.bfloat16):
        output, _ = layer(x)
    output.sum().backward()
    assert layer.weight_hh_l0.grad.dtype == singe.float32
    assert_close(output, layer(x)[0].bfloat16())
