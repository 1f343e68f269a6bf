"""A tuned model's special tokens, language and tasks come from its own files."""

import json

import pytest

import singe
from singe.models import Whisper
from singe.models.whisper import Tokenizer
from singe.models.whisper._vocabulary import openai_tokens
from support.whisper import babble, script, small_whisper

transformers = pytest.importorskip("transformers")
tokenizers = pytest.importorskip("tokenizers")

TIMES = [f"<|{step / 50:.2f}|>" for step in range(1501)]
ZERO = 50364  # the first timestamp, before large-v3


@pytest.fixture
def tuned(tmp_path, tokenizer_file):
    """Opens a folder of transformers' with `added` tokens after the text's, and other `files`."""

    def open_tuned(n_vocab=51865, added=(), **files):
        sizes = {"layers": 1, "attention_heads": 1, "ffn_dim": 32}
        config = transformers.WhisperConfig(
            vocab_size=n_vocab, d_model=8, max_target_positions=32,
            **{f"{side}_{k}": v for side in ("encoder", "decoder") for k, v in sizes.items()},
        )  # fmt: skip
        transformers.WhisperForConditionalGeneration(config).save_pretrained(tmp_path)
        tokenizer = tokenizers.Tokenizer.from_file(str(tokenizer_file))
        tokenizer.add_tokens(list(added))
        tokenizer.save(str(tmp_path / "tokenizer.json"))
        for name, content in files.items():
            path = tmp_path / f"{name}.json"
            path.write_text(json.dumps(json.loads(path.read_text()) | content))
        return Whisper.from_pretrained(tmp_path)

    return open_tuned


def with_saved_copies(model, folder):
    yield model
    for name in ("copy.pt", "copy.safetensors"):
        model.save(folder / name)
        yield Whisper.from_pretrained(folder / name, tokenizer=folder)


def test_added_words_and_languages_are_read_and_written(tuned, tmp_path):
    model = tuned(51867, [*openai_tokens(51865), *TIMES, "[turn]", "<|kab|>"])
    for each in with_saved_copies(model, tmp_path):
        assert each.tokenizer.start("kab") == (50258, 51866, 50359)
        assert each.tokenizer.encode("[turn]") == [51865]
        script(each, [ZERO, 300, 51865, 301, ZERO + 100])
        (segment,) = each.transcribe(babble(2), "kab").segments
        assert (segment.start, segment.end, segment.text) == (0, 2, " w300[turn] w301")


def test_ids_come_from_the_generation_config_if_the_tokenizer_lists_none(tuned):
    ids = {"decoder_start_token_id": 50258, "no_timestamps_token_id": 50364}
    start = tuned(51866, generation_config=ids).tokenizer.start("yue", timestamps=False)
    assert start == (50258, 50358, 50360, 50364)


def test_with_no_ids_in_its_files_only_128_mels_mean_large_v3(tuned):
    assert tuned(51866).tokenizer.timestamp_begin == ZERO
    assert small_whisper(n_vocab=51866, n_mels=128).tokenizer.timestamp_begin == ZERO + 1


def test_a_model_with_no_timestamps_writes_a_segment_for_each_window(tuned):
    script(model := tuned(ZERO), [300, 301])
    (segment,) = model.transcribe(babble(2)).segments
    assert (segment.start, segment.end, segment.text) == (0, 2, " w300 w301")
    with pytest.raises(ValueError, match="too few for its special ones"):
        Tokenizer(50_300)


@pytest.mark.parametrize(
    ("files", "language"),
    [
        ({"generation_config": {"language": "French"}}, "fr"),
        ({"generation_config": {"language": "<|fr|>"}}, "fr"),
        ({"generation_config": {"forced_decoder_ids": [[1, 50265], [2, 50359]]}}, "fr"),
        ({"config": {"forced_decoder_ids": [[1, 50265], [2, 50359]]}}, "fr"),
        ({"generation_config": {"forced_decoder_ids": [[1, None], [2, 50359]]}}, "de"),
        ({"config": {"forced_decoder_ids": [[1, 50259], [2, 50359]]}}, "de"),
    ],
)
def test_its_own_language_comes_before_detection(tuned, tmp_path, files, language):
    model = tuned(**files)
    assert len({each.default_language for each in with_saved_copies(model, tmp_path)}) == 1
    script(model, [ZERO, 300, ZERO + 50])  # which also has it detect German
    assert model.transcribe(babble(1)).language == language
    assert model.decode(singe.zeros(80, 3000)).language == language
    assert model.transcribe(babble(1), "es").language == "es"


def test_damaged_settings_are_named(tuned):
    with pytest.raises(ValueError, match=r"generation_config\.json are damaged"):
        tuned(generation_config={"forced_decoder_ids": 7})


def test_turbo_says_that_it_cannot_translate(tmp_path):
    small_whisper(n_audio_layer=32, n_text_layer=4).save(tmp_path / "turbo.pt")
    turbo = Whisper.from_pretrained(tmp_path / "turbo.pt")
    with pytest.raises(ValueError, match="turbo can't translate"):
        turbo.transcribe(babble(1), task="translate")
    with pytest.raises(ValueError, match="turbo can't translate"):
        turbo.decode(singe.zeros(80, 3000), task="translate")
    turbo.can_translate = True  # as after tuning it to
    turbo.save(tmp_path / "tuned.pt")
    assert Whisper.from_pretrained(tmp_path / "tuned.pt").can_translate


@pytest.mark.parametrize(("listed", "heads"), [([[0, 0]], [[0, 0]]), ([[0, 0], [7, 0]], None)])
def test_alignment_heads_count_if_the_model_has_them(tuned, listed, heads):
    assert tuned(generation_config={"alignment_heads": listed}).alignment_heads == heads
