"""Transcribe speech with Whisper. `singe transcribe` is this with more options.

    python -m singe.examples.whisper talk.mp3 --model tiny.pt --format srt > talk.srt

The model is OpenAI's PyTorch checkpoint, a folder or a Hub name. PyTorch itself is not needed.
"""

import argparse
import sys

from singe.data.audio import load_audio
from singe.models import Whisper
from singe.record import RecordError


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    parser = argparse.ArgumentParser(description="Transcribe speech with Whisper.")
    parser.add_argument("files", nargs="+", metavar="FILE", help="wav, flac, mp3, ogg or m4a")
    parser.add_argument("--model", default="openai/whisper-tiny", metavar="NAME_OR_PATH")
    parser.add_argument("--tokenizer", metavar="PATH", help="for a .pt (default: from the Hub)")
    parser.add_argument("--format", choices=["txt", "srt", "vtt", "json"], default="txt")
    parser.add_argument("--language", help="default: the model's own, or detected")
    parser.add_argument("--device", default="auto")
    args = parser.parse_args(arguments)

    try:
        recordings = [load_audio(file) for file in args.files]
        whisper = Whisper.from_pretrained(args.model, device=args.device, tokenizer=args.tokenizer)
        transcripts = whisper.transcribe(recordings, args.language)  # decoded side by side
    except (OSError, ValueError, ImportError, RecordError) as error:
        sys.exit(f"error: {error}")
    for transcript in transcripts:
        print(transcript.format(args.format), end="")


if __name__ == "__main__":
    main()
