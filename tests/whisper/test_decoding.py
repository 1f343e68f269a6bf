"""The cached, batched decoder against plain Python on the whole text so far."""

import copy
import gc
import weakref

import numpy as np
import pytest
import scipy.special

import singe
from singe import nn
from singe.models.whisper._search import Search
from support.oracle import normal
from support.whisper import script, small_whisper

STEPS = 12


@pytest.fixture
def mel():
    return singe.tensor(normal(2, 80, 40))


@pytest.fixture
def model(tokenizer_file):
    return small_whisper(tokenizer_file, n_audio_ctx=20)


def vary(model):
    """Random weights seldom end a text or a segment. Make that likely after some tokens."""
    eot, zero = model.tokenizer.eot, model.tokenizer.timestamp_begin

    def hook(module, args, logits):
        last = args[0][:, -logits.shape[1] :, None]
        ids = singe.arange(logits.shape[2], device=logits.device)
        toward_time = singe.where(last % 3 != 1, 3, -2) - (ids - zero) / 50
        return logits + (ids == eot) * (last % 8) * 0.8 + (ids >= zero) * toward_time

    model.decoder.register_forward_hook(hook)


def next_logprobs(model, mel, start, text, timestamps):
    tokenizer, zero = model.tokenizer, model.tokenizer.timestamp_begin
    with singe.no_grad():
        logits = model(mel[None], singe.tensor([[*start, *text]]))[0, -1].numpy().astype(float)
    logits[[*tokenizer.non_speech_tokens, *range(tokenizer.sot, zero)]] = -np.inf
    times = [token for token in text if token >= zero]
    if not text:
        logits[[*tokenizer.encode(" "), tokenizer.eot]] = -np.inf
    if not timestamps:
        logits[zero:] = -np.inf
    elif not text:
        logits[:zero] = logits[zero + 51 :] = -np.inf
    elif text[-1] < zero:  # inside a segment, which must end after it began
        logits[zero : times[-1] + 1] = -np.inf
    elif len(times) % 2:  # a segment has begun
        logits[zero:] = -np.inf
    else:
        logits[: tokenizer.eot] = logits[zero : times[-1]] = -np.inf
    if scipy.special.logsumexp(logits[zero:]) > logits[:zero].max():
        logits[:zero] = -np.inf
    return scipy.special.log_softmax(logits)


def plain_greedy(model, mel, start, timestamps=True):
    text, total = [], 0
    for _ in range(STEPS):
        logprobs = next_logprobs(model, mel, start, text, timestamps)
        total += logprobs.max()
        if logprobs.argmax() == model.tokenizer.eot:
            break
        text.append(logprobs.argmax())
    return text, total


def plain_beams(model, mel, start, size, wanted, penalty):
    beams, ended = [([], 0)], []
    for _ in range(STEPS):
        candidates = []
        for text, total in beams:
            logprobs = next_logprobs(model, mel, start, text, timestamps=True)
            best = np.argpartition(-logprobs, size + 1)[: size + 1]
            candidates += [([*text, token], total + logprobs[token]) for token in best]
        beams = []
        for text, total in sorted(candidates, key=lambda candidate: -candidate[1]):
            if len(beams) < size and text[-1] == model.tokenizer.eot:
                ended.append((text[:-1], total))
            elif len(beams) < size:
                beams.append((text, total))
        if len(ended) >= wanted:
            ended, beams = ended[:wanted], []
            break
    return max(ended + beams, key=lambda found: found[1] / penalty(len(found[0])))


def assert_same(results, expected, tolerance=1e-4):
    assert [result.tokens for result in results] == [text for text, _ in expected]
    means = [total / (len(text) + 1) for text, total in expected]
    assert [result.avg_logprob for result in results] == pytest.approx(means, abs=tolerance)


