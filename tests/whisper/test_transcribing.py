import itertools
import sys
import tracemalloc
import types

import numpy as np
import pytest

import singe
from singe.models.whisper import Transcript
from support.whisper import babble, script, small_whisper, write_tokenizer


def at(seconds):
    return 50364 + round(seconds * 50)


def spans(transcript):
    return [(segment.start, segment.end, segment.text) for segment in transcript.segments]


def test_windows_resume_after_the_last_whole_segment(model, device):
    script(model.to(device), [at(0), 300, at(12), at(13), 301, at(25), at(26), 302])
    transcript = model.transcribe(babble(60))
    assert spans(transcript) == [
        (0, 12, " w300"),
        (13, 25, " w301"),
        (25, 37, " w300"),
        (38, 50, " w301"),
        (50, 60, " w300"),  # cut to the audio's end, past which nothing counts
    ]
    assert (transcript.text, transcript.language) == ("w300 w301 w300 w301 w300", "de")


def hiss(seconds):
    return np.random.default_rng(0).normal(0, 1e-3, round(seconds * 16_000))


def test_sound_after_an_early_stop_is_heard_again(model):
    script(model, [at(0), 300, at(3)])
    assert spans(model.transcribe(babble(6))) == [(0, 3, " w300"), (3, 6, " w300")]


@pytest.mark.parametrize("rest", [babble(0.4), np.concatenate([hiss(2), babble(0.3), hiss(2)])])
def test_a_scrap_of_sound_after_the_last_words_is_not(model, rest):
    script(model, [at(0), 300, at(3)])
    assert spans(model.transcribe(np.concatenate([babble(3), rest]))) == [(0, 3, " w300")]


def test_implausible_text_for_what_was_passed_over_once_is_dropped(model):
    script(model, [at(0), 300, at(3)])
    transcript = model.transcribe(babble(6), temperature=0, compression_ratio_threshold=0)
    assert spans(transcript) == [(0, 3, " w300")]


@pytest.mark.parametrize("is_speech", [True, False])
def test_speech_between_two_segments_is_heard_again_and_a_pause_is_not(model, is_speech):
    script(model, [at(0), 300, at(3), at(6), 301, at(9)])
    samples = np.concatenate([babble(3), (babble if is_speech else hiss)(3), babble(3)])
    rest = [(3, 6, " w300"), (6, 9, " w300")] if is_speech else [(6, 9, " w301")]
    assert spans(model.transcribe(samples)) == [(0, 3, " w300"), *rest]


def test_a_segment_with_too_few_words_is_heard_in_two_parts(model):
    samples = np.concatenate([babble(3), hiss(1), babble(3)])
    with script(model, [at(0), 300, at(7)]):
        (start, cut, _), (resumed, end, _) = spans(model.transcribe(samples))
    assert (start, end) == (0, 7) and 3 < cut == resumed < 4
    script(model, [at(0), *range(10_000, 10_012), at(7)])
    (whole,) = model.transcribe(samples, compression_ratio_threshold=None).segments
    assert (whole.start, whole.end) == (0, 7)


def test_without_timestamps_a_window_is_a_segment(model):
    script(model, [300, 301])
    transcript = model.transcribe(singe.tensor(babble(31)), without_timestamps=True)
    assert spans(transcript) == [(0, 30, " w300 w301"), (30, 31, " w300 w301")]


@pytest.mark.parametrize("keep", [True, False])
def test_each_window_is_prompted_with_the_text_before_it(model, keep):
    words = [at(0), 300, at(30)]
    prompts = []
    model.decoder.register_forward_pre_hook(
        lambda module, args: prompts.extend(args[0].tolist() if args[0].shape[1] > 1 else [])
    )
    script(model, words)
    options = {"task": "translate", "initial_prompt": "Hi", "condition_on_previous_text": keep}
    model.transcribe(babble(35), "fr", **options)
    tokenizer = model.tokenizer
    task = list(tokenizer.start("fr", "translate"))
    first = [tokenizer.sot_prev, *tokenizer.encode(" Hi")]
    expected = [first + task, first + words + task if keep else task]
    assert [prompt[: prompt.index(tokenizer.eot)] for prompt in prompts] == expected


def test_a_batch_gives_what_each_recording_gives_alone(model, device):
    model.to(device)
    recordings = [babble(40), np.zeros(100), babble(3, seed=1), babble(35, seed=2)]
    options = {"temperature": 0, "logprob_threshold": None}
    alone = [model.transcribe(each, **options) for each in recordings]
    together = model.transcribe(recordings, batch_size=2, **options)
    assert [*map(spans, together)] == [*map(spans, alone)]
    assert [each.language for each in together] == [each.language for each in alone]
    times = [time for start, end, _ in spans(alone[0]) for time in (start, end)]
    assert len(times) > 2
    assert all(0 <= first <= second <= 40 for first, second in itertools.pairwise(times))


