import copy
import json
import pickle
from dataclasses import asdict

import numpy as np
import pytest
import torch

import singe
from singe import nn
from singe.models import Whisper
from singe.models.whisper import Tokenizer
from singe.record import RecordError
from support.oracle import assert_close, integers, normal
from support.whisper import DIMS, small_whisper, write_tokenizer


@pytest.mark.parametrize(("n_mels", "n_vocab", "shard"), [(80, 51864, "1GB"), (128, 51866, "1MB")])
def test_a_transformers_folder_gives_its_logits_and_gradients(tmp_path, n_mels, n_vocab, shard):
    transformers = pytest.importorskip("transformers")
    sizes = {"layers": 2, "attention_heads": 2, "ffn_dim": 64}
    config = transformers.WhisperConfig(
        vocab_size=n_vocab, num_mel_bins=n_mels, d_model=16, max_source_positions=20,
        **{f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()},
    )  # fmt: skip
    torch.manual_seed(0)
    peer = transformers.WhisperForConditionalGeneration(config).eval()
    for parameter in peer.parameters():
        parameter.data.normal_(std=0.3)
    peer.save_pretrained(tmp_path, max_shard_size=shard)
    mel, tokens = normal(2, n_mels, 40), integers(0, 50_000, 2, 5)
    expected = peer(torch.tensor(mel), decoder_input_ids=torch.tensor(tokens)).logits
    expected[..., :9].sum().backward()

    model = Whisper.from_pretrained(tmp_path)
    logits = model(singe.tensor(mel), singe.tensor(tokens))
    logits[..., :9].sum().backward()
    assert_close(logits, expected)
    assert_close(model.encoder.conv1.weight.grad, peer.model.encoder.conv1.weight.grad, 1e-4)
    assert model.is_multilingual == (n_vocab == 51866)
    assert not model.training


def test_save_writes_what_openai_reads(model, tmp_path, device):
    model.save(tmp_path / "half.pt", precision="half")
    content = torch.load(tmp_path / "half.pt", weights_only=True)
    assert content["dims"] == asdict(DIMS)
    state = content["model_state_dict"]
    assert {"encoder.positional_embedding", "decoder.blocks.1.cross_attn_ln.bias"} < set(state)
    assert len(state) == 11 + 15 * DIMS.n_audio_layer + 24 * DIMS.n_text_layer

    loaded = Whisper.from_pretrained(str(tmp_path / "half.pt"), device=device)
    dtype = singe.float32 if device == "cpu" else singe.float16
    for name, tensor in loaded.state_dict().items():
        assert (tensor.device, tensor.dtype) == (device, dtype)
        np.testing.assert_array_equal(tensor.numpy(), state[name].numpy())
    assert all(parameter.requires_grad for parameter in loaded.parameters())


def test_save_merges_lora_and_refuses_what_could_not_be_opened(tmp_path):
    model = nn.add_lora(small_whisper(n_audio_ctx=20, n_vocab=100), targets=["query", "mlp.2"])
    for factor in nn.lora_state_dict(model).values():
        factor.normal_(std=0.2)
    inputs = singe.tensor(normal(1, 80, 40)), singe.tensor([[1, 2, 3]])
    expected = model(*inputs)
    model.save(tmp_path / "tuned.pt")
    assert_close(Whisper.from_pretrained(tmp_path / "tuned.pt")(*inputs), expected, 1e-4)
    assert_close(model(*inputs), expected)
    assert isinstance(model.decoder.blocks[0].attn.query, nn.LoRALinear)

    model.decoder.ln = nn.Sequential(model.decoder.ln)
    with pytest.raises(ValueError, match=r"replaced layers, as at decoder\.ln\.0"):
        model.save(tmp_path / "tuned.pt")


