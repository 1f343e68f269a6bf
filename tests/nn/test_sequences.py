"""Recurrent layers, attention and positions."""

import numpy as np
import pytest

import singe
from singe import nn
from singe.nn import functional as F
from support.oracle import assert_close, check, check_module, integers, normal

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


PADDING = np.array([[0, 0, 0, 1, 1], [0, 0, 0, 0, 0]], bool)
CAUSAL = np.triu(np.ones((3, 5), bool), 1)


@pytest.mark.filterwarnings("ignore:Support for mismatched")
@pytest.mark.parametrize("need_weights", [False, True])
@pytest.mark.parametrize(
    ("options", "masks"),
    [
        ({}, {"attn_mask": CAUSAL, "is_causal": True}),
        ({"bias": False}, {"attn_mask": normal(4, 3, 5), "key_padding_mask": PADDING}),
        ({"kdim": 3, "vdim": 6}, {"average_attn_weights": False}),
        ({"add_bias_kv": True, "add_zero_attn": True}, {"key_padding_mask": PADDING}),
    ],
)
def test_multihead_attention(options, masks, need_weights):
    key, value = (normal(5, 2, options.get(dim, 8), seed=ord(dim[0])) for dim in ("kdim", "vdim"))
    check_module(
        lambda nn: nn.MultiheadAttention(8, 2, **options), normal(3, 2, 8), key, value,
        need_weights=need_weights, **masks,
    )  # fmt: skip


def test_multihead_attention_without_a_batch():
    operands = normal(3, 8), normal(5, 8), normal(5, 8, seed=1), PADDING[0]
    check_module(lambda nn: nn.MultiheadAttention(8, 2, batch_first=True), *operands)


@pytest.mark.parametrize("padding", [None, PADDING])
def test_is_causal_needs_no_mask(padding):
    layer, x = nn.TransformerEncoderLayer(8, 2, 6, 0.0), singe.randn(5, 2, 8)
    padding = padding if padding is None else singe.tensor(padding)
    mask = nn.Transformer.generate_square_subsequent_mask(5)
    assert_close(layer(x, None, padding, is_causal=True), layer(x, mask, padding))


@pytest.mark.filterwarnings("ignore:enable_nested_tensor")
@pytest.mark.parametrize("options", [{}, {"norm_first": True, "activation": "gelu", "bias": False}])
def test_transformer(options):
    check_module(
        lambda nn: nn.Transformer(8, 2, 2, 1, 6, 0.0, batch_first=True, **options),
        normal(2, 5, 8), normal(2, 3, 8), tgt_mask=CAUSAL[:, :3], src_key_padding_mask=PADDING,
        memory_key_padding_mask=PADDING, tolerance=1e-4,
    )  # fmt: skip


def angles(places, width):
    return np.outer(places, 10000.0 ** (-np.arange(0, width, 2) / width))


def test_sinusoids(device):
    sin, cos = np.sin(angles([2, 3, 4], 6)), np.cos(angles([2, 3, 4], 6))
    ones = singe.ones(3, 6, dtype=singe.float64, device=device)
    assert_close(nn.PositionalEncoding()(ones, 2), 1 + np.stack([sin, cos], 2).reshape(3, 6))
    assert_close(F.positional_encoding(ones, 2, interleaved=False), 1 + np.hstack([sin, cos]))


@pytest.mark.parametrize("wrap", [lambda layer: layer, singe.jit], ids=["eager", "jit"])
def test_rotation_is_a_complex_product(wrap, device):
    pairs = normal(2, 3, 4, 2, dtype=np.float64)
    turned = (pairs @ [1, 1j]) * np.exp(1j * angles([5, 6, 7], 8))
    expected = np.stack([turned.real, turned.imag], -1)
    for interleaved, order in ((True, (0, 1, 2, 3)), (False, (0, 1, 3, 2))):
        x = singe.tensor(pairs, device=device).permute(order).flatten(2)
        result = wrap(nn.RotaryEncoding(interleaved=interleaved))(x, start=5)
        assert_close(result, expected.transpose(order).reshape(2, 3, 8))


def test_each_sequence_may_start_at_its_own_position():
    x, starts = singe.randn(2, 3, 4), singe.tensor(integers(0, 9, 2, 1))
    expected = singe.stack([F.rotary_encoding(row, int(start)) for row, start in zip(x, starts)])
    assert_close(F.rotary_encoding(x, starts), expected)


@pytest.mark.parametrize("kind", [nn.LSTM, nn.GRU])
def test_recurrent_layers_under_autocast(kind, device):
    layer, x = kind(4, 8, device=device), singe.randn(6, 2, 4, device=device)
    with singe.autocast(device, singe.bfloat16):
        output, _ = layer(x)
    output.sum().backward()
    assert layer.weight_hh_l0.grad.dtype == singe.float32
    assert_close(output, layer(x)[0].bfloat16())
