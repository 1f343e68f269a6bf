"""Signatures match PyTorch's, bad input raises, and autocast picks the same dtypes."""

import inspect

import pytest
import torch

import singe
from singe import nn, zeros
from singe.nn import functional as F
from support.oracle import needs_pinned_torch

# Deprecated or private arguments that singe lacks, and last ones that it adds.
SKIPPED = {"min_value", "max_value", "_stacklevel", "out", "batch_first", "divisor_override"}


def arguments(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # written in C
        return None
    if any(each.kind is each.VAR_POSITIONAL for each in parameters):
        return None
    return [
        (each.name, getattr(each.default, "__name__", each.default))
        for each in parameters
        if each.name not in SKIPPED
    ]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (nn, torch.nn),
        (F, torch.nn.functional),
        (nn.init, torch.nn.init),
        (nn.utils.rnn, torch.nn.utils.rnn),
    ],
    ids=["nn", "functional", "init", "rnn"],
)
@needs_pinned_torch
def test_names_order_and_defaults_of_arguments(ours, theirs):
    compared = 0
    for name in set(dir(ours)) & set(dir(theirs)) - {"Buffer", "PackedSequence", "upsample"}:
        pair = [getattr(each, name) for each in (ours, theirs)]
        if name[0] != "_" and callable(pair[0]) and None not in map(arguments, pair):
            assert arguments(pair[0]) == arguments(pair[1]), name
            compared += 1
    assert compared >= 6


IMAGE, ROWS = zeros(1, 2, 4, 4), zeros(3, 2, 4)
IDS = singe.tensor([0, 1, 1])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.Conv2d(2, 2, 5)(IMAGE), r"4, 4.*5, 5"),
        (lambda: nn.Conv2d(3, 2, 1)(IMAGE), r"3 channels, not 2"),
        (lambda: nn.Conv2d(2, 2, 3, 2, "same"), "stride of 1"),
        (lambda: nn.Conv2d(2, 2, 3, padding_mode="mirror"), "'reflect'.*not 'mirror'"),
        (lambda: nn.ConvTranspose2d(2, 2, 3, padding_mode="reflect"), "'zeros'; not 'reflect'"),
        (lambda: nn.ConvTranspose2d(2, 2, 2, 2)(IMAGE, (10, 8)), r"from \(8, 8\) to \(9, 9\)"),
        (lambda: F.avg_pool2d(IMAGE, 5), r"kernel of \(5, 5\).*doesn't fit \(4, 4\)"),
        (lambda: F.max_pool2d(IMAGE, 2, padding=2), r"\(2, 2\) at most half"),
        (lambda: nn.MaxPool2d(2, stride=0)(IMAGE), "must be positive"),
        (lambda: F.adaptive_avg_pool2d(IMAGE, 0), r"can't pool \(4, 4\) to \(0, 0\)"),
        (lambda: F.unfold(IMAGE, 3, dilation=2), r"doesn't fit \(4, 4\)"),
        (lambda: F.fold(zeros(1, 4, 5), 4, 2), "multiple of 4 rows and 9 columns"),
        (lambda: F.pad(IMAGE, (4, 0), "reflect"), "size 4, is too short"),
        (lambda: F.pad(IMAGE, (1, 1, 1)), "pair of amounts"),
        (lambda: F.pad(IMAGE, (-3, -2)), "crops more"),
        (lambda: F.pad(IMAGE, (1, 1), "replicate", 2), "only in the mode 'constant'"),
        (lambda: F.interpolate(IMAGE, 2, 2), "size or scale_factor"),
        (lambda: F.interpolate(IMAGE, scale_factor=0.1), r"resize \(4, 4\) to \(0, 0\)"),
        (lambda: F.interpolate(IMAGE, 2, mode="linear"), "takes 3 axes"),
        (lambda: F.interpolate(IMAGE, 2, align_corners=True), "not 'nearest'"),
        (lambda: F.interpolate(IMAGE, 2, antialias=True), "with antialias"),
        (lambda: F.grid_sample(IMAGE, zeros(1, 2, 2, 3)), r"\(N, H', W', 2\)"),
        (lambda: F.grid_sample(IMAGE[None], zeros(1, 1, 1, 1, 3), "bicubic"), "is for images"),
        (lambda: F.pixel_shuffle(IMAGE, 2), r"divide by 2 \* 2"),
        (lambda: nn.GroupNorm(2, 4)(IMAGE), r"needs the shape \(2,\)"),
        (lambda: nn.InstanceNorm1d(2)(zeros(3, 2, 1)), "more than one value"),
        (lambda: nn.Dropout2d(1.5), "from 0 to 1"),
        (lambda: nn.ELU(slope=2), r"ELU\(alpha, inplace\).*'slope'"),
        (lambda: F.elu(IMAGE, 1.0, False, 3), "too many"),
        (lambda: F.elu(IMAGE, 1.0, alpha=2.0), "multiple values"),
        (lambda: nn.Embedding(2, 2, sparse=True), "no sparse gradients"),
        (lambda: F.embedding_bag(IDS, zeros(2, 2), IDS + 1), "offsets must rise from 0"),
        (lambda: F.mse_loss(ROWS, ROWS, reduction="max"), "not 'max'"),
        (lambda: F.mse_loss(ROWS, ROWS, "sum"), "reduction= by keyword"),
        (lambda: F.mse_loss(ROWS, ROWS.numpy()), "use singe.tensor"),
        (lambda: F.binary_cross_entropy(ROWS - 1, ROWS), "for logits"),
        (lambda: F.binary_cross_entropy_with_logits(zeros(3, 1), zeros(3)), "one shape"),
        (lambda: F.ctc_loss(ROWS, IDS, [4, 3], [2, 1]), "input_lengths.*from 0 to 3"),
        (lambda: nn.LSTM(5, 2)(ROWS), "must have size 5"),
        (lambda: nn.LSTM(4, 2)(ROWS, zeros(1, 2, 2)), "must be a pair"),
        (lambda: nn.GRU(4, 2)(ROWS, zeros(1, 1, 2)), r"shape \(1, 2, 2\)"),
        (lambda: nn.utils.rnn.pack_padded_sequence(ROWS, [1, 2]), "enforce_sorted=False"),
        (lambda: nn.utils.rnn.pack_padded_sequence(ROWS, [4, 2]), "lengths from 1 to 3"),
        (lambda: nn.MultiheadAttention(4, 3), "among 3 heads"),
        (lambda: nn.MultiheadAttention(4, 2)(ROWS, ROWS, ROWS, zeros(3, 2)), r"shape \(2, 3\)"),
        (lambda: F.scaled_dot_product_attention(ROWS, ROWS, ROWS, IDS[1:]), r"use .bool\(\)"),
        (lambda: F.gelu(IDS), "takes floats"),
        (lambda: F.cross_entropy(ROWS.long(), ROWS), "takes floats"),
        (lambda: F.cross_entropy(ROWS, ROWS, ignore_index=0), "not probabilities"),
        (lambda: F.batch_norm(ROWS, zeros(2), None, training=True), "or in training neither"),
        (lambda: F.instance_norm(ROWS, None, zeros(2)), "or neither"),
        (lambda: nn.Module()(IMAGE), "has no forward"),
        (lambda: nn.Module().train("eval"), "True or False"),
        (lambda: nn.Linear(2, 2).freeze().to(singe.int8), "casts to floats"),
        (lambda: nn.ModuleDict({"training": nn.ReLU()}), "taken by the class"),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises((KeyError, RuntimeError, TypeError, ValueError), match=message):
        call()


