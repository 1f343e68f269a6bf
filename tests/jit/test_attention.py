"""The fused attention kernels, against PyTorch's plain arithmetic in float64."""

import functools
import math

import numpy as np
import pytest
import torch

import singe
from singe._backends.cuda import masked_attention
from singe._engine.backend import backend_of
from support import emulator

F = singe.nn.functional


def noise(*shape, seed=0):
    """Numbers that both 16-bit floats hold exactly."""
    return np.random.default_rng([seed, *shape]).integers(-24, 25, shape) / 16


def heads(batch=2, count=2, queries=20, keys=None, width=16, groups=None, value_width=None):
    by_key = (batch, groups or count, keys or queries)
    return (
        noise(batch, count, queries, width, seed=1),
        noise(*by_key, width, seed=2),
        noise(*by_key, value_width or width, seed=3),
    )


def results(lib, function, arrays, device, dtype):
    """The result, and the gradient of each float operand that `function` does not detach."""
    operands = [lib.tensor(each, device=device) for each in arrays]
    operands = [x.to(dtype).requires_grad_() if x.is_floating_point() else x for x in operands]

    def step():
        mixed = function(lib, *operands)
        mixed.backward(lib.tensor(noise(*mixed.shape, seed=4), device=device).to(mixed.dtype))
        return mixed

    found = [(singe.jit(step) if lib is singe else step)(), *(each.grad for each in operands)]
    return [each.detach().cpu().double().numpy() for each in found if each is not None]


def library_calls(device):
    plans = backend_of(device).plans.values()
    return [step.name for plan in plans for step in plan.schedule.steps if step.is_library_call]


def check(gpu, function, *arrays, dtype=singe.bfloat16, oracle=None, is_fused=True):
    backend_of(gpu).plans.clear()
    singe.manual_seed(0)
    found = results(singe, function, arrays, gpu, dtype)
    fused = ["masked_attention", "masked_attention_gradient"]
    assert (library_calls(gpu) == fused) == is_fused
    singe.manual_seed(0)
    if oracle is singe:  # for its random numbers
        wanted = results(singe, function, arrays, "cpu", singe.float32)
    else:
        wanted = results(torch, oracle or function, arrays, "cpu", torch.float64)
    for ours, theirs in zip(found, wanted, strict=True):
        tolerance = 3e-3 if dtype == singe.float16 else 2e-2
        np.testing.assert_allclose(ours, theirs, atol=tolerance * np.abs(theirs).max())


def attention(**options):
    return lambda lib, *operands: lib.nn.functional.scaled_dot_product_attention(
        *operands, **options
    )


def causal(queries, keys=None):
    return np.tri(queries, keys, dtype=bool)


def padding(length, *lengths):
    return np.arange(length) < np.reshape(lengths, (-1, 1, 1, 1))


MASKS = {
    "padding": padding(150, 150, 7),
    "causal, and padding on the left": causal(150) & ~padding(150, 0, 70),
    "a sliding window": causal(150) & ~np.tri(150, k=-9, dtype=bool),
    "scattered": noise(2, 1, 150, 150) > 0,
    "by query": ~padding(150, 0, 140).swapaxes(2, 3),
}


@pytest.mark.parametrize("name", MASKS)
def test_masks(gpu, name):
    check(gpu, attention(), *heads(count=1, queries=150), MASKS[name])


@pytest.mark.parametrize("shape", [(2, 2, 20, 37), (2, 20, 37), (2, 1, 1, 37), (20, 37)])
def test_a_bias_gets_its_gradient(gpu, shape):
    check(gpu, attention(scale=-0.2), *heads(keys=37), noise(*shape))


def test_hidden_parts_of_a_bias_get_zeros(gpu):
    bias = np.where(causal(130), noise(130, 130), -np.inf)
    check(gpu, attention(), *heads(1, 1, 130), bias)


@pytest.mark.parametrize(("width", "value_width"), [(8, 40), (64, 64), (128, 128)])
def test_widths_and_fewer_key_heads(gpu, width, value_width):
    operands = heads(1, 4, 17, 70, width, groups=2, value_width=value_width)
    check(gpu, attention(enable_gqa=True), *operands, padding(70, 66), dtype=singe.float16)


def test_long_sequences(gpu):
    check(gpu, attention(), *heads(1, 1, 260, 270), causal(260, 270) & padding(270, 200))