def test_fallback_stops_at_the_first_plausible_text(model):
    script(model, [at(0), *range(1000, 1008), at(2)])

    def temperature(**thresholds):
        found = model.transcribe(babble(2), temperature=(0, 0.3, 0.7), **thresholds)
        return found.segments[0].temperature

    assert temperature() == 0
    assert temperature(compression_ratio_threshold=1) == 0.7
    assert temperature(logprob_threshold=1, beam_size=2, best_of=2) == 0.7


def test_a_window_is_dropped_when_no_speech_is_expected_and_the_text_is_unsure(model):
    script(model, [at(0), 300, at(2)], no_speech=True)
    assert model.transcribe(babble(2), "en").text == "w300"
    assert model.transcribe(babble(2), "en", logprob_threshold=1).text == ""


@pytest.mark.parametrize(
    "samples", [np.zeros(0), np.zeros(70 * 16_000), np.full(16_000, 0.1), hiss(40)]
)
def test_silence_gives_empty_text(model, samples):
    script(model, [at(0), 300, at(2)])
    assert model.transcribe(samples) == Transcript("", None, [])


def test_faint_sound_after_silence_is_heard_at_its_time(model):
    script(model, [at(0), 300, at(2)])
    samples = np.concatenate([np.zeros(47 * 16_000), babble(2) / 500])
    assert spans(model.transcribe(samples)) == [(47, 49, " w300")]


def test_memory_does_not_grow_with_the_recording(model):
    script(model, [at(0), 300, at(30)])

    def peak(samples):
        tracemalloc.start()
        model.transcribe(samples, "en", condition_on_previous_text=False)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    _, short, long = (peak(babble(seconds)) for seconds in (30, 60, 180))
    assert long < short + 1e6  # the samples alone are 8 MB more


def test_an_english_only_model(tmp_path):
    model = small_whisper(write_tokenizer(tmp_path / "english.json", 50256), n_vocab=51864)
    assert model.transcribe(babble(1), temperature=0).language == "en"
    with pytest.raises(ValueError, match="only transcribes English"):
        model.transcribe(np.zeros(0), task="translate")


def test_the_bar_counts_seconds_of_audio(model, capsys):
    model.transcribe(np.zeros(16_000 * 75))
    assert capsys.readouterr() == ("", "")
    model.transcribe(np.zeros(16_000 * 75), progress=True)
    assert "75/75 s of audio" in capsys.readouterr().err


def test_in_a_notebook_the_bar_is_not_marked_as_an_error(model, capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    model.transcribe(np.zeros(16_000 * 75))
    output, errors = capsys.readouterr()
    assert "75/75 s of audio" in output and not errors
    assert max(map(len, output.split("\r"))) < 80


@pytest.mark.parametrize(
    ("samples", "options", "message"),
    [
        (np.zeros((100, 100)), {}, r"\(channels, time\)"),
        (np.zeros((2, 100)), {"channels": 2}, "no channel 2: the audio has 2"),
        (np.zeros(1), {"channels": "left"}, "'mix', 'split' or a number"),
        (np.zeros(1), {"vad_threshold": 1}, "between 0 and 1"),
        (np.zeros(1), {"hotwords": "long " * 9}, "hotwords take 46 tokens, and 12 fit"),
        (np.zeros(1), {"hotwords": [7]}, "a list of texts"),
        (np.zeros(100, np.int16), {}, "divide 16-bit samples"),
        (np.array([0, np.nan]), {}, "NaN or infinite"),
        (np.zeros(1), {"language": "klingon"}, "no language 'klingon'.* af, am, "),
        (np.zeros(1), {"temperature": 0, "best_of": 2}, "best_of needs a temperature"),
        (np.zeros(1), {"temperature": ()}, "at least one"),
        (np.zeros(1), {"batch_size": 0}, "batch_size must be"),
        (np.zeros(1), {"prompt": "Hi"}, "pass initial_prompt"),
        (np.zeros(1), {"beams": 5}, "no option 'beams'.* they are batch_size, beam_size"),
    ],
)
def test_bad_input(model, samples, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        model.transcribe(samples, **options)


def test_hotwords_lead_every_prompt_and_outlast_the_text_before(model):
    prompts = []
    model.decoder.register_forward_pre_hook(
        lambda module, args: prompts.extend(args[0].tolist() if args[0].shape[1] > 1 else [])
    )
    script(model, [at(0), *range(300, 310), at(30)])
    model.transcribe(babble(35), "en", hotwords=["Al", " Bo "], temperature=0)
    tokenizer = model.tokenizer
    hot = [tokenizer.sot_prev, *tokenizer.encode(" Al, Bo.")]
    assert [prompt[: prompt.index(tokenizer.sot)] for prompt in prompts] == [
        hot,
        [*hot, 307, 308, 309, at(30)],
    ]
