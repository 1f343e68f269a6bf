"""What `singe transcribe` reads: files, the recordings in folders, and standard input."""

from __future__ import annotations

import contextlib
import itertools
import os
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    import numpy as np

STANDARD_INPUT = Path("-")

_SUFFIXES = {
    ".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".asf", ".au", ".avi", ".caf",
    ".dts", ".eac3", ".flac", ".flv", ".gsm", ".m2ts", ".m4a", ".m4b", ".m4v", ".mka", ".mkv",
    ".mov", ".mp2", ".mp3", ".mp4", ".mpeg", ".mpg", ".mpga", ".mts", ".oga", ".ogg", ".ogv",
    ".opus", ".sph", ".spx", ".ts", ".w64", ".wav", ".wave", ".weba", ".webm", ".wma", ".wmv",
}  # fmt: skip


class Input(NamedTuple):
    """A recording, and the name of its transcripts within the output folder, without a suffix."""

    path: Path
    name: Path


def find_inputs(paths: list[Path], need_names: bool) -> tuple[list[Input], list[Exception]]:
    """The recordings, each once, and what went wrong with folders."""
    found: dict[str, Input] = {}
    problems: list[Exception] = []
    for path in paths:
        if path == STANDARD_INPUT:
            inputs = [Input(path, Path("stdin"))]
        elif not path.is_dir():
            inputs = [Input(path, Path(path.stem))]
        elif not (inputs := _in_folder(path, problems)):
            problems.append(ValueError(f"{path} has no audio or video files, such as .wav or .mp4"))
        for each in inputs:
            found.setdefault(os.path.abspath(each.path), each)
    names = Counter(str(each.name).casefold() for each in found.values())
    for name, count in names.items():
        if need_names and count > 1:
            raise ValueError(
                f"{count} files are named {name} and would share one output; rename them"
            )
    return list(found.values()), problems


def _in_folder(folder: Path, problems: list[Exception]) -> list[Input]:
    """At any depth, but for hidden ones. Those that differ only in their suffix keep it."""
    files = []
    for parent, folders, names in os.walk(folder, onerror=problems.append):
        folders[:] = [name for name in folders if not name.startswith(".")]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        files += [path for path in paths if path.suffix.lower() in _SUFFIXES]
    stems = Counter(str(file.with_suffix("")).casefold() for file in files)

    def name(file: Path) -> Path:
        stem = file.with_suffix("")
        return (stem if stems[str(stem).casefold()] == 1 else file).relative_to(folder)

    return [Input(file, name(file)) for file in sorted(files)]


@contextlib.contextmanager
def opened(path: Path, channels: str | int, raw_rate: int | None) -> Iterator[Any]:
    """The audio for `Whisper.stream`: a file's samples, or live audio."""
    if path != STANDARD_INPUT:
        yield _samples(path, path, channels)
    elif sys.stdin.isatty():
        raise ValueError("standard input is a terminal; pipe audio in, as from arecord or ffmpeg")
    elif sys.stdin.buffer.seekable() and not raw_rate:
        yield _samples(sys.stdin.buffer, "standard input", channels)
    else:
        with _live(raw_rate) as listener:
            yield listener


def _samples(file: Path | IO[bytes], name: object, channels: str | int) -> np.ndarray:
    from singe.data.audio import load_audio

    samples = load_audio(file, mono=channels == "mix")
    if isinstance(channels, int) and channels >= len(samples):
        raise ValueError(f"{name} has no channel {channels}: it has {len(samples)}, from 0")
    return samples


@contextlib.contextmanager
def _live(raw_rate: int | None) -> Iterator[Any]:
    """Ctrl-C is how live audio ends. So the first one lets what was heard be finished."""
    from singe.data.audio import stream_audio
    from singe.models.whisper._listening import Listener

    # Unbuffered, a read gives what has come, and holds no lock that Python needs in order to exit.
    blocks = stream_audio(getattr(sys.stdin.buffer, "raw", sys.stdin.buffer), raw_rate=raw_rate)
    try:
        first = list(itertools.islice(blocks, 1))
    except ValueError as error:
        raise ValueError(f"{error}; for samples with no header, pass --raw RATE") from None
    listener, usual = Listener(itertools.chain(first, blocks)), signal.getsignal(signal.SIGINT)

    def finish(*_: object) -> None:
        signal.signal(signal.SIGINT, usual)
        listener.close()

    signal.signal(signal.SIGINT, finish)
    try:
        yield listener
    finally:
        was_interrupted = signal.signal(signal.SIGINT, usual) is not finish
    if was_interrupted:
        raise KeyboardInterrupt
