"""How near singe's word timestamps are to openai-whisper's, on the same weights and clips.

    python benchmarks/whisper_words.py FOLDER [--model NAME_OR_PATH]

FOLDER is as for whisper_accuracy.py. Each side transcribes each clip greedily, in float32 on the
CPU, with the same alignment heads, and the words that both wrote are compared. Exits with 1 if
fewer than nine in ten end within 0.1 s of each other.
"""

import argparse
import difflib
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
import whisper as openai_whisper
from whisper_accuracy import plain, read_clips

from singe.models import Whisper
from singe.models.whisper import Word

NEAR = 0.1 + 1e-6  # seconds


def openai_model(whisper: Whisper) -> Any:
    with tempfile.TemporaryDirectory() as folder:
        whisper.save(path := f"{folder}/model.pt")
        model = openai_whisper.load_model(path, "cpu")
    if whisper.alignment_heads:
        mask = torch.zeros(whisper.dims.n_text_layer, whisper.dims.n_text_head, dtype=torch.bool)
        mask[tuple(zip(*whisper.alignment_heads))] = True
        model.alignment_heads = mask.to_sparse()
    return model


def matched(ours: list[Word], theirs: list[Word]) -> list[tuple[Word, Word]]:
    texts = ([plain(word.word).strip() for word in words] for words in (ours, theirs))
    blocks = difflib.SequenceMatcher(None, *texts, autojunk=False).get_matching_blocks()
    return [(ours[a + n], theirs[b + n]) for a, b, size in blocks for n in range(size)]


def main() -> int:
    parser = argparse.ArgumentParser(description="Word timestamps beside openai-whisper's.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    args = parser.parse_args()

    clips = [samples for samples, _ in read_clips(args.folder)]
    whisper = Whisper.from_pretrained(args.model)
    peer, options = openai_model(whisper), {"word_timestamps": True, "temperature": 0.0}
    theirs = []
    for clip in clips:
        segments = peer.transcribe(clip, language="en", fp16=False, **options)["segments"]
        theirs.append([Word(**word) for segment in segments for word in segment["words"]])

    has_passed = True
    for vad in (True, False):
        transcripts = whisper.transcribe(clips, "en", vad=vad, **options)
        ours = [[word for each in one.segments for word in each.words] for one in transcripts]
        pairs = [pair for both in zip(ours, theirs) for pair in matched(*both)]
        starts, ends, chances = np.abs(
            [(a.start - b.start, a.end - b.end, a.probability - b.probability) for a, b in pairs]
        ).T
        print(
            f"vad={vad}: of {len(pairs)} words, {np.mean(ends <= NEAR):.1%} end and "
            f"{np.mean(starts <= NEAR):.1%} start within 0.1 s; "
            f"probabilities differ by {np.median(chances):.4f} at the median"
        )
        has_passed &= bool(np.mean(ends <= NEAR) >= 0.9)
    return 0 if has_passed else 1


if __name__ == "__main__":
    sys.exit(main())
