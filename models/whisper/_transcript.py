"""A recording's text with its times, and the files that it is saved as."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from singe.models.whisper._formats import check_layout, written
from singe.models.whisper._segments import Segment
from singe.models.whisper._subtitles import LINE_COUNT, LINE_WIDTH
from singe.record._atomic import atomic_write


@dataclass(frozen=True)
class Transcript:
    """A recording's text. `language` is None if none was given and nothing was heard."""

    text: str
    language: str | None
    segments: list[Segment]

    @classmethod
    def from_segments(cls, segments: Iterable[Segment], language: str | None = None) -> Self:
        """Of segments such as `Whisper.stream` gives. `language` counts if they have none."""
        segments = list(segments)
        text = "".join(segment.text for segment in segments).strip()
        return cls(text, next((x.language for x in segments if x.language), language), segments)

    def format(
        self,
        format: str = "txt",
        *,
        max_line_width: int | None = LINE_WIDTH,
        max_line_count: int | None = LINE_COUNT,
    ) -> str:
        """The content of a txt file (a segment a line), or of an srt, vtt or json file.

        If the segments are of several channels, each line or cue starts with its own: "[0]".

        Args:
            max_line_width: The most characters in a line of subtitles, or None for any number.
            max_line_count: The most lines in a cue. With None, each segment is one cue.
        """
        check_layout(format, max_line_width, max_line_count)
        if format == "json":
            return json.dumps(asdict(self), ensure_ascii=False) + "\n"
        is_split = len({segment.channel for segment in self.segments}) > 1
        return "".join(written(self.segments, format, max_line_width, max_line_count, is_split))

    def save(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        max_line_width: int | None = LINE_WIDTH,
        max_line_count: int | None = LINE_COUNT,
    ) -> None:
        """Write UTF-8 atomically, by default in the format that the path's suffix names.

        The limits are as for `format`.
        """
        format = format or Path(path).suffix.removeprefix(".").lower()
        content = self.format(format, max_line_width=max_line_width, max_line_count=max_line_count)
        with atomic_write(path) as file:
            file.write(content.encode())
