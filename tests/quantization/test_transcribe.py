import singe
from singe import nn
from singe.cli import main
from singe.models import Whisper
from support.sounds import write_sound
from support.whisper import babble, small_whisper, write_tokenizer


def test_the_command_transcribes_with_int8_weights(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model = small_whisper(write_tokenizer(tmp_path / "tokenizer.json"), n_text_ctx=8)
    model.save("small.pt")
    write_sound(tmp_path / "talk.wav", [babble(1)], 16_000)
    stream, used = Whisper.stream, []

    def greedily(self, *args, **options):
        used.append(self)
        return stream(self, *args, temperature=0, **options)

    monkeypatch.setattr(Whisper, "stream", greedily)
    options = ["--model", "small.pt", "--tokenizer", "tokenizer.json", "--device", "cpu"]
    assert main(["transcribe", "talk.wav", "--quantize", "int8", "--no-vad", *options]) == 0
    assert used[0].decoder.token_embedding.weight_quantized.values.dtype == singe.int8
    expected = nn.quantize_module(model).transcribe("talk.wav", temperature=0, vad=False)
    assert expected.text.strip()
    assert capsys.readouterr().out == expected.format("txt")
