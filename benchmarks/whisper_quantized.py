"""Whisper's size and word error rate on an audiofolder, with float and with quantized weights.

    python benchmarks/whisper_quantized.py FOLDER [--model NAME_OR_PATH] [--dtype int8|int4]

FOLDER has English clips and a metadata.csv of `file_name,text`. Exits with 1 unless the quantized
weights take under 0.3 of their float32 size, and cost at most half a point of word error rate.
"""

import argparse
import sys
from pathlib import Path

from whisper_accuracy import MOST_POINTS_WORSE, error_rate, read_clips

import singe
from singe.models import Whisper

LARGEST_SHARE = 0.3


def main() -> int:
    parser = argparse.ArgumentParser(description="What quantizing costs and saves in Whisper.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--dtype", choices=["int8", "int4"], default="int8")
    parser.add_argument("--block-size", type=int, help="(default: a scale for each channel)")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args()

    clips, meant = map(list, zip(*read_clips(args.folder)))
    whisper = Whisper.from_pretrained(args.model, device=args.device, dtype=singe.float32)

    def measure(name: str) -> tuple[int, float]:
        singe.manual_seed(0)
        size = sum(tensor.nbytes for tensor in whisper.state_dict().values())
        said = [each.text for each in whisper.transcribe(clips)]
        rate = error_rate(said, meant)
        print(f"{name}: {size / 1e6:.1f} MB, {rate:.2f}% word errors in {len(clips)} clips")
        return size, rate

    float_size, float_rate = measure("float32")
    singe.nn.quantize_module(whisper, dtype=args.dtype, block_size=args.block_size)
    size, rate = measure(args.dtype)
    print(f"{size / float_size:.3f} of the size, {rate - float_rate:+.2f} points")
    return 0 if size < LARGEST_SHARE * float_size and rate <= float_rate + MOST_POINTS_WORSE else 1


if __name__ == "__main__":
    sys.exit(main())
