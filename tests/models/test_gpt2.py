import json

import pytest
import torch

import singe
from singe.models import GPT2, GPT2Config
from singe.nn import functional as F
from singe.record import RecordError
from support.oracle import assert_close, integers, to_torch
from support.pretrained import hub_folder

transformers = pytest.importorskip("transformers")

SIZES = {"vocab_size": 23, "n_positions": 20, "n_embd": 12, "n_layer": 2, "n_head": 3}
PROMPTS = integers(0, 23, 3, 5)


@pytest.fixture(scope="module")
def twin():
    torch.manual_seed(0)
    config = transformers.GPT2Config(**SIZES, bos_token_id=None, eos_token_id=None)
    model = transformers.GPT2LMHeadModel(config).eval()
    for param in model.parameters():
        param.data.add_(torch.randn_like(param) * 0.5)
    return model


@pytest.fixture
def model(twin, tmp_path, device):
    twin.save_pretrained(tmp_path)
    return GPT2.from_pretrained(tmp_path).to(device)


def test_logits_and_gradients_are_those_of_transformers(model, twin, device):
    tokens = singe.tensor(PROMPTS, device=device)

    @singe.jit
    def step():
        logits = model(tokens)
        F.cross_entropy(logits[:, :-1].flatten(0, 1), tokens[:, 1:].flatten()).backward()
        return logits

    twin.zero_grad()
    expected = twin(to_torch(PROMPTS), labels=to_torch(PROMPTS))
    expected.loss.backward()
    assert_close(step(), expected.logits)
    for name, param in model.named_parameters():
        grad = twin.transformer.get_parameter(name).grad
        assert_close(param.grad, grad.t() if ".c_" in name else grad, what=name)


def test_weights_in_shards_load_as_one_file_does(model, twin, tmp_path):
    twin.save_pretrained(tmp_path / "shards", max_shard_size="5KB")
    assert len(list(tmp_path.glob("shards/*.safetensors"))) > 1
    loaded = GPT2.from_pretrained(tmp_path / "shards").state_dict()
    for name, value in model.state_dict().items():
        assert singe.equal(loaded[name], value.cpu())


def test_greedy_text_is_that_of_transformers(model, twin, device):
    def both(end):
        ours = model.generate(singe.tensor(PROMPTS, device=device), 15, eos_token_id=end)
        options = {"max_new_tokens": 15, "eos_token_id": end, "pad_token_id": end}
        assert_close(
            ours, twin.generate(to_torch(PROMPTS), attention_mask=torch.ones(3, 5), **options)
        )
        return ours

    model.train().h[0].eval()
    end = both(None)[0, 7].item()
    both(end)
    assert model.training and not model.h[0].training
    alone = model.generate(singe.tensor(PROMPTS[:1], device=device), 15, eos_token_id=end)
    assert alone.shape[1] <= 8 and alone[0, -1].item() == end


def test_sampling_follows_the_top_of_the_softmax(model, device):
    prompt = singe.tensor(PROMPTS[:1, :1], device=device)
    drawn = model.generate(prompt.expand(2000, 1), 1, temperature=2.0, top_k=3)[:, -1].tolist()
    logits, tokens = model(prompt)[0, -1].topk(3)
    assert set(drawn) == set(tokens.tolist())
    shares = [drawn.count(token) / 2000 for token in tokens.tolist()]
    assert shares == pytest.approx((logits / 2).softmax(0).tolist(), abs=0.04)


def test_a_new_model_is_unsure_and_drops_out():
    model, tokens = GPT2(GPT2Config(**SIZES)), singe.tensor(PROMPTS)
    assert model(tokens).abs().max() < 0.5
    assert not (model(tokens) == model(tokens)).all()


def test_real_weights_give_the_reference_logits_and_text(device):
    name = "openai-community/gpt2"
    twin = transformers.GPT2LMHeadModel.from_pretrained(hub_folder(name))
    model = GPT2.from_pretrained(name).to(device)
    prompt = [[15496, 11, 314, 1101, 257, 3303, 2746, 11]]  # Hello, I'm a language model,
    with torch.no_grad(), singe.no_grad():
        text = model.generate(singe.tensor(prompt, device=device), 3)
        expected = twin(to_torch(text.numpy())).logits
        assert_close(model(text), expected, 1e-5)
    assert text[0, 8:].tolist() == expected[0, 7:-1].argmax(1).tolist()


@pytest.mark.parametrize("size", ["vocab_size", "n_positions", "n_layer"])
def test_sizes_are_held_to_the_weights_before_a_model_is_built(twin, tmp_path, size):
    twin.save_pretrained(tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(SIZES | {size: 10**10}))
    with pytest.raises(RecordError, match="its sizes call for"):
        GPT2.from_pretrained(tmp_path)


def test_bad_input_is_named(tmp_path):
    model, tokens = GPT2(GPT2Config(**SIZES)), singe.tensor(PROMPTS)
    with pytest.raises(ValueError, match=r"at most 20, not \(1, 21\)"):
        model(singe.zeros(1, 21).long())
    with pytest.raises(ValueError, match="no room for max_new_tokens=16"):
        model.generate(tokens, 16)
    with pytest.raises(ValueError, match="tensor of token ids"):
        model.generate("Hello")
    with pytest.raises(IndexError):
        model(tokens + 23)
    with pytest.raises(FileNotFoundError, match="neither a folder nor a Hub name"):
        GPT2.from_pretrained(tmp_path / "absent")
    (tmp_path / "config.json").write_text(json.dumps({"activation_function": "relu"}))
    with pytest.raises(ValueError, match="activation_function='relu', but GPT2 needs"):
        GPT2.from_pretrained(tmp_path)
