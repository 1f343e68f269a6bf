"""Attention, the Transformer, and encodings of position."""

import numpy as np
import pytest

import singe
from singe import nn
from singe.nn import functional as F
from support.oracle import assert_close, check, check_module, integers, normal


@pytest.mark.parametrize("dtype", [singe.float32, singe.bfloat16, singe.float16])
@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(24, 24), (5, 19), (1, 19)])
def test_attention(queries, keys, is_causal, dtype):
    def attend(lib, *operands):
        heads = (each.transpose(1, 2) for each in operands)
        return lib.nn.functional.scaled_dot_product_attention(*heads, is_causal=is_causal)

    lengths = enumerate((queries, keys, keys))
    check(attend, *(normal(2, length, 3, 16, dtype=dtype, seed=seed) for seed, length in lengths))


def test_attention_with_masks_groups_and_second_derivatives():
    allowed = integers(0, 2, 4, 6, dtype=bool)
    allowed[1] = False

    def attend(lib, query, key, value, bias, allowed):
        function = lib.nn.functional.scaled_dot_product_attention
        return (
            function(query, key, value, allowed, enable_gqa=True),
            function(query[:2], key, value, bias, scale=0.3),
            function(query[:2], key, value),
        )

    operands = normal(4, 4, 8), normal(2, 6, 8), normal(2, 6, 3), normal(4, 6), allowed
    check(attend, *operands, order=2, tolerance=1e-4)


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
