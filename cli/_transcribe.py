"""Transcribe speech with Whisper, as text, subtitles or JSON.

It reads wav, flac, mp3, ogg, m4a and videos, of any length: files, whole folders, or live audio on
standard input. Text goes to standard output as it is ready, or with --output-dir to a file for each
format. A file that can't be read or written is reported, and the others are still done. Ctrl-C
keeps what is ready.
"""

from __future__ import annotations

import argparse
import contextlib
import functools
import itertools
import sys
import warnings
from collections.abc import Iterable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import singe
from singe._extras import needs
from singe._text import printable
from singe.cli._output import write_output
from singe.cli._transcribe_flags import add_arguments, chosen_formats, transcribe_options
from singe.cli._transcribe_inputs import STANDARD_INPUT, Input, find_inputs, opened

if TYPE_CHECKING:
    from singe.models.whisper import Segment, Transcript, Whisper

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    from singe.models.whisper._transcribe_options import read_keywords

    # All that can be refused is, before any download.
    formats, options = chosen_formats(args), transcribe_options(args)
    read_keywords(options)
    inputs, problems = find_inputs(args.files, need_names=bool(args.output_dir))
    if args.raw and STANDARD_INPUT not in args.files:
        raise ValueError("--raw describes standard input; give - as the file")
    if not (find_spec("av") and find_spec("tokenizers")):
        raise ImportError(f"this command {needs('whisper')}")
    if args.output_dir:
        if args.output_dir.is_file():
            raise NotADirectoryError(f"{args.output_dir} is a file; --output-dir takes a folder")
        args.output_dir.mkdir(parents=True, exist_ok=True)

    has_titles = len(inputs) > 1 or any(path.is_dir() for path in args.files)
    command = _Command(args, formats, options, has_titles)
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_: _say(message)
        for problem in problems:
            command.report(problem)
        for each in inputs:
            command.transcribe(each)
    return command.status


class _Command:
    def __init__(
        self,
        args: argparse.Namespace,
        formats: list[str],
        options: dict[str, Any],
        has_titles: bool,
    ) -> None:
        self.args, self.formats, self.options, self.has_titles = args, formats, options, has_titles
        self.layout = {"max_line_width": args.max_line_width, "max_line_count": args.max_line_count}
        self.status = 0

    @functools.cached_property  # so that a bad file is reported before any download
    def whisper(self) -> Whisper:
        args = self.args
        options = {"revision": args.revision, "device": args.device, "tokenizer": args.tokenizer}
        model = singe.models.Whisper.from_pretrained(args.model, **options)
        return singe.nn.quantize_module(model, dtype=args.quantize) if args.quantize else model

    def report(self, problem: Exception | str) -> None:
        """Say what went wrong with one file."""
        _say(problem)
        self.status = 1

    def transcribe(self, source: Input) -> None:
        from singe.data._bars import can_show_bars

        args, segments = self.args, list["Segment"]()
        with contextlib.ExitStack() as stack:
            try:
                audio = stack.enter_context(opened(source.path, args.channels, args.raw))
            except (OSError, ValueError) as error:
                return self.report(error)
            whisper = self.whisper
            singe.manual_seed(0)  # a window that has to be sampled comes out the same each time
            is_printing = not args.output_dir and self.formats != ["json"]
            has_bar = can_show_bars() and not (is_printing and sys.stdout.isatty())
            stream = whisper.stream(audio, args.language, progress=has_bar, **self.options)
            try:
                if is_printing:
                    return self._print(source, stream)
                segments.extend(stream)
            except (KeyboardInterrupt, ValueError):  # the second, if a live stream breaks
                if segments:
                    self._finish(source, segments, is_whole=False)
                raise
            self._finish(source, segments, is_whole=True)

    def _print(self, source: Input, segments: Iterable[Segment]) -> None:
        from singe.models.whisper._formats import written

        if self.has_titles:
            _write(printable(f"==> {source.path} <==") + "\n")
        is_split = self.args.channels == "split"
        for part in written(segments, self.formats[0], names_channels=is_split, **self.layout):
            _write(part)

    def _finish(self, source: Input, segments: list[Segment], is_whole: bool) -> None:
        from singe.models.whisper import Transcript

        language = self.args.language or self.whisper.default_language
        code = language and self.whisper.tokenizer.to_language_code(language)
        transcript = Transcript.from_segments(segments, code)
        if not self.args.output_dir:
            return _write(transcript.format("json"))  # a line for each file
        for format in self.formats:
            try:
                print(
                    printable(f"wrote {self._save(transcript, source, format, is_whole)}"),
                    flush=True,
                )
            except BrokenPipeError:
                raise
            except OSError as error:
                self.report(error)

    def _save(self, transcript: Transcript, source: Input, format: str, is_whole: bool) -> Path:
        """A part never replaces a file. Nor is live text dropped for one that is in its way."""
        name = self.args.output_dir / f"{source.name}{'' if is_whole else '.partial'}"
        names = itertools.chain([f"{name}"], (f"{name}-{n}" for n in itertools.count(2)))
        targets: Iterator[Path] = (Path(f"{each}.{format}") for each in names)
        if not is_whole or (source.path == STANDARD_INPUT and not self.args.overwrite):
            targets = (target for target in targets if not target.exists())
        save = functools.partial(transcript.save, format=format, **self.layout)
        write_output(target := next(targets), save, self.args.overwrite)
        return target


def _say(message: object) -> None:
    print(f"singe transcribe: {printable(str(message))}", file=sys.stderr)


def _write(text: str) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())  # UTF-8 in any locale
    sys.stdout.flush()
