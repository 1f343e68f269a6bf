"""Whisper's time on the CPU beside faster-whisper's, as whole processes, in float32 and in int8.

    python benchmarks/transcription.py FOLDER [--model NAME_OR_FOLDER] [--clips N] [--runs N]

FOLDER has English clips and a metadata.csv of `file_name,text`. The first clips are joined into
one file. A process imports its library, loads the model from a folder, detects the language, and
decodes greedily. faster-whisper runs plainly and with its batched pipeline. The sides take turns,
so that a machine's drift hits all. Exits with 1 if singe misses a goal against the plain one.
"""

import argparse
import csv
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import wave
from pathlib import Path
from typing import NamedTuple

import numpy as np
from whisper_accuracy import error_rate

import singe
from singe.data.audio import SAMPLE_RATE, load_audio
from singe.models._hub import ModelFiles

MOST_TIMES_THE_PEERS = {"float32": 1.0, "int8": 1.25}
PEER = """
import sys
from faster_whisper import BatchedInferencePipeline, WhisperModel

audio, folder, precision, threads, way = sys.argv[1:]
model = WhisperModel(folder, "cpu", compute_type=precision, cpu_threads=int(threads))
if way == "batched":
    model = BatchedInferencePipeline(model)
for segment in model.transcribe(audio, beam_size=1)[0]:
    print(segment.text)
"""


class Run(NamedTuple):
    seconds: float
    cpu_seconds: float
    text: str


def python(arguments: list[object], cache: Path) -> Run:
    """Run a process. It keeps its bytecode, as an installed package does."""
    environment = os.environ | {"SINGE_CACHE": str(cache), "PYTHONDONTWRITEBYTECODE": ""}
    command = [sys.executable, *map(str, arguments)]
    cpu_before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr)
    cpu_seconds = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - cpu_before
    return Run(seconds, cpu_seconds, done.stdout)


def join_clips(folder: Path, count: int, target: Path) -> str:
    """Write them as one wav, and give its words."""
    with open(folder / "metadata.csv", encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))[:count]
    samples = np.concatenate([load_audio(folder / row["file_name"]) for row in rows])
    with wave.open(str(target), "wb") as file:
        file.setparams((1, 2, SAMPLE_RATE, 0, "NONE", ""))
        file.writeframes((samples * 32767).astype("<i2").tobytes())
    print(f"{len(samples) / SAMPLE_RATE:.0f} s of speech, threads: {singe.get_num_threads()}")
    return " ".join(row["text"] for row in rows)


def local_folder(model: str) -> Path:
    files = ModelFiles(model)
    for name in ("config.json", "generation_config.json", "tokenizer.json"):
        files.find(name)
    return files.find("model.safetensors").parent


def compare(sides: dict[str, list[object]], runs: int, cache: Path, words: str) -> float:
    """Print a table, and give singe's time as a multiple of faster-whisper's."""
    first = python(sides["singe"], cache)
    found: dict[str, list[Run]] = {name: [] for name in sides}
    for _ in range(runs):
        for name, arguments in sides.items():
            found[name].append(python(arguments, cache))
    found["singe, with an empty cache"] = [first]
    medians = {name: statistics.median(run.seconds for run in each) for name, each in found.items()}
    for name, each in found.items():
        cpu_seconds = statistics.median(run.cpu_seconds for run in each)
        print(
            f"  {name:28}{medians[name]:6.2f} s, {cpu_seconds:6.2f} s of CPU, "
            f"{error_rate([each[0].text], [words]):4.1f}% word errors, "
            f"{medians[name] / medians['faster-whisper']:.2f} times faster-whisper's time"
        )
    return medians["singe"] / medians["faster-whisper"]


def main() -> int:
    parser = argparse.ArgumentParser(description="Whisper on the CPU, beside faster-whisper.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-base", metavar="NAME_OR_FOLDER")
    parser.add_argument("--converted", type=Path, help="the peer's model (default: convert it now)")
    parser.add_argument("--clips", type=int, default=16)
    parser.add_argument("--runs", type=int, default=2, help="timed runs of each side")
    args = parser.parse_args()
    if min(args.clips, args.runs) < 1:
        parser.error("--clips and --runs must be 1 or more")

    misses = 0
    with tempfile.TemporaryDirectory() as scratch:
        audio, converted = Path(scratch, "joined.wav"), args.converted or Path(scratch, "converted")
        words, model = join_clips(args.folder, args.clips, audio), local_folder(args.model)
        python(["-c", "import faster_whisper"], Path(scratch))
        if not args.converted:
            paths = ["--model", model, "--output_dir", converted, "--copy_files", "tokenizer.json"]
            python(["-m", "ctranslate2.converters.transformers", *paths], Path(scratch))
        for precision, most in MOST_TIMES_THE_PEERS.items():
            print(precision)
            ours = ["-m", "singe.cli", "transcribe", audio, "--model", model, "--device", "cpu"]
            peer = ["-c", PEER, audio, converted, precision, singe.get_num_threads()]
            sides = {
                "singe": ours if precision == "float32" else [*ours, "--quantize", precision],
                "faster-whisper": [*peer, "plain"],
                "faster-whisper, batched": [*peer, "batched"],
            }
            misses += compare(sides, args.runs, Path(scratch, precision), words) > most
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
