"""How often Whisper loses one of two speakers in a short recording.

    python benchmarks/whisper_speakers.py FOLDER [--model NAME_OR_PATH] [--pairs N] [--seed N]

FOLDER is as for whisper_accuracy.py, and a clip's name starts with its speaker and a dash. Each
recording is two speakers' clips, half a second apart, in one window. A speaker counts as lost if
joining the clips costs over half of the words that were right in that clip alone.
"""

import argparse
import csv
import difflib
import itertools
from pathlib import Path

import numpy as np
from whisper_accuracy import error_rate, plain

import singe
from singe.data.audio import N_SAMPLES, SAMPLE_RATE, load_audio
from singe.models import Whisper

PAUSE = np.zeros(SAMPLE_RATE // 2, np.float32)


def words_right(said: str, meant: str) -> int:
    matcher = difflib.SequenceMatcher(None, plain(meant).split(), plain(said).split(), False)
    return sum(block.size for block in matcher.get_matching_blocks())


def main() -> None:
    parser = argparse.ArgumentParser(description="How often Whisper loses one of two speakers.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--pairs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    with open(args.folder / "metadata.csv", encoding="utf-8-sig", newline="") as file:
        meant = {row["file_name"]: row["text"] for row in csv.DictReader(file)}
    clips = {name: load_audio(args.folder / name) for name in meant}
    possible = [
        (first, second)
        for first, second in itertools.permutations(clips, 2)
        if first.partition("-")[0] != second.partition("-")[0]
        and len(clips[first]) + len(PAUSE) + len(clips[second]) <= N_SAMPLES
    ]
    pairs = np.random.default_rng(args.seed).permutation(possible)[: args.pairs].tolist()
    whisper = Whisper.from_pretrained(args.model, device=args.device)
    singe.manual_seed(0)

    alone = dict(zip(clips, whisper.transcribe([*clips.values()])))
    recordings = [np.concatenate([clips[first], PAUSE, clips[second]]) for first, second in pairs]
    said = [each.text for each in whisper.transcribe(recordings)]
    for turn, speaker in enumerate(["first", "second"]):
        lost = sum(
            2 * words_right(text, meant[name]) < words_right(alone[name].text, meant[name])
            for text, name in zip(said, (pair[turn] for pair in pairs))
        )
        print(f"the {speaker} speaker is lost in {lost} of {len(pairs)} recordings")
    rate = error_rate(said, [f"{meant[first]} {meant[second]}" for first, second in pairs])
    print(f"{rate:.1f}% word errors")


if __name__ == "__main__":
    main()
