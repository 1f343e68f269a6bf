import re
from dataclasses import replace

import datasets
import pytest

from singe import nn
from singe.examples.whisper_finetune import main
from singe.models import Whisper
from support.sounds import write_sound
from support.whisper import DIMS, babble


@pytest.fixture
def options(model, tokenizer_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    model.save("small.pt")
    (tmp_path / "clips").mkdir()
    write_sound(tmp_path / "clips" / "a.wav", [babble(1)], 8000)
    (tmp_path / "clips" / "metadata.csv").write_text("file_name,text\na.wav,HI\n")
    return ["clips", "--model", "small.pt", "--tokenizer", str(tokenizer_file)]


def test_it_learns_a_clip_and_the_export_transcribes_it(options, capsys):
    Whisper(replace(DIMS, n_audio_state=64, n_text_state=64, n_text_layer=1)).save("small.pt")
    main([*options, "--freeze-encoder", "--lr", "0.02", "--epochs", "1", "--batch-size", "1",
          "--split", "+".join(["train"] * 30), "--valid-split", "train"])  # fmt: skip
    last_line = capsys.readouterr().out.splitlines()[-1]
    before, after = map(float, re.findall(r"([\d.]+)%", last_line))
    assert before >= 100
    assert after == 0
    tuned = Whisper.from_pretrained("runs/whisper/tuned")
    (segment,) = tuned.transcribe("clips/a.wav", "en", temperature=0).segments
    assert (segment.start, segment.end, segment.text) == (0, 2, " Hi")


def test_lora_changes_only_the_linear_weights(options, model):
    main([*options, "--lora", "2", "--epochs", "1"])
    tuned = Whisper.from_pretrained("runs/whisper/tuned.pt").state_dict()
    changed = {name for name, old in model.state_dict().items() if (tuned[name] != old).any()}
    linears = [name for name, module in model.named_modules() if isinstance(module, nn.Linear)]
    assert changed == {f"{name}.weight" for name in linears}


def test_a_second_run_keeps_the_first_and_is_the_one_to_resume(options, tmp_path, capsys):
    options = [*options, "--freeze-encoder", "--epochs", "1"]
    main(options)
    files = {path: path.read_bytes() for path in tmp_path.glob("runs/**/*") if path.is_file()}
    for more in (["--lr", "0.01"], ["--lr", "0.01", "--resume"]):
        main([*options, *more])
        assert "Saved runs/whisper/run-2/tuned " in capsys.readouterr().out
    assert files and all(path.read_bytes() == content for path, content in files.items())


def test_a_clip_that_is_too_long_is_refused(options, tmp_path, capsys):
    write_sound(tmp_path / "clips" / "a.wav", [babble(16)], 8000)
    with pytest.raises(SystemExit):
        main(options)
    assert "'Hi' is over 30 s" in capsys.readouterr().err
