"""A recording's text with its times, and the files that it is saved as."""

import html
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from singe.record._atomic import atomic_write

FORMATS = ("txt", "srt", "vtt", "json")


@dataclass(frozen=True)
class Segment:
    """What was said from `start` to `end`, in seconds. The last four describe its whole window."""

    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float


@dataclass(frozen=True)
class Transcript:
    """A recording's text. `language` is None if none was given and nothing was heard."""

    text: str
    language: str | None
    segments: list[Segment]

    def format(self, format: str = "txt") -> str:
        """The content of a txt file (a segment a line), or of an srt, vtt or json file."""
        lines = [" ".join(segment.text.split()) for segment in self.segments]
        match format:
            case "txt":
                return "".join(f"{line}\n" for line in lines)
            case "srt":  # which has no way to escape the arrow of its time lines
                return "".join(
                    f"{number}\n{_span(segment, ',')}\n{line.replace('-->', '-- >')}\n\n"
                    for number, (segment, line) in enumerate(zip(self.segments, lines), start=1)
                )
            case "vtt":
                return "WEBVTT\n\n" + "".join(
                    f"{_span(segment, '.')}\n{html.escape(line, quote=False)}\n\n"
                    for segment, line in zip(self.segments, lines)
                )
            case "json":
                return json.dumps(asdict(self), ensure_ascii=False) + "\n"
        raise ValueError(f"a transcript's format is one of {', '.join(FORMATS)}, not {format!r}")

    def save(self, path: str | os.PathLike[str], format: str | None = None) -> None:
        """Write UTF-8 atomically, by default in the format that the path's suffix names."""
        content = self.format(format or Path(path).suffix.removeprefix(".").lower())
        with atomic_write(path) as file:
            file.write(content.encode())


def _span(segment: Segment, decimal_mark: str) -> str:
    return " --> ".join(_clock(time, decimal_mark) for time in (segment.start, segment.end))


def _clock(time: float, decimal_mark: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{milliseconds:03}"