@pytest.mark.parametrize("wrap", [lambda call: call, singe.jit], ids=["eager", "jit"])
@pytest.mark.parametrize("index", [4, -2])
@pytest.mark.parametrize(
    "call",
    [
        lambda x, ids: F.embedding(ids, x.T),
        lambda x, ids: F.one_hot(ids, 4),
        lambda x, ids: F.cross_entropy(x, ids),
        lambda x, ids: F.multi_margin_loss(x, ids),
        lambda x, ids: F.max_unpool1d(x[:1, :2], ids[None], 2),
        lambda x, ids: F.ctc_loss(x, ids, [2], [2]),
    ],
)
def test_an_index_out_of_range_raises(call, index, wrap, device):
    with pytest.raises(IndexError, match="out of range"):
        wrap(call)(zeros(2, 4, device=device), singe.tensor([1, index], device=device)).tolist()


@pytest.mark.parametrize(
    "call",
    [
        lambda nn, x: nn.functional.mse_loss(x, x),
        lambda nn, x: nn.functional.binary_cross_entropy_with_logits(x, x),
        lambda nn, x: nn.functional.pad(x, (1, 1), "reflect"),
        lambda nn, x: nn.functional.interpolate(x, 3),
        lambda nn, x: nn.SiLU()(x),
        lambda nn, x: nn.PReLU()(x.float()),
        lambda nn, x: nn.GroupNorm(1, 2)(x),
        lambda nn, x: nn.AvgPool3d(1)(x[None]),
        lambda nn, x: nn.MaxPool2d(1)(x),
        lambda nn, x: nn.AdaptiveAvgPool3d(2)(x[None]),
        lambda nn, x: nn.RNN(4, 2)(x.float())[0],
        lambda nn, x: nn.MultiheadAttention(4, 2)(x, x, x)[0],
        lambda nn, x: nn.TransformerEncoderLayer(4, 2, 4)(x.float()),
    ],
)
def test_autocast_gives_the_same_dtype(call):
    def dtype(lib):
        with lib.autocast("cpu"):
            return str(call(lib.nn, lib.ones(3, 2, 4).bfloat16()).dtype).partition(".")[2]

    assert dtype(singe) == dtype(torch)
