"""Whisper's word error rate on an audiofolder, beside faster-whisper's.

    python benchmarks/whisper_accuracy.py FOLDER [--model NAME_OR_PATH] [--peer CT2_FOLDER]

FOLDER has English clips and a metadata.csv of `file_name,text`. They are transcribed clip by clip,
joined, and joined with music and noise between in several orders. Case and punctuation don't count.
The peer is the same model from `ct2-transformers-converter`, with as many beams, with and without
its own voice detection. Exits with 1 if singe makes more errors than the better of those two, if
int8 adds over half a point, or if its times are out of order.
"""

import argparse
import csv
import difflib
import functools
import itertools
import re
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
from scipy.signal import lfilter

import singe
from singe.data.audio import SAMPLE_RATE, load_audio
from singe.models import Whisper
from singe.trainer import Output, WordErrorRate

Spoken = tuple[np.ndarray, str]  # samples, and what is said in them

MOST_POINTS_WORSE = 0.5  # that quantizing may cost


def plain(text: str) -> str:
    return re.sub(r"[^\w']+", " ", text.lower())


def error_rate(said: list[str], meant: list[str]) -> float:
    metric = WordErrorRate(normalize=plain)
    metric.update(Output(singe.zeros(()), said, meant))
    return 100 * metric.compute()


def longest_loss(said: str, meant: str) -> int:
    """The most words that one stretch of the transcript falls short of the reference by."""
    matcher = difflib.SequenceMatcher(None, plain(meant).split(), plain(said).split(), False)
    return max((a2 - a1) - (b2 - b1) for _, a1, a2, b1, b2 in matcher.get_opcodes())


def read_clips(folder: Path) -> list[Spoken]:
    with open(folder / "metadata.csv", encoding="utf-8-sig", newline="") as file:
        return [
            (load_audio(folder / row["file_name"]), row["text"]) for row in csv.DictReader(file)
        ]


def music(seconds: float, random: np.random.Generator) -> np.ndarray:
    """Three-note chords that fade, over a beat."""
    time = np.arange(round(0.4 * SAMPLE_RATE)) / SAMPLE_RATE
    roots = 196 * 2 ** (random.integers(12, size=round(seconds / 0.4)) / 12)
    pitches = roots[:, None, None] * np.array([1, 1.26, 1.5, 2, 4])[:, None]
    chords = np.sin(2 * np.pi * pitches * time).sum(1) * np.exp(-5 * time)
    return (0.04 * chords + 0.06 * random.normal(size=chords.shape) * np.exp(-50 * time)).ravel()


def noise(seconds: float, random: np.random.Generator, level: float = 0.03) -> np.ndarray:
    rumble = lfilter([1], [1, -0.9], random.normal(size=round(seconds * SAMPLE_RATE)))
    return level * rumble / rumble.std()


def joined(clips: list[Spoken]) -> Spoken:
    samples, texts = zip(*clips)
    return np.concatenate(samples, dtype=np.float32), " ".join(texts)


def with_interludes(clips: list[Spoken], seed: int) -> Spoken:
    """Shuffled. Every fifth clip follows 5 to 25 s of music or noise; the others, a pause."""
    random, parts = np.random.default_rng(seed), []
    for place, index in enumerate(random.permutation(len(clips))):
        if place % 5:
            between = noise(random.uniform(0.3, 1.5), random, level=0.001)
        else:
            between = (noise if place % 10 else music)(random.uniform(5, 25), random)
        parts += [(between, ""), clips[index]]
    return joined(parts)


def with_singe(whisper: Whisper, beams: int, recordings: list[np.ndarray]) -> list[str]:
    singe.manual_seed(0)
    transcripts = whisper.transcribe(recordings, beam_size=beams if beams > 1 else None)
    for samples, transcript in zip(recordings, transcripts):
        times = [time for each in transcript.segments for time in (each.start, each.end)]
        times = [0, *times, round(len(samples) / SAMPLE_RATE, 3)]
        if any(first > second for first, second in itertools.pairwise(times)):
            sys.exit("singe's times are out of order")
    return [transcript.text for transcript in transcripts]


def peers(folder: str, beams: int) -> dict[str, Callable[[list[np.ndarray]], list[str]]]:
    import ctranslate2
    from faster_whisper import WhisperModel

    model = WhisperModel(folder, "cpu", compute_type="float32", cpu_threads=singe.get_num_threads())

    def texts(recordings: list[np.ndarray], vad: bool) -> list[str]:
        ctranslate2.set_random_seed(0)
        found = (model.transcribe(each, beam_size=beams, vad_filter=vad)[0] for each in recordings)
        return ["".join(segment.text for segment in segments) for segments in found]

    return {
        "faster-whisper": functools.partial(texts, vad=False),
        "with its detector": functools.partial(texts, vad=True),
    }


def main() -> int:
    parser = argparse.ArgumentParser(description="Whisper's word error rate on an audiofolder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--peer", metavar="CT2_FOLDER", help="the same model, for faster-whisper")
    parser.add_argument("--beams", type=int, default=1)
    parser.add_argument("--orders", type=int, default=12, help="of the recording with interludes")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    clips = read_clips(args.folder)
    trials = {
        "clip by clip": clips,
        "joined": [joined(clips)],
        "with music and noise": [with_interludes(clips, seed) for seed in range(args.orders)],
    }
    whisper, int8 = (Whisper.from_pretrained(args.model, device=args.device) for _ in range(2))
    models = {"singe": whisper, "singe in int8": singe.nn.quantize_module(int8)}
    sides = {name: functools.partial(with_singe, each, args.beams) for name, each in models.items()}
    sides |= peers(args.peer, args.beams) if args.peer else {}
    has_passed = True
    for trial, spoken in trials.items():
        recordings, meant = map(list, zip(*spoken))
        rates = {}
        for side, transcribe in sides.items():
            said = transcribe(recordings)
            rates[side], lost = error_rate(said, meant), max(map(longest_loss, said, meant))
            print(
                f"{trial}, {side}: {rates[side]:.2f}% word errors, {lost} lost in a row", flush=True
            )
        has_passed &= rates.pop("singe in int8") <= rates["singe"] + MOST_POINTS_WORSE
        has_passed &= rates["singe"] == min(rates.values())
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