@pytest.mark.parametrize("shapes", [[(9, 16)] * 3, [(2, 3, 2, 9, 16), (3, 1, 9, 16), (2, 9, 16)]])
def test_any_leading_axes(gpu, shapes):
    operands = [noise(*shape, seed=n) for n, shape in enumerate(shapes)]
    check(gpu, attention(), *operands, causal(9))


def test_a_row_of_the_lowest_float_is_spread_evenly(gpu):
    def function(lib, query, key, value, mask):
        lowest = lib.finfo(lib.bfloat16).min
        bias = lib.zeros_like(mask, dtype=query.dtype).masked_fill(~mask, lowest)
        if lib is singe:
            return F.scaled_dot_product_attention(query, key, value, bias)
        return (query @ key.mT / 4 + bias).softmax(-1) @ value

    check(gpu, function, *heads(1, 1, 140), causal(140) & ~padding(140, 70))


@pytest.mark.parametrize(("queries", "keys"), [(70, 70), (40, 96)])
def test_dropout_draws_what_the_cpu_does(gpu, queries, keys):
    function = attention(dropout_p=0.3, is_causal=True)
    check(gpu, function, *heads(1, 2, queries, keys), oracle=singe)


def test_a_second_derivative(gpu):
    def function(lib, query, key, value, mask):
        if lib is singe:
            mixed = F.scaled_dot_product_attention(query, key, value, mask)
        else:
            mixed = (query @ key.mT / 4).masked_fill(~mask, -math.inf).softmax(-1) @ value
        return lib.autograd.grad(mixed.square().sum(), query, create_graph=True)[0]

    check(gpu, function, *heads(), causal(20), dtype=singe.float16, is_fused=False)


@pytest.mark.parametrize(("queries", "keys"), [(40, 140), (140, 40)])
def test_long_attention_without_a_mask_goes_to_cudnn(queries, keys, gpu):
    function = attention(enable_gqa=True, is_causal=True)
    check(gpu, function, *heads(2, 6, queries, keys, groups=2), is_fused=False)
    assert library_calls(gpu) == ["attention", "attention_gradient"]


@pytest.mark.parametrize("is_causal", [False, True])
@pytest.mark.parametrize(("queries", "keys"), [(64, 64), (40, 9), (9, 40)])
def test_short_attention_without_a_mask(queries, keys, is_causal, gpu):
    function = attention(enable_gqa=True, is_causal=is_causal)
    check(gpu, function, *heads(2, 6, queries, keys, groups=2))


@pytest.mark.parametrize("length", [50, 150])
def test_very_low_scores_give_finite_gradients(length, gpu):
    query, key, value = heads(1, 2, length)
    found = results(singe, attention(), (query + 8, key - 8, value), gpu, singe.bfloat16)
    assert len(found) == 4 and all(np.isfinite(each).all() for each in found)


def test_lengths_that_change_from_short_to_long(gpu):
    function = attention(is_causal=True)
    for length in (30, 50, 200, 41, 150, 60):
        arrays = heads(1, 2, length)
        found = results(singe, function, arrays, gpu, singe.float16)
        for ours, theirs in zip(found, results(torch, function, arrays, "cpu", torch.float64)):
            np.testing.assert_allclose(ours, theirs, atol=3e-3 * np.abs(theirs).max())


@pytest.mark.parametrize(
    ("key", "mask", "message"),
    [
        ((2, 4, 6, 8), (5, 4), r"broadcast to the scores, which are \(2, 4, 5, 6\)"),
        ((2, 4, 6, 8), (6, 6), "broadcast to the scores"),
        ((2, 4, 1, 8), (5, 3), "broadcast to the scores"),
        ((2, 4, 6, 8), (3, 5, 6), "broadcast to the scores"),
        ((2, 2, 6, 8), (5, 6), "enable_gqa=True"),
        ((3, 4, 6, 8), (5, 6), "leading axes"),
    ],
)
def test_shapes_that_do_not_fit_raise(key, mask, message, target):
    query, key, mask = (singe.ones(s, device=target).half() for s in ((2, 4, 5, 8), key, mask))
    with pytest.raises(ValueError, match=message):
        F.scaled_dot_product_attention(query, key, key, mask)