@pytest.mark.parametrize("timestamps", [True, False])
def test_greedy(model, mel, device, timestamps):
    vary(model)
    tokenizer = model.tokenizer
    start = [
        tokenizer.sot_prev,
        *tokenizer.encode(" Hi"),
        *tokenizer.start("fr", timestamps=timestamps),
    ]
    expected = [plain_greedy(model, clip, start, timestamps) for clip in mel]
    results = model.to(device).decode(
        mel, language="French", prompt="Hi", sample_len=STEPS, without_timestamps=not timestamps
    )
    assert_same(results, expected)


def test_the_chance_of_no_speech_is_read_after_the_start_token(model, mel, device):
    tokenizer = model.tokenizer
    logits = model(mel, singe.tensor([[tokenizer.sot_prev, 300, 301, tokenizer.sot]] * 2))
    expected = logits[:, -1].softmax(1)[:, tokenizer.no_speech].tolist()
    results = model.to(device).decode(mel, prompt=[300, 301], sample_len=1, beam_size=2)
    assert [result.no_speech_prob for result in results] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "wanted", "penalty"),
    [
        ({}, 3, lambda length: length),
        ({"patience": 2, "length_penalty": 0.6}, 6, lambda length: ((5 + length) / 6) ** 0.6),
    ],
)
def test_beam_search(model, mel, device, options, wanted, penalty):
    vary(model)
    start = model.tokenizer.sot_sequence
    expected = [plain_beams(model, clip, start, 3, wanted, penalty) for clip in mel]
    model.to(device)
    assert_same(
        model.decode(mel, language="en", sample_len=STEPS, beam_size=3, **options), expected
    )


def test_sampling_follows_the_tempered_distribution_and_the_seed(model, mel, device):
    chances = np.full(model.dims.n_vocab, -np.inf, np.float32)
    chances[[300, 301]] = np.log([2 / 3, 1 / 3])
    model.decoder.register_forward_hook(lambda module, args, logits: logits * 0 + chances)
    model.to(device)

    def draw(mel=mel, **options):
        options |= {"language": "en", "without_timestamps": True, "sample_len": 25}
        return [result.tokens for result in model.decode(mel, temperature=0.5, **options)]

    draws = [draw() for _ in range(3)]
    assert np.mean(np.equal(draws, 300)) == pytest.approx(0.8, abs=0.08)
    assert len({tuple(text) for pair in draws for text in pair}) == 6
    singe.manual_seed(0)
    candidates = draw(mel[[0, 0, 0]])
    singe.manual_seed(0)
    assert draw(mel[:1], best_of=3) == [max(candidates, key=lambda text: text.count(300))]


def test_half_precision_agrees_with_the_cpu(model, mel, device):
    tokens = singe.tensor([[*model.tokenizer.sot_sequence, 400, 500]] * 2)
    expected = model(mel, tokens).numpy()
    model.to(device, singe.float16)
    logits = model(mel.to(device), tokens.to(device))
    assert logits.dtype == singe.float32
    np.testing.assert_allclose(logits.numpy(), expected, atol=0.2)
    words = [model.tokenizer.timestamp_begin, 400, 500, model.tokenizer.timestamp_begin + 9]
    script(model, words)
    assert [result.tokens for result in model.decode(mel)] == [words, words]


def test_replaced_submodules_take_part_in_eval_mode(model, mel):
    options = {"language": "en", "sample_len": STEPS}
    before = model.decode(mel, **options)
    block = model.decoder.blocks[0]
    block.cross_attn.value = nn.Sequential(nn.Linear(16, 16), nn.Dropout(0.9))
    block.attn.key = nn.Sequential(block.attn.key, nn.ReLU())
    model.encoder.ln_post = nn.Identity()
    model.train().encoder.eval()
    after = model.decode(mel, **options)
    assert (model.decoder.training, model.encoder.training) == (True, False)
    assert after != before
    model.eval()
    assert_same(after, [plain_greedy(model, clip, model.tokenizer.sot_sequence) for clip in mel])


