"""A small Whisper with random weights, and a tokenizer for it, made with no network."""

import dataclasses

import numpy as np
import pytest

import singe
from singe.models.whisper import ModelDimensions, Whisper
from singe.models.whisper._detector import VoiceDetector

DIMS = ModelDimensions(
    n_mels=80, n_audio_ctx=1500, n_audio_state=16, n_audio_head=1, n_audio_layer=1,
    n_vocab=51865, n_text_ctx=32, n_text_state=16, n_text_head=2, n_text_layer=2,
)  # fmt: skip


def write_tokenizer(path, text_tokens=50257):
    """Every byte is a token, in GPT-2's order. Most other tokens read like " w300"."""
    tokenizers = pytest.importorskip("tokenizers")
    pieces = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    merges = [("Ġ", mark) for mark in "-'â"]  # or the bare space would count as non-speech
    pieces += map("".join, merges)
    pieces += [f"Ġw{number}" for number in range(len(pieces), text_tokens)]
    model = tokenizers.models.BPE({piece: number for number, piece in enumerate(pieces)}, merges)
    tokenizer = tokenizers.Tokenizer(model)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(path))
    return path


def small_whisper(tokenizer=None, **sizes):
    """Its weights are large, so that each token depends clearly on the audio and on the text."""
    model = Whisper(dataclasses.replace(DIMS, **sizes), tokenizer)
    random = np.random.default_rng(0)
    model.load_state_dict(
        {
            name: random.normal(name.endswith("ln.weight"), 0.5, tensor.shape).astype(np.float32)
            for name, tensor in model.state_dict().items()
        }
    )
    return model


def script(model, tokens, no_speech=False):
    """Hook the decoder to write `tokens`, all different, and then to end."""
    tokenizer = model.tokenizer
    follows = np.full(tokenizer.n_vocab, tokens[0])
    follows[tokens] = [*tokens[1:], tokenizer.eot]
    follows[tokenizer.sot] = tokenizer.no_speech if no_speech else tokenizer.sot + 3  # German
    follows = singe.tensor(follows)

    def hook(module, args, logits):
        last = args[0][:, :1]  # for a prompt's pass, the start of the transcript
        wanted = follows.to(last.device).index_select(0, last.flatten()).view(-1, 1, 1)
        return logits + 100 * (singe.arange(logits.shape[2], device=logits.device) == wanted)

    return model.decoder.register_forward_hook(hook)


def babble(seconds, seed=0):
    """Noise that swells and fades, at 16 kHz."""
    time = np.arange(int(seconds * 16_000)) / 16_000
    noise = np.random.default_rng(seed).standard_normal(len(time))
    return (0.2 * noise * np.sin((5 + seed) * time)).astype(np.float32)


def hum(seconds):
    """Loud, but no voice to the detector below."""
    return 0.3 * np.sin(np.arange(int(seconds * 16_000)) / 10).astype(np.float32)


def detector_state():
    """Weights for Silero's network by which any high sound, such as babble, is a voice."""
    state = {
        name.replace("lstm.", "lstm_cell.").removesuffix("_l0"): np.zeros(tensor.shape, np.float32)
        for name, tensor in VoiceDetector().state_dict().items()
    }
    waves = np.fft.rfft(np.diag(np.hanning(256))).T
    state["stft_conv.weight"][:, 0] = np.concatenate([waves.real, waves.imag])
    state["conv1.weight"][0, 64:, 1] = 1 / 65
    for number in (2, 3, 4):
        state[f"conv{number}.weight"][0, 0, 1] = 1
    state["lstm_cell.bias_ih"][:] = np.repeat([20, -20, 0, 20], 128)  # it forgets at once
    state["lstm_cell.weight_ih"][256, 0] = 10
    state["final_conv.weight"][0, 0], state["final_conv.bias"][0] = 30, -10
    return state
