import pytest

import singe
from singe import nn, optim
from singe.models import GPT2, GPT2Config
from support.oracle import assert_close


def small_gpt2(device="cpu"):
    singe.manual_seed(0)
    return GPT2(GPT2Config(11, 8, 8, 1, 2)).to(device).eval()


def disturbed(model):
    for factor in nn.lora_state_dict(model).values():
        factor.normal_()
    return model


def test_fine_tune_save_and_merge(device):
    model, tokens = small_gpt2(device), singe.arange(8, device=device).view(1, 8)
    before, state = model(tokens), {k: v.clone() for k, v in model.state_dict().items()}
    options = {"rank": 2, "alpha": 16, "targets": ["c_attn", "mlp.*"]}
    assert_close(nn.add_lora(model, **options)(tokens), before)
    trained = [name for name, param in model.named_parameters() if param.requires_grad]
    assert trained == list(nn.lora_state_dict(model)) and len(trained) == 6

    optimizer, losses = optim.AdamW(model.parameters(), lr=0.02), []
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(nn.functional.cross_entropy(model(tokens)[0], tokens[0].flip(0)))
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0] - 0.05

    after, fresh = model(tokens), nn.add_lora(small_gpt2(device), **options)
    assert not fresh.load_state_dict(nn.lora_state_dict(model), strict=False).unexpected_keys
    assert_close(fresh(tokens), after)
    assert_close(nn.merge_lora(model)(tokens), after)
    assert list(model.state_dict()) == list(state)
    changed = [name for name, value in model.state_dict().items() if (value != state[name]).any()]
    assert changed == [f"h.0.{name}.weight" for name in ("attn.c_attn", "mlp.c_fc", "mlp.c_proj")]


@pytest.mark.parametrize("dtype", [singe.float32, singe.bfloat16])
def test_the_formula(device, dtype):
    base = nn.Linear(5, 3, device=device, dtype=dtype)
    layer, x = disturbed(nn.LoRALinear(base, 2, alpha=6)), singe.randn(4, 5).to(device, dtype)
    expected = (base(x) + 3 * x.float() @ layer.lora_A.T @ layer.lora_B.T).to(dtype)
    assert_close(layer(x), expected)
    assert layer.merge() is base
    assert_close(base(x), expected)
    assert_close(layer(x), expected)


def test_merging_spares_a_tied_weight_and_counts_a_shared_layer_once():
    embedding, head = nn.Embedding(4, 4), nn.Linear(4, 4)
    head.weight = embedding.weight
    model, ids = disturbed(nn.add_lora(nn.Sequential(embedding, head, head))), singe.arange(4)
    assert model[1] is model[2]
    expected = model(ids)
    assert_close(nn.merge_lora(model)(ids), expected)


@pytest.mark.parametrize(
    ("change", "message"),
    [(nn.quantize_module, "a quantized weight"), (nn.utils.weight_norm, "as by weight_norm")],
)
def test_a_weight_that_cannot_be_merged_is_named_and_nothing_changes(change, message):
    model = disturbed(nn.add_lora(nn.Sequential(nn.Linear(4, 4), change(nn.Linear(4, 4)))))
    with pytest.raises(TypeError, match=message):
        nn.merge_lora(model)
    assert model[0].lora_B.any()


def test_attention_that_reads_a_weight_sees_the_correction():
    attention, x = nn.MultiheadAttention(4, 2), singe.randn(3, 1, 4)
    before = attention(x, x, x)[0]
    after = disturbed(nn.add_lora(attention))(x, x, x)[0]
    assert (after - before).abs().max() > 0.1
    assert_close(nn.merge_lora(attention)(x, x, x)[0], after)


def test_a_second_call_adds_to_the_first():
    model = nn.add_lora(nn.add_lora(small_gpt2(), targets="c_attn"), dropout=0.5)
    assert sum(param.requires_grad for param in model.parameters()) == 8
    assert not any(module.training for module in model.modules())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": ["c_fc", "proj"]}, "matches 'proj'.*h.0.attn.c_attn"),
        ({"rank": 0}, "rank >= 1"),
    ],
)
def test_a_refusal_leaves_the_model_as_it_was(options, message):
    model = small_gpt2()
    with pytest.raises(ValueError, match=message):
        nn.add_lora(model, **options)
    assert all(param.requires_grad for param in model.parameters())
    assert not nn.lora_state_dict(model)