def test_the_audio_is_projected_once_and_steps_share_one_plan(model, mel, monkeypatch, capsys):
    calls = []
    for name in ("key", "query"):
        layer = getattr(model.decoder.blocks[0].cross_attn, name)
        layer.register_forward_hook(lambda *_, name=name: calls.append(name))
    options = {"language": "en", "suppress_tokens": [model.tokenizer.eot]}
    model.decode(mel, sample_len=3, **options)
    assert (calls.count("key"), calls.count("query")) == (1, 4)
    model.decode(mel, sample_len=3, **options)
    monkeypatch.setenv("SINGE_DEBUG", "1")
    assert len(model.decode(mel, sample_len=20, **options)[0].tokens) == 20
    assert "new plan" not in capsys.readouterr().err
    model.decode(mel, sample_len=2, best_of=7, temperature=1, **options)
    assert "new plan" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{}, {"beam_size": 2}, {"temperature": 0.5}])
def test_a_search_is_recorded_once_and_follows_its_model(model, mel, monkeypatch, options):
    def decoded(model, **changes):
        singe.manual_seed(0)
        return model.decode(mel, language="en", sample_len=STEPS, **options | changes)

    def change_a_weight():
        block.mlp[0].weight.data.mul_(-3)

    def replace_a_weight():
        block.attn.out.weight = nn.Parameter(block.attn.out.weight * 5)

    def change_a_number():
        block.mlp_ln.eps = 10.0

    def repeat_a_layer():
        block.mlp.append(block.mlp[1])

    steps, step, block = [], Search.step, model.decoder.blocks[0]
    monkeypatch.setattr(Search, "step", lambda self: steps.append(None) or step(self))
    last = decoded(model)
    for change in (change_a_weight, replace_a_weight, repeat_a_layer, change_a_number):
        change()
        steps.clear()
        before, last = last, decoded(model)
        assert len(steps) == (change is not change_a_weight)
        assert before != last == decoded(copy.deepcopy(model))
    if "temperature" in options:
        hotter = decoded(model, temperature=9.0)
        assert last != hotter == decoded(copy.deepcopy(model), temperature=9.0)


def test_a_model_that_its_own_hook_holds_is_still_freed(tokenizer_file, mel):
    model = small_whisper(tokenizer_file, n_audio_ctx=20)
    model.decoder.register_forward_hook(lambda *_, owner=model: None)
    model.decode(mel, language="en", sample_len=STEPS)
    reference = weakref.ref(model)
    del model
    gc.collect()
    assert reference() is None


def test_language_detection(model, mel):
    tokenizer = model.tokenizer
    logits = model(mel, singe.tensor([[tokenizer.sot]] * 2)).numpy()
    expected = scipy.special.softmax(logits[:, 0, list(tokenizer.all_language_tokens)], axis=1)
    tokens, chances = model.detect_language(mel)
    np.testing.assert_allclose([list(each.values()) for each in chances], expected, atol=1e-5)
    assert tokens.tolist() == (tokenizer.sot + 1 + expected.argmax(1)).tolist()
    assert model.decode(mel[1], sample_len=1).language == max(chances[1], key=chances[1].get)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"task": "summarize"}, "task must be"),
        ({"beam_size": 0}, "beam_size must be a positive"),
        ({"beam_size": 2, "temperature": 1}, "use best_of"),
        ({"best_of": 2}, "use beam_size"),
        ({"patience": 2}, "needs a beam_size"),
        ({"temperature": -1}, "0 or more"),
        ({"sample_len": 30}, "at most 29"),
        ({"suppress_tokens": [60_000]}, "from 0 to 51864"),
    ],
)
def test_bad_options(model, mel, options, message):
    with pytest.raises(ValueError, match=message):
        model.decode(mel, language="en", **options)


def test_bad_features(model, mel):
    with pytest.raises(ValueError, match=r"takes \(batch, 80, 40\), not \(2, 80, 30\)"):
        model.decode(mel[..., :30])
    for beams in (None, 3):
        with pytest.raises(ValueError, match="not finite"):
            model.decode(mel * np.nan, language="en", beam_size=beams, sample_len=STEPS)
