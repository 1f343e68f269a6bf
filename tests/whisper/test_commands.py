import io
import json
import os
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

import singe
from singe.cli import main
from singe.examples import whisper as example
from singe.models import Whisper
from singe.models.whisper import Segment
from singe.models.whisper._options import TranscribeKeywords
from support.sounds import encoded, write_sound
from support.whisper import babble, hum, script, small_whisper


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


@pytest.fixture
def scripted(model, options, detector_file, monkeypatch):
    """The options, for a model that writes one word in each window."""
    script(model, [50364, 300, 50364 + 150])
    monkeypatch.setattr(Whisper, "from_pretrained", lambda *args, **kwargs: model)
    return [*options, "--vad-model", str(detector_file)]


def files_in(folder):
    return sorted(str(path.relative_to(folder)) for path in Path(folder).rglob("*.*"))


def test_a_folder_in_several_formats(scripted, capsys):
    Path("talks/day.1").mkdir(parents=True)
    for name in ("a.wav", "a.flac", "day.1/b.wav"):
        write_sound(Path("talks", name), [babble(2)], 16_000)
    Path("talks/day.1/b.wav").rename("talks/day.1/b.WAV")
    for name in ("bad.mp3", "notes.txt", "._a.wav"):
        Path("talks", name).write_text("no sound")
    assert main(["transcribe", "talks", "--format", "srt,TXT", "--output-dir=out", *scripted]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert "bad.mp3 is not an audio file" in line
    names = [f"{name}.{x}" for name in ("a.flac", "a.wav", "day.1/b") for x in ("srt", "txt")]
    assert files_in("out") == sorted([*names, "day.1"])
    assert Path("out/day.1/b.txt").read_text() == "w300\n"
    assert main(["transcribe", "out", "talks/a.wav", "--channels=1", *scripted]) == 1
    empty, narrow = capsys.readouterr().err.splitlines()
    assert "out has no audio" in empty and "a.wav has no channel 1" in narrow


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--format=all"], "add --output-dir"),
        (["--channels=left"], "'mix', 'split' or a number"),
        (["--raw=8000"], "give - as the file"),
        (["--batch-size=0"], "must be a positive"),
        (["--output-dir", __file__], "--output-dir takes a folder"),
    ],
)
def test_flags_are_checked_before_any_model_is_loaded(flags, message, capsys):
    assert main(["transcribe", "talk.wav", "--model=none.pt", *flags]) == 1
    assert message in capsys.readouterr().err


def test_an_unknown_flag_lists_one_for_each_option(capsys):
    with pytest.raises(SystemExit):
        main(["transcribe", "talk.wav", "--words"])
    usage = capsys.readouterr().err.replace("--prompt", "--initial-prompt")
    for name in TranscribeKeywords.__optional_keys__ - {"progress"}:
        assert f"[--{name.replace('_', '-')}" in usage


def test_ctrl_c_keeps_what_is_ready(scripted, monkeypatch, capsys):
    def stream(*args, **options):
        yield Segment(0, 1, " So far", [], 0, 0, 0, 0)
        printed.append(capsys.readouterr().out)
        raise KeyboardInterrupt

    monkeypatch.setattr(Whisper, "stream", stream)
    printed, command = [], ["transcribe", "talk.mp3", *scripted]
    assert main(command) == 130 and printed == ["So far\n"]
    assert main([*command, "--format=json"]) == 130
    assert json.loads(capsys.readouterr().out)["text"] == "So far"
    Path("talk.txt").write_text("whole")
    assert [main([*command, "--output-dir=.", "--overwrite"]) for _ in range(2)] == [130, 130]
    kept = [Path(f"talk{part}.txt").read_text() for part in ("", ".partial", ".partial-2")]
    assert kept == ["whole", "So far\n", "So far\n"]


@pytest.mark.parametrize("flags", [[], ["--raw=16000"]])
def test_live_standard_input_is_printed_at_a_pause_and_finished_at_ctrl_c(
    scripted, flags, monkeypatch
):
    samples = np.concatenate([hum(1), babble(2), hum(4), babble(2), hum(0.5)])
    data = encoded("wav", "pcm_s16le", {0: np.concatenate([samples, hum(9)])})
    data = (samples * 2**15).astype("<i2").tobytes() if flags else data[: 2 * len(samples)]
    (source, sink), (printed, output) = os.pipe(), os.pipe()
    lines = []

    def speak_and_listen():
        with open(printed) as file:
            os.write(sink, data)
            lines.append(file.readline())
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
            lines.extend(file)

    (thread := threading.Thread(target=speak_and_listen, daemon=True)).start()
    with open(source) as stdin, open(output, "w") as stdout:
        monkeypatch.setattr(sys, "stdin", stdin)
        monkeypatch.setattr(sys, "stdout", stdout)
        assert main(["transcribe", "-", *flags, *scripted]) == 130
        os.close(sink)
    thread.join()
    assert lines == ["w300\n"] * 2


def test_a_file_on_standard_input(scripted, monkeypatch, capsys):
    data = encoded("flac", "flac", {0: babble(2)})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))
    assert main(["transcribe", "-", *scripted]) == 0
    assert capsys.readouterr().out == "w300\n"
