import json
import sys

import numpy as np
import pytest

import singe
from singe.cli import main
from singe.examples import whisper as example
from support.sounds import write_sound
from support.whisper import babble, small_whisper


@pytest.fixture
def model(tokenizer_file):
    return small_whisper(tokenizer_file, n_text_ctx=8)


@pytest.fixture
def options(model, tokenizer_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("small.pt")
    write_sound(tmp_path / "talk.mp3", [babble(6), babble(6, seed=1)], 48_000)
    write_sound(tmp_path / "quiet.wav", np.zeros((1, 8000)), 8000)
    (tmp_path / "page.wav").write_text("<html>Not found</html>")
    return ["--model", "small.pt", "--tokenizer", str(tokenizer_file), "--device", "cpu"]


def test_the_command_and_the_example_print_the_transcript(model, options, capsys):
    singe.manual_seed(0)
    expected = model.transcribe("talk.mp3", word_timestamps=True).format("srt")
    assert " --> " in expected
    assert main(["transcribe", "talk.mp3", "--format", "srt", *options]) == 0
    assert capsys.readouterr() == (expected, "")
    example.main(["talk.mp3", "--format", "srt", *options])
    assert capsys.readouterr().out.startswith("1\n00:00:0")


def test_a_file_that_is_not_audio_is_one_line_and_the_rest_are_done(options, tmp_path, capsys):
    files = ["page.wav", "quiet.wav", "--format", "json"]
    assert main(["transcribe", *files, "--output-dir", "out", *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("singe transcribe: page.wav is not an audio file")
    saved = json.loads((tmp_path / "out" / "quiet.json").read_text())
    assert saved == {"text": "", "language": None, "segments": []}
    with pytest.raises(SystemExit, match=r"page\.wav is not an audio file"):
        example.main(["page.wav", *options])


def test_an_edited_transcript_is_replaced_only_when_told(options, tmp_path, capsys):
    command = ["transcribe", "talk.mp3", "quiet.wav", "--output-dir", ".", *options]
    (edited := tmp_path / "talk.txt").write_text("edited")
    assert main(command) == 1
    assert "talk.txt exists and differs" in capsys.readouterr().err
    assert edited.read_text() == "edited" and (tmp_path / "quiet.txt").exists()
    assert main([*command, "--overwrite"]) == 0
    assert edited.read_text() != "edited"
    assert main(command) == 0  # the same text again


def test_outputs_never_overwrite_each_other(capsys, tmp_path):
    assert main(["transcribe", "a/talk.wav", "b/Talk.mp3", "--output-dir", str(tmp_path)]) == 1
    assert "2 files are named talk" in capsys.readouterr().err


@pytest.mark.parametrize("missing", ["av", "tokenizers"])
def test_a_missing_package_is_one_line_with_the_extra_that_brings_all(missing, monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, missing, None)
    assert main(["transcribe", "talk.wav"]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert line.endswith("run `pip install '.[whisper]'`")