@pytest.mark.parametrize("mask", [(), (5,), (3, 1, 1, 5, 5), (0, 1, 1, 5, 5)])
def test_masks_of_any_rank(mask, gpu):
    def mixed(device):
        arrays = (*heads(queries=5), noise(*mask))
        return F.scaled_dot_product_attention(
            *(singe.tensor(x, device=device).half() for x in arrays)
        )

    np.testing.assert_allclose(mixed(gpu).numpy(), mixed("cpu").numpy(), atol=5e-3, strict=True)


def test_a_strided_mask_of_another_dtype(gpu):
    def function(lib, query, key, value, bias):
        return attention()(lib, query, key, value, bias.double().T.flip(0)[:, ::2])

    check(gpu, function, *heads(), noise(40, 20))


def test_offsets_take_64_bits_only_where_they_must(gpu, monkeypatch):
    def has_wide_offsets(length):
        device = emulator.install(driver := emulator.Blueprints(), "cuda:93")
        query = singe.zeros(1, 1, length, 8, device=device).half()
        mask = singe.arange(length, device=device) <= singe.arange(length, device=device)[:, None]
        F.scaled_dot_product_attention(query, query, query, mask).sum().item()
        return any("typedef int64 Offset;" in source for source in driver.sources)

    assert (has_wide_offsets(46_000), has_wide_offsets(47_000)) == (False, True)
    monkeypatch.setattr(masked_attention, "_MOST_SMALL_OFFSET", 0)
    check(gpu, attention(), *heads(), causal(20))


@pytest.mark.parametrize("randomness", ["same", "different"])
def test_vmap_draws_what_the_cpu_does(randomness, gpu):
    def function(lib, *operands):
        one = functools.partial(F.scaled_dot_product_attention, dropout_p=0.4)
        return singe.vmap(one, randomness=randomness)(*operands)

    check(gpu, function, *heads(), oracle=singe, is_fused=False)


def test_sizes_that_change(gpu):
    def function(lib, query, key, value, bias, mask):
        scores = (query @ key.mT / 4 + bias).masked_fill(~mask, -math.inf)
        return F.dropout(scores.softmax(-1), 0.2) @ value

    def found(arrays, device, dtype):
        singe.manual_seed(0)
        return results(singe, function, arrays, device, dtype)

    backend_of(gpu).plans.clear()
    for batch, queries, keys in [(2, 136, 144), (3, 152, 160), (2, 130, 131), (2, 20, 33)]:
        arrays = *heads(batch, 1, queries, keys), noise(queries, keys), causal(queries, keys)
        pairs = zip(found(arrays, gpu, singe.bfloat16), found(arrays, "cpu", singe.float32))
        for ours, theirs in pairs:
            np.testing.assert_allclose(ours, theirs, atol=2e-2 * np.abs(theirs).max())
    assert set(library_calls(gpu)) == {"masked_attention", "masked_attention_gradient"}


# Spelled out


def in_windows(lib, query, key, value, bias, shifts):
    scores = (query * 0.25) @ key.transpose(-2, -1) + bias.unsqueeze(0)
    scores = scores.view(-1, 2, 2, 20, 20) + shifts.detach().unsqueeze(1).unsqueeze(0)
    return scores.view(-1, 2, 20, 20).softmax(-1) @ value


def filled(lib, query, key, value, mask, fill=-math.inf):
    scores = (query @ key.mT / math.sqrt(16)).masked_fill(~mask, fill)
    return scores.float().softmax(-1).type_as(scores) @ value


def by_bmm(lib, query, key, value, bias):
    scores = lib.bmm(query.flatten(0, 1), key.flatten(0, 1).mT).view(2, 2, 20, 20)
    scores = scores + bias
    return lib.bmm((scores * 0.1).view(4, 20, 20).softmax(2), value.flatten(0, 1))


def as_in_gpt2(lib, query, key, value, mask, bias):
    scores = lib.matmul(query, key.transpose(-1, -2))
    scores = scores / scores.new_full([], 4.0)
    scores = lib.where(mask, scores, scores.new_full([], lib.finfo(lib.bfloat16).min))
    scores += bias.detach()
    return lib.nn.functional.softmax(scores, -1, dtype=lib.float32).to(value.dtype) @ value


