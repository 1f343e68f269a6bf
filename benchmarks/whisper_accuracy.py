"""Whisper's word error rate on an audiofolder, clip by clip and joined into one recording.

    python benchmarks/whisper_accuracy.py FOLDER [--model NAME_OR_PATH] [--peer HUB_NAME]

FOLDER has English clips and a metadata.csv of `file_name,text`. Case and punctuation don't count.
With --peer, transformers transcribes the clips too. Exits with 1 if singe's rate is over a point
worse than the peer's, or if the joined recording loses a passage or has its times out of order.
"""

import argparse
import csv
import difflib
import itertools
import re
import sys
import time
from pathlib import Path

import numpy as np

import singe
from singe.data.audio import SAMPLE_RATE, load_audio
from singe.models import Whisper
from singe.trainer import Output, WordErrorRate

MOST_POINTS_WORSE = 1
MOST_WORDS_LOST_IN_A_ROW = 5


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


def peer_texts(name: str, clips: list[np.ndarray]) -> list[str]:
    """Greedy decoding, with transformers' defaults."""
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    processor = WhisperProcessor.from_pretrained(name)
    model = WhisperForConditionalGeneration.from_pretrained(name)
    options = {"language": "en"} if model.generation_config.is_multilingual else {}
    texts = []
    for clip in clips:
        mel = processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
        texts += processor.batch_decode(model.generate(mel, **options), skip_special_tokens=True)
    return texts


def main() -> int:
    parser = argparse.ArgumentParser(description="Whisper's word error rate on an audiofolder.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--peer", metavar="HUB_NAME", help="the same model, for transformers")
    parser.add_argument("--skip", nargs="*", default=[], metavar="FILE", help="clips to leave out")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    with open(args.folder / "metadata.csv", encoding="utf-8-sig", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["file_name"] not in args.skip]
    clips = [load_audio(args.folder / row["file_name"]) for row in rows]
    meant = [row["text"] for row in rows]
    whisper = Whisper.from_pretrained(args.model, device=args.device)
    singe.manual_seed(0)

    start = time.perf_counter()
    rate = error_rate([each.text for each in whisper.transcribe(clips)], meant)
    print(f"{len(clips)} clips: {rate:.1f}% word errors, in {time.perf_counter() - start:.0f} s")

    recording, start = np.concatenate(clips), time.perf_counter()
    joined = whisper.transcribe(recording)
    seconds, duration = time.perf_counter() - start, len(recording) / SAMPLE_RATE
    times = [0, *(t for each in joined.segments for t in (each.start, each.end)), duration]
    is_ordered = all(first <= second for first, second in itertools.pairwise(times))
    lost = longest_loss(joined.text, " ".join(meant))
    print(
        f"joined, {duration:.0f} s: {error_rate([joined.text], [' '.join(meant)]):.1f}% word "
        f"errors, in {seconds:.0f} s; at most {lost} words lost in a row; "
        f"times {'in' if is_ordered else 'OUT OF'} order"
    )
    has_passed = is_ordered and lost <= MOST_WORDS_LOST_IN_A_ROW
    if args.peer:
        peer_rate = error_rate(peer_texts(args.peer, clips), meant)
        print(f"transformers, {len(clips)} clips: {peer_rate:.1f}% word errors")
        has_passed &= rate <= peer_rate + MOST_POINTS_WORSE
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
