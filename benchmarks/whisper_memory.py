"""The memory that `transcribe` takes beyond the samples, for one hour and for ten.

    python benchmarks/whisper_memory.py FOLDER [--model NAME_OR_PATH] [--every SECONDS]

FOLDER is as for whisper_accuracy.py. A recording has one of its clips every so many seconds, in
faint noise. Each length gets a new process, whose peak is read. Exits with 1 if ten hours take a
tenth more than one.
"""

import argparse
import itertools
import multiprocessing
import resource
import sys
from pathlib import Path

import numpy as np
from whisper_accuracy import noise, read_clips

from singe.data.audio import SAMPLE_RATE
from singe.models import Whisper


def peak_megabytes(args: argparse.Namespace, hours: int) -> float:
    samples = np.empty((hours * 3600 // args.every, args.every * SAMPLE_RATE), np.float32)
    samples[:] = noise(args.every, np.random.default_rng(0), level=0.001)
    for row, (clip, _) in zip(samples, itertools.cycle(read_clips(args.folder))):
        row[: len(clip)] += clip[: len(row)]
    transcript = Whisper.from_pretrained(args.model).transcribe(samples.ravel())
    peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss  # Linux counts in KiB
    beyond = (peak - samples.nbytes) / 1e6
    print(f"{hours} h, {len(transcript.segments)} segments: {beyond:.0f} MB beyond the samples")
    return beyond


def main() -> int:
    parser = argparse.ArgumentParser(description="Whisper's memory for one hour and for ten.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--every", type=int, default=15, metavar="SECONDS")
    args = parser.parse_args()

    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        one, ten = (pool.apply(peak_megabytes, (args, hours)) for hours in (1, 10))
    return 0 if ten <= 1.1 * one else 1


if __name__ == "__main__":
    sys.exit(main())