SPELLINGS = {
    "as in GPT-2": (as_in_gpt2, *heads(), causal(20), noise(2, 1, 1, 20)),
    "bare": (lambda lib, q, k, v: (q @ k.mT * 0.2).softmax(-1) @ v, *heads()),
    "in windows": (in_windows, *heads(4), noise(2, 20, 20), noise(2, 20, 20, seed=5)),
    "filled": (filled, *heads(), causal(20)),
    "filled with a score": (lambda *a: filled(*a, fill=1.0), *heads(1, 1, 140), causal(140)),
    "by bmm": (by_bmm, *heads(), noise(2, 1, 1, 20)),
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_attention_that_is_spelled_out(gpu, name):
    check(gpu, *SPELLINGS[name])


def test_spelled_out_dropout_draws_the_same(gpu):
    def function(lib, query, key, value):
        return F.dropout((query @ key.mT / 4).softmax(-1), 0.5) @ value

    check(gpu, function, *heads(), oracle=singe)


def weights_used_twice(lib, query, key, value):
    weights = (query @ key.mT / 4).softmax(-1)
    return weights @ value + weights[..., :16]


def learned_temperature(lib, query, key, value, temperature):
    return (query @ key.mT * temperature).softmax(-1) @ value


def hooked(lib, query, key, value):
    weights = (query @ key.mT / 4).softmax(-1)
    weights.register_hook(lambda grad: 3 * grad)
    return weights @ value


LOOK_ALIKES = {
    "weights used twice": (weights_used_twice, *heads()),
    "a learned temperature": (learned_temperature, *heads(), np.array(0.25)),
    "a hook": (hooked, *heads()),
    "another axis": (lambda lib, q, k, v: (q @ k.mT / 4).softmax(-2) @ v, *heads()),
    "a cap": (lambda lib, q, k, v: (q @ k.mT / 4).tanh().softmax(-1) @ v, *heads()),
    "scaled weights": (lambda lib, q, k, v: (q @ k.mT / 4).softmax(-1) * 2 @ v, *heads()),
}


@pytest.mark.parametrize("name", LOOK_ALIKES)
def test_what_only_looks_like_attention(gpu, name):
    check(gpu, *LOOK_ALIKES[name], dtype=singe.float16, is_fused=False)


def test_a_mix_that_is_the_scores_of_a_second_softmax(gpu):
    def function(lib, query, key, value):
        return ((query @ key.mT / 4).softmax(-1) @ value).softmax(-1) @ key

    check(gpu, function, *heads(keys=16), dtype=singe.float16, is_fused=False)
    assert library_calls(gpu).count("masked_attention") == 1


def test_detached_weights_pass_no_gradient(gpu):
    check(gpu, lambda lib, q, k, v: (q @ k.mT / 4).softmax(-1).detach() @ v, *heads())


def _unbound(joined):
    return joined.unflatten(-1, (3, 2, -1)).permute(2, 0, 3, 1, 4).unbind(0)


def _split_with_fewer_keys(joined):
    value, query, key = joined.split([16, 64, 16], -1)
    return [each.unflatten(-1, (-1, 16)).transpose(1, 2) for each in (query, key, value)]


def _interleaved(joined):
    return joined.unflatten(-1, (2, -1)).transpose(1, 2).chunk(3, -1)


@pytest.mark.parametrize("is_masked", [False, True])
@pytest.mark.parametrize(
    ("cut", "needs_a_cat"),
    [(_unbound, False), (_split_with_fewer_keys, False), (_interleaved, True)],
)
@pytest.mark.usefixtures("cudnn_attention")
def test_gradients_are_written_where_one_product_reads_them(cut, needs_a_cat, is_masked, gpu):
    def function(lib, x, weight, mask):
        mask = mask if is_masked else None
        return attention(enable_gqa=True)(lib, *cut(x @ weight), mask)

    backend_of(gpu).plans.clear()
    arrays = noise(2, 20, 8), noise(8, 96) / 2, noise(20, 20) > -1
    found = results(singe, function, arrays, gpu, singe.bfloat16)
    steps = backend_of(gpu).plans.values()[-1].schedule.steps
    names = [step.name for step in steps if step.writes[0].spec.numel == 2 * 20 * 96]
    is_summed_first = is_masked and cut is _split_with_fewer_keys  # over the heads of a group
    assert any("cat" in name for name in names) == (needs_a_cat or is_summed_first)
    for ours, theirs in zip(found, results(torch, function, arrays, "cpu", torch.float64)):
        np.testing.assert_allclose(ours, theirs, atol=3e-2 * np.abs(theirs).max())
