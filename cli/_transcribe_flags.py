"""The flags of `singe transcribe`, and the options of `Whisper.stream` that they stand for."""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

from singe.cli._output import add_overwrite

_FORMATS = ("txt", "srt", "vtt", "json")
_SWITCH = argparse.BooleanOptionalAction


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="a file, a folder, or - for standard input",
    )
    parser.add_argument(
        "--raw", type=_count, metavar="RATE", help="standard input is bare 16-bit mono at this rate"
    )
    _add_model(parser.add_argument_group("the model").add_argument)
    _add_output(parser.add_argument_group("output").add_argument)
    add_overwrite(parser)
    # These have no defaults here: those that are given are passed on under their own names.
    for title, add_group in (("what to hear", _add_hearing), ("decoding", _add_decoding)):
        add_group(parser.add_argument_group(title, argument_default=argparse.SUPPRESS).add_argument)


def _add_model(add: Callable[..., object]) -> None:
    add(
        "--model",
        default="openai/whisper-base",
        metavar="NAME_OR_PATH",
        help="a Hub name, a size such as small.en, a folder or a file (default: %(default)s)",
    )
    add("--revision", help="the model's branch, tag or commit on the Hub (default: main)")
    add("--tokenizer", metavar="PATH", help="a tokenizer.json, to use a .pt with no network")
    add("--device", default="auto", help="cpu, cuda or cuda:N (default: a GPU if there is one)")
    add("--quantize", choices=["int8"], help="use integers: less memory, and faster on a CPU")


def _add_output(add: Callable[..., object]) -> None:
    add(
        "--format",
        action="extend",
        type=_formats,
        help="txt, srt, vtt or json; several with commas, or all (default: txt)",
    )
    add("--output-dir", type=Path, metavar="DIR", help="write DIR/NAME.FORMAT for each file")
    add("--word-timestamps", action=_SWITCH, help="time each word (default: for srt and vtt)")
    limit = {"type": _or_none(_count), "metavar": "N"}
    add(
        "--max-line-width",
        default=42,
        help="characters in a subtitle's line, or none (default: 42)",
        **limit,
    )
    add("--max-line-count", default=2, help="lines in a subtitle, or none (default: 2)", **limit)


def _add_hearing(add: Callable[..., object]) -> None:
    add(
        "--language",
        default=None,
        help="a code or an English name (default: the model's own, or detected)",
    )
    add("--task", choices=["transcribe", "translate"], help="translate writes English")
    add(
        "--channels",
        default="mix",
        type=lambda text: int(text) if text.isdecimal() else text,
        help="mix, split, or the number of one, from 0 (default: mix)",
    )
    add(
        "--hotwords",
        action="append",
        metavar="WORDS",
        help="names and terms to expect throughout, with commas",
    )
    add(
        "--prompt",
        "--initial-prompt",
        dest="initial_prompt",
        metavar="TEXT",
        help="suggests spellings and style",
    )
    add("--vad", action=_SWITCH, help="detect voices, and hear only those (default: yes)")
    add(
        "--vad-model",
        dest="vad",
        type=Path,
        metavar="PATH",
        help="the detector's weights, for no network",
    )
    add("--vad-threshold", type=float, metavar="P", help="lower finds more speech (default: 0.5)")
    add(
        "--condition-on-previous-text",
        action=_SWITCH,
        help="show each window the text before it, which is slower (default: only with --no-vad)",
    )


def _add_decoding(add: Callable[..., object]) -> None:
    count, number = {"type": int, "metavar": "N"}, {"type": _or_none(float), "metavar": "X"}
    add("--batch-size", help="windows at a time (default: 8, and up to 64 on a GPU)", **count)
    add("--beam-size", help="search with N beams (default: greedy)", **count)
    add("--patience", help="search until X times as many texts as beams have ended", **number)
    add("--length-penalty", help="the exponent by which texts are ranked for length", **number)
    add(
        "--temperature",
        type=_list_of(float),
        metavar="T,...",
        help="to try in turn (default: 0,0.2,...,1)",
    )
    add("--best-of", help="texts to sample above temperature 0 (default: 1)", **count)
    add("--compression-ratio-threshold", help="above it a text is a loop (default: 2.4)", **number)
    add("--logprob-threshold", help="below it a text is unlikely (default: -1)", **number)
    add(
        "--no-speech-threshold",
        help="above it an unlikely text is dropped (default: 0.6)",
        **number,
    )
    add("--without-timestamps", action="store_true", help="one segment for each window")
    add(
        "--max-initial-timestamp",
        help="the latest that a window's text may start (default: 1)",
        **number,
    )
    add("--sample-len", help="the most tokens in a window (default: 224)", **count)
    add(
        "--suppress-tokens",
        type=_list_of(int),
        metavar="ID,...",
        help="never to write (default: -1, for non-speech)",
    )
    add("--suppress-blank", action=_SWITCH, help="forbid an empty text (default: yes)")


def chosen_formats(args: argparse.Namespace) -> list[str]:
    formats = list(dict.fromkeys(args.format or ["txt"]))
    if len(formats) > 1 and not args.output_dir:
        raise ValueError("several formats need a file each; add --output-dir")
    return formats


def transcribe_options(args: argparse.Namespace) -> dict[str, Any]:
    from singe.models.whisper._options import TranscribeKeywords

    options = {k: v for k, v in vars(args).items() if k in TranscribeKeywords.__optional_keys__}
    if args.word_timestamps is None:  # subtitles are cut at words
        options["word_timestamps"] = not {"srt", "vtt"}.isdisjoint(chosen_formats(args))
    return options


def _formats(text: str) -> list[str]:
    names = (
        list(_FORMATS) if text.lower() == "all" else [x.strip() for x in text.lower().split(",")]
    )
    if unknown := [name for name in names if name not in _FORMATS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(_FORMATS)} or all")
    return names


def _count(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise argparse.ArgumentTypeError(f"{text!r} is not a positive whole number")
    return int(text)


def _or_none(kind: Callable[[str], float]) -> Callable[[str], float | None]:
    def number(text: str) -> float | None:
        return None if text.lower() == "none" else kind(text)

    return number


def _list_of(kind: Callable[[str], float]) -> Callable[[str], list[float]]:
    def numbers(text: str) -> list[float]:
        return [kind(each) for each in text.split(",") if each.strip()]

    return numbers
