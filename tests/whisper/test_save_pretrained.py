"""The folder that `save_pretrained` writes, as transformers and singe open it."""

import json

import numpy as np
import pytest
import torch

import singe
from singe import nn
from singe.data.audio import log_mel_spectrogram, pad_or_trim
from singe.models import Whisper
from singe.models.whisper._settings import Settings
from singe.models.whisper._vocabulary import openai_tokens
from support.oracle import assert_close, normal
from support.whisper import babble, small_whisper, write_tokenizer

transformers = pytest.importorskip("transformers")


def opened(folder):
    model, report = transformers.WhisperForConditionalGeneration.from_pretrained(
        folder, output_loading_info=True
    )
    assert not any(report.values())
    return model


@pytest.mark.parametrize("is_quantized", [False, True])
def test_both_libraries_get_its_logits_with_lora_merged(model, device, tmp_path, is_quantized):
    nn.add_lora(nn.quantize_module(model) if is_quantized else model, 2)
    for name, factor in model.named_parameters():
        if name.endswith("lora_B"):
            nn.init.normal_(factor, std=0.3)
    mel, tokens = normal(1, 80, 3000), np.array([[50258, 50259, 300]])
    expected, keys = model(singe.tensor(mel), singe.tensor(tokens)), list(model.state_dict())

    model.to(device).save_pretrained(folder := tmp_path / "new" / "folder")
    theirs = opened(folder)(torch.tensor(mel), decoder_input_ids=torch.tensor(tokens)).logits
    ours = Whisper.from_pretrained(folder)(singe.tensor(mel), singe.tensor(tokens))
    assert_close(singe.tensor(theirs.detach().numpy()), expected, 1e-3)
    assert_close(ours, expected, 1e-3)
    assert list(model.state_dict()) == keys


@pytest.mark.parametrize(
    ("sizes", "language"),
    [({}, "German"), ({"n_vocab": 51866, "n_mels": 128}, "yue"), ({"n_vocab": 51864}, None)],
)
def test_transformers_writes_the_same_text(tmp_path, sizes, language):
    source = write_tokenizer(tmp_path / "source.json", 50257 if language else 50256)
    model, audio = small_whisper(source, **sizes), babble(2)
    model.default_language = language
    model.save_pretrained(tmp_path)
    processor = transformers.WhisperProcessor.from_pretrained(tmp_path)
    mel = processor(audio, sampling_rate=16_000, return_tensors="pt").input_features
    assert_close(log_mel_spectrogram(pad_or_trim(audio), model.dims.n_mels), mel[0], 1e-3)

    tokens = opened(tmp_path).generate(mel, max_new_tokens=6)[0]
    result = model.decode(singe.tensor(mel[0].numpy()), without_timestamps=True, sample_len=6)
    assert tokens.tolist() == result.tokens
    assert processor.decode(tokens).strip() == result.text
    assert len(processor.tokenizer) == model.dims.n_vocab
    timed = [model.tokenizer.timestamp_begin + 50, 300]
    assert processor.decode(timed, decode_with_timestamps=True) == "<|1.00|> w300"


def test_what_tuning_changed_comes_back(tokenizer_file, tmp_path):
    model = small_whisper(tokenizer_file, n_vocab=51868)
    added = openai_tokens(51865) | {"[turn]": 51865, "<|kab|>": 51867}
    model._adopt(Settings(added, "kab", True, [[1, 0]]))
    model.save_pretrained(tmp_path)
    again = Whisper.from_pretrained(tmp_path)
    assert (again.default_language, again.alignment_heads) == ("kab", [[1, 0]])
    assert again.tokenizer.start("kab") == (50258, 51867, 50359)
    theirs = transformers.AutoTokenizer.from_pretrained(tmp_path)
    assert theirs.convert_tokens_to_ids(list(added)) == list(added.values())
    assert again.tokenizer.encode("[turn]") == [51865]


def test_saving_again_replaces_its_own_files_only(model, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    model.save_pretrained(tmp_path)
    size = (tmp_path / "model.safetensors").stat().st_size
    again = Whisper.from_pretrained(tmp_path)
    again.default_language = "fr"
    again.save_pretrained(tmp_path, precision="half")
    assert (tmp_path / "model.safetensors").stat().st_size < 0.6 * size
    assert json.loads((tmp_path / "generation_config.json").read_text())["language"] == "<|fr|>"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_what_cannot_be_saved_writes_nothing(model, tokenizer_file, tmp_path):
    with pytest.raises(NotADirectoryError, match="is a file"):
        model.save_pretrained(tokenizer_file)
    with pytest.raises(ValueError, match="one width"):
        small_whisper(tokenizer_file, n_audio_state=8).save_pretrained(tmp_path / "out")
    with pytest.raises(FileNotFoundError):
        small_whisper(tmp_path / "absent.json").save_pretrained(tmp_path / "out")
    model.decoder.ln = nn.Sequential(model.decoder.ln)
    with pytest.raises(ValueError, match=r"replaced layers, as at decoder\.ln"):
        model.save_pretrained(tmp_path / "out")
    assert not any(tmp_path.iterdir())
