"""Writing segments as plain text or subtitles, one after another."""

import heapq
import html
import math
import re
from collections.abc import Iterable, Iterator

from singe.models.whisper._segments import Segment
from singe.models.whisper._subtitles import Cue, cues

FORMATS = ("txt", "srt", "vtt", "json")

_SHORTEST_CUE = 0.02  # seconds; players reject a cue that ends as it starts
# SRT has no escapes, and players obey HTML's tags and entities and SubStation's codes in it.
_SRT_MARKUP = re.compile(r"[<>{}\\]|&(?=#?\w+;)")
_TO_FULL_WIDTH = ord("\N{FULLWIDTH LESS-THAN SIGN}") - ord("<")


def check_layout(format: str, max_line_width: int | None, max_line_count: int | None) -> None:
    if format not in FORMATS:
        raise ValueError(f"a transcript's format is one of {', '.join(FORMATS)}, not {format!r}")
    for name, limit in (("max_line_width", max_line_width), ("max_line_count", max_line_count)):
        if not (limit is None or (isinstance(limit, int) and limit >= 1)):
            raise ValueError(f"{name} must be a positive whole number or None, not {limit!r}")


def written(
    segments: Iterable[Segment],
    format: str,
    max_line_width: int | None,
    max_line_count: int | None,
    names_channels: bool,
) -> Iterator[str]:
    """The parts of a txt, srt or vtt file, each as soon as its segment has come."""
    named = ((each, f"[{each.channel}] " if names_channels else "") for each in segments)
    if format == "txt":
        yield from (f"{label}{' '.join(each.text.split())}\n" for each, label in named)
        return
    if format == "vtt":
        yield "WEBVTT\n\n"
    found = _cues_in_order(named, max_line_width or math.inf, max_line_count or math.inf)
    for number, (start, end, lines) in enumerate(found, start=1):
        text, times = "\n".join(lines), (start, end)
        if format == "srt":
            yield f"{number}\n{_span(times, ',')}\n{_inert(text)}\n\n"
        else:
            yield f"{_span(times, '.')}\n{html.escape(text, quote=False)}\n\n"


def _cues_in_order(
    named: Iterable[tuple[Segment, str]], width: float, count: float
) -> Iterator[Cue]:
    """Where channels talk at once, a cue waits until no other channel's can start before it."""
    waiting: list[Cue] = []
    ends: dict[str, float] = {}  # of each channel's last cue, if it was too short and was drawn out
    for segment, label in named:
        for cue in cues(segment, width, count, label):
            start = max(cue.start, ends.pop(label, 0))
            if cue.end < start + _SHORTEST_CUE:
                ends[label] = start + _SHORTEST_CUE
            heapq.heappush(waiting, Cue(start, ends.get(label, cue.end), cue.lines))
        while waiting and (not label or waiting[0].start <= segment.start):
            yield heapq.heappop(waiting)
    yield from sorted(waiting)


def _inert(text: str) -> str:
    """With full-width signs, which read the same, for those that SRT could take as markup."""
    return _SRT_MARKUP.sub(lambda sign: chr(ord(sign[0]) + _TO_FULL_WIDTH), text)


def _span(times: tuple[float, float], decimal_mark: str) -> str:
    return " --> ".join(_clock(time, decimal_mark) for time in times)


def _clock(time: float, decimal_mark: str) -> str:
    seconds, milliseconds = divmod(round(time * 1000), 1000)
    minutes, seconds = divmod(seconds, 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}{decimal_mark}{milliseconds:03}"
