"""Whisper's time to transcribe a clip on the CPU, beside eager PyTorch.

    python benchmarks/transcription.py AUDIO [--model NAME_OR_FOLDER] [--runs N] [--threads N]

Both sides go from the same samples to English text, in float32: log-mel features, the encoder, and
greedy decoding without timestamps. The peer is transformers' Whisper. They take turns in one
process, so that a machine's drift hits both. Exits with 1 if their texts differ.
"""

import argparse
import statistics
import sys
import time
from collections.abc import Callable

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

import singe
from singe.data.audio import N_SAMPLES, SAMPLE_RATE, load_audio
from singe.models import Whisper

Transcribe = Callable[[np.ndarray], str]

WARM_UP_RUNS = 2


def with_singe(name: str) -> Transcribe:
    whisper = Whisper.from_pretrained(name, dtype=singe.float32)
    options = {"temperature": 0, "without_timestamps": True}  # one attempt, as the peer makes
    return lambda samples: whisper.transcribe(samples, "en", progress=False, **options).text


def with_pytorch(name: str) -> Transcribe:
    processor = WhisperProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name, dtype=torch.float32)
    is_multilingual = model.generation_config.is_multilingual
    options = {"language": "en", "task": "transcribe"} if is_multilingual else {}

    @torch.inference_mode()
    def transcribe(samples: np.ndarray) -> str:
        mel = processor(samples, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        tokens = model.generate(mel, do_sample=False, num_beams=1, **options)
        return processor.decode(tokens[0], skip_special_tokens=True).strip()

    return transcribe


def main() -> int:
    parser = argparse.ArgumentParser(description="Whisper on the CPU, beside eager PyTorch.")
    parser.add_argument("audio", help="English speech of at most 30 seconds")
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_FOLDER")
    parser.add_argument("--runs", type=int, default=9, help="timed runs of each side")
    parser.add_argument("--threads", type=int, default=singe.get_num_threads())
    args = parser.parse_args()

    samples = np.asarray(load_audio(args.audio))
    if len(samples) > N_SAMPLES:
        parser.error("the audio is over 30 seconds, of which the peer would hear only the start")
    if args.runs < 1:
        parser.error("--runs must be 1 or more")
    singe.set_num_threads(args.threads)
    torch.set_num_threads(args.threads)
    sides = {"singe": with_singe(args.model), "PyTorch": with_pytorch(args.model)}

    texts = set()
    seconds: dict[str, list[float]] = {name: [] for name in sides}
    for run in range(WARM_UP_RUNS + args.runs):
        for name, transcribe in sides.items():
            start = time.perf_counter()
            texts.add(transcribe(samples))
            if run >= WARM_UP_RUNS:
                seconds[name].append(time.perf_counter() - start)

    print(
        f"{len(samples) / SAMPLE_RATE:.1f} s of audio, threads: {args.threads}, runs: {args.runs}"
    )
    medians = {name: statistics.median(times) for name, times in seconds.items()}
    for name, times in seconds.items():
        print(f"{name:8} median {medians[name]:.3f} s, from {min(times):.3f} to {max(times):.3f}")
    print(f"singe takes {medians['singe'] / medians['PyTorch']:.2f} times PyTorch's time")
    print("the texts agree:" if len(texts) == 1 else "the texts DIFFER:", *sorted(texts), sep="\n")
    return 0 if len(texts) == 1 else 1


if __name__ == "__main__":
    sys.exit(main())
