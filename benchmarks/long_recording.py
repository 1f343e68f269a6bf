"""Whisper's speed on one long recording, with one beam and with five, and where the time goes.

    python benchmarks/long_recording.py CLIPS [--model NAME_OR_PATH] [--minutes 60] [--device cuda]

CLIPS is a folder of .flac files, or an .npz of float samples at 16 kHz. They are shuffled and
joined with pauses, afresh for each run. The clock covers all of `transcribe` on those samples,
after runs that make the plans. Last, base with random weights writes 100 tokens for one window.
Exits with 1 if a GPU is under 1,500 times real time, or five beams cost over 1.5 times one.
"""

import argparse
import contextlib
import functools
import statistics
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from workloads import whisper_base

import singe
from singe.data.audio import SAMPLE_RATE, load_audio
from singe.models import Whisper
from singe.models.whisper._detector import VoiceDetector
from singe.models.whisper._piece import Piece
from singe.models.whisper._search import Search
from singe.models.whisper._transcription import Transcriber

LEAST_SPEED, MOST_FOR_BEAMS = 1500, 1.5
PHASES = {
    "detector": (VoiceDetector, "chances"),
    "log-mel and encoder": (Transcriber, "_encode"),
    "language": (Transcriber, "_languages"),
    "search": (Search, "run"),
    "segments": (Piece, "take"),
}


def joined(clips: list[np.ndarray], minutes: float, seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    samples, place = np.zeros(round(minutes * 60 * SAMPLE_RATE), np.float32), 0
    while place < len(samples):
        for index in random.permutation(len(clips)):
            room = samples[place : place + len(clips[index])]
            room[:] = clips[index][: len(room)]
            place += len(room) + round(random.uniform(0.1, 0.6) * SAMPLE_RATE)
    return samples


def timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start, result = time.perf_counter(), function()
    if singe.cuda.is_available():
        singe.cuda.synchronize()
    return time.perf_counter() - start, result


@contextlib.contextmanager
def phases() -> Iterator[None]:
    """Prints each phase's time. Waiting for the GPU after each makes the whole a little slower."""
    seconds, searches = Counter[str](), list[str]()

    def clocked(name: str, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(self: Any, *args: Any) -> Any:
            took, result = timed(functools.partial(method, self, *args))
            seconds[name] += took
            if isinstance(self, Search):
                shape = f"{len(self.audio)}x{self.group} at {self.temperature}"
                searches.append(f"{shape}: {self.count.item()} steps, {1000 * took:.0f} ms")
            return result

        return call

    with contextlib.ExitStack() as stack:
        for name, (owner, method) in PHASES.items():
            stack.enter_context(
                mock.patch.object(owner, method, clocked(name, getattr(owner, method)))
            )
        start = time.perf_counter()
        yield
        seconds["the rest"] = time.perf_counter() - start - seconds.total()
    print("  phases:", ", ".join(f"{name} {each:.3f} s" for name, each in seconds.items()))
    print("  searches:", "; ".join(searches))


def recording_seconds(
    whisper: Whisper, clips: list[np.ndarray], args: argparse.Namespace, beams: int | None
) -> float:
    options = {"beam_size": beams, "vad": args.vad_model or True, "progress": False}

    def run(seed: int) -> tuple[float, int]:
        samples = joined(clips, args.minutes, seed)
        seconds, transcript = timed(lambda: whisper.transcribe(samples, **options))
        return seconds, len(transcript.text.split())

    warm_ups = ", ".join(f"{run(seed)[0]:.2f}" for seed in range(args.warm_ups))
    times, words = zip(*(run(args.warm_ups + seed) for seed in range(args.runs)))
    seconds = statistics.median(times)
    print(
        f"beams {beams or 1}: {seconds:.2f} s, {60 * args.minutes / seconds:,.0f} times real time "
        f"({min(times):.2f} to {max(times):.2f} s; warm-ups {warm_ups} s; {words[0]:,} words)"
    )
    samples = joined(clips, args.minutes, args.warm_ups)
    with phases():
        whisper.transcribe(samples, **options)
    return seconds


def window_seconds(whisper: Whisper, beams: int | None) -> float:
    mel = singe.randn(80, 3000, device=whisper.device)
    options = {"sample_len": 100, "suppress_tokens": [whisper.tokenizer.eot], "beam_size": beams}
    run = functools.partial(whisper.decode, mel, language="en", without_timestamps=True, **options)
    return statistics.median([timed(run)[0] for _ in range(40)][15:])  # the first ones plan


def main() -> int:
    parser = argparse.ArgumentParser(description="Whisper's speed on one long recording.")
    parser.add_argument("clips", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--tokenizer", metavar="PATH")
    parser.add_argument("--vad-model", metavar="PATH", help="the voice detector's weights")
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--warm-ups", type=int, default=2)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()
    sys.stdout.reconfigure(line_buffering=True)

    if args.clips.is_dir():
        clips = [load_audio(path) for path in sorted(args.clips.glob("*.flac"))]
    else:
        clips = list(np.load(args.clips).values())
    whisper = Whisper.from_pretrained(args.model, device=args.device, tokenizer=args.tokenizer)
    one, five = (recording_seconds(whisper, clips, args, beams) for beams in (None, 5))
    print(f"five beams take {five / one:.2f} times one")

    base = whisper_base(singe, whisper.device).to(whisper.encoder.positional_embedding.dtype).eval()
    alone, beside = (window_seconds(base, beams) for beams in (None, 5))
    print(f"one window: {1000 * alone:.1f} ms; five beams take {beside / alone:.2f} times that")
    is_fast = 60 * args.minutes / one >= LEAST_SPEED
    is_met = is_fast and max(five / one, beside / alone) <= MOST_FOR_BEAMS
    return 0 if is_met or not whisper.device.is_accelerator else 1


if __name__ == "__main__":
    sys.exit(main())
