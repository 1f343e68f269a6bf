"""Word timestamps: the alignment against plain NumPy, and the grouping of tokens into words."""

import itertools

import numpy as np
import pytest
import scipy.ndimage
import scipy.special
import scipy.stats

import singe
from singe.models import Whisper
from singe.models.whisper import _words
from singe.models.whisper._alignment import align, cheapest_path
from support.oracle import normal
from support.whisper import babble, script, small_whisper


def plain_path(costs):
    best = {(-1, -1): (0, [])}
    for row, column in np.ndindex(costs.shape):
        ways = [(row - 1, column - 1), (row - 1, column), (row, column - 1)]
        total, entries = min(best[way] for way in ways if way in best)
        best[row, column] = total + costs[row, column], [*entries, column][: row + 1]
    return best[row, column][1]


@pytest.mark.parametrize("shape", [(1, 5), (5, 1), (4, 30), (12, 7), (9, 9)])
def test_the_cheapest_path(shape):
    for costs in np.random.default_rng(0).normal(size=(20, *shape)):
        assert cheapest_path(costs).tolist() == plain_path(costs)


@pytest.mark.parametrize("heads", [None, [[0, 1], [1, 0]]])
def test_tokens_follow_the_alignment_heads(tokenizer_file, heads, device):
    model = small_whisper(tokenizer_file, n_audio_ctx=60)
    model.alignment_heads, tokenizer, seen = heads, model.tokenizer, []
    start, text, frames = tokenizer.start(timestamps=False), [300, 7000, 301, 44, 302], 45
    audio = singe.tensor(normal(1, 60, 16)) / 4
    layers = [(block.cross_attn.query, block.cross_attn.key) for block in model.decoder.blocks]
    hooks = [
        layer.register_forward_hook(lambda module, args, x: seen.append(x[0].numpy().astype(float)))
        for layer in itertools.chain(*layers)
    ]
    with singe.no_grad():
        logits = model.logits(singe.tensor([[*start, *text, tokenizer.eot]]), audio)[0].numpy()
        for hook in hooks:
            hook.remove()
        times, chances = align(model.to(device), audio.to(device), start, text, frames)

    filtered = []
    for layer, head in heads or [(1, 0), (1, 1)]:
        query, key = (x[:, 8 * head :][:, :8] for x in seen[2 * layer :][:2])
        weights = scipy.special.softmax(query @ key[:frames].T / 8**0.5, axis=1)
        filtered += [
            scipy.ndimage.median_filter(scipy.stats.zscore(weights), (1, 7), mode="mirror")
        ]
    expected = plain_path(-np.mean(filtered, axis=0)[len(start) - 1 : -1])
    assert len(set(expected)) > 2 and times == pytest.approx(0.02 * np.array(expected))
    softmax = scipy.special.softmax(logits[len(start) - 1 :, : tokenizer.eot], axis=1)
    np.testing.assert_allclose(chances, softmax[range(5), text], rtol=1e-3)


@pytest.mark.parametrize(
    "words",
    [
        [" Don't", " say", ' "well-known",', " Grüße!"],
        [" ¿Qué", " tal?", " - Bien."],
        ["你", "好\N{FULLWIDTH COMMA}", "「世", "界」。", "OK"],
        [" 안녕", " 😀"],
    ],
)
def test_words_are_whole_and_keep_their_punctuation(model, words):
    tokens = model.tokenizer.encode("".join(words))  # most are single bytes
    found = _words._words(_words._parts(model.tokenizer, tokens, 0))
    assert ["".join(part.text for part in word) for word in found] == words


def test_words_make_up_their_segments_in_order(model):
    zero = model.tokenizer.timestamp_begin
    script(model, [zero, 300, 301, 13, zero + 500, zero + 501, 302, zero + 1000])
    segments = model.transcribe(babble(40), word_timestamps=True, temperature=0).segments
    words = [word for segment in segments for word in segment.words]
    assert [word.word for word in words] == [" w300", " w301.", " w302"] * 2
    times = [time for word in words for time in (word.start, word.end)]
    assert times == sorted(times) and times[5] <= 20 <= times[6] and times[-1] <= 40
    assert all((s.start, s.end) == (s.words[0].start, s.words[-1].end) for s in segments)
    assert all(0 <= word.probability <= 1 for word in words)


def test_the_heads_are_saved_with_the_model(model, tmp_path):
    model.alignment_heads = [[1, 0]]
    for name in ("heads.pt", "heads.safetensors"):
        model.save(tmp_path / name)
        assert Whisper.from_pretrained(tmp_path / name).alignment_heads == [[1, 0]]