@pytest.mark.parametrize(
    "options", [{}, {"scheme": "affine", "dtype": "int4", "block_size": 8, "exclude": "^encoder"}]
)
def test_a_quantized_model_opens_with_the_same_integers(tmp_path, options):
    model = nn.quantize_module(small_whisper(n_audio_ctx=20, n_vocab=100), **options)
    model.save(tmp_path / "small.safetensors")
    loaded = Whisper.from_pretrained(tmp_path / "small.safetensors")
    state, expected = loaded.state_dict(), model.state_dict()
    assert list(state) == list(expected)
    assert all(state[k].dtype == v.dtype and singe.equal(state[k], v) for k, v in expected.items())
    inputs = singe.tensor(normal(1, 80, 40)), singe.tensor([[1, 2, 3]])
    assert_close(loaded(*inputs), model(*inputs))

    half = Whisper.from_pretrained(tmp_path / "small.safetensors", dtype=singe.float16)
    assert half.decoder.token_embedding.weight.dtype == singe.float16
    with pytest.raises(ValueError, match=r"end .*small\.pt in \.safetensors"):
        model.save(tmp_path / "small.pt")


def test_a_model_that_has_decoded_copies_and_pickles(model):
    mel = singe.zeros(80, 3000)
    tokens = model.decode(mel, language="en").tokens
    for twin in (copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        assert twin.decode(mel, language="en").tokens == tokens


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda c: c.pop("model_state_dict"), "model_state_dict.*dims"),
        (lambda c: c.pop("dims"), "dims.*model_state_dict"),
        (lambda c: c["dims"].pop("n_mels"), "'dims' must be a dict of n_mels"),
        (lambda c: c["dims"].update(n_text_head=0), "n_text_head must be a positive"),
        (lambda c: c["dims"].update(n_vocab=10**12), "call for decoder.token_embedding.weight"),
        (lambda c: c["dims"].update(n_text_layer=10**9), "call for decoder.blocks.999999999"),
        (lambda c: c["model_state_dict"].pop("decoder.ln.bias"), "missing keys: decoder.ln.bias"),
    ],
)
def test_a_wrong_checkpoint_says_why(tmp_path, change, message):
    model = small_whisper(n_vocab=100)
    content = {"dims": asdict(model.dims), "model_state_dict": model.state_dict()}
    change(content)
    singe.save(content, tmp_path / "wrong.pt")
    with pytest.raises(RecordError, match=message):
        Whisper.from_pretrained(tmp_path / "wrong.pt")


def test_a_wrong_source_says_why(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no file absent\.pt"):
        Whisper.from_pretrained("absent.pt")
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "gpt2"}))
    with pytest.raises(ValueError, match="is no Whisper"):
        Whisper.from_pretrained(tmp_path)


@pytest.mark.parametrize(
    ("n_vocab", "start", "timestamp_begin"),
    [
        (51864, (50257, 50362), 50363),
        (51865, (50258, 50259, 50359, 50363), 50364),
        (51866, (50258, 50259, 50360, 50364), 50365),
    ],
)
def test_special_tokens_have_openais_numbers(n_vocab, start, timestamp_begin):
    tokenizer = Tokenizer(n_vocab)
    assert tokenizer.sot_sequence_including_notimestamps == start
    assert tokenizer.timestamp_begin == timestamp_begin


def test_languages_by_code_or_name():
    assert Tokenizer(51865).start(" German", "translate") == (50258, 50261, 50358)
    assert Tokenizer(51866).to_language_token("Cantonese") == 50358
    with pytest.raises(ValueError, match="predates cantonese"):
        Tokenizer(51865).start("yue")
    with pytest.raises(ValueError, match="did you mean 'german'"):
        Tokenizer(51865).start("germn")
    with pytest.raises(ValueError, match="only transcribes English"):
        Tokenizer(51864).start("de")


def test_text_stays_text_and_the_tokenizer_must_fit(tokenizer_file, tmp_path):
    tokenizer = Tokenizer(51865, tokenizer_file.parent)
    text = " naïve 語 <|endoftext|>"
    tokens = tokenizer.encode(text)
    assert tokenizer.decode(singe.tensor([tokenizer.sot, *tokens, tokenizer.eot])) == text
    with pytest.raises(ValueError, match="not the tokenizer of a multilingual Whisper"):
        Tokenizer(51865, write_tokenizer(tmp_path / "english.json", 50256)).encode("a")
    (tmp_path / "page.html").write_text("<html>")
    with pytest.raises(ValueError, match=r"page\.html is not a tokenizer\.json"):
        Tokenizer(51865, tmp_path / "page.html").encode("a")
