"""Finding the files that were joined into one, where FFmpeg would stop at the first's end."""

import io
import itertools
import re
from collections.abc import Iterator
from typing import IO

# How a file starts, in Ogg, FLAC and WAV.
_STARTS = [
    re.compile(rb"OggS\x00\x02\x00{8}"),
    re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"),
    re.compile(rb"RIFF(?P<size>....)WAVE", re.DOTALL),
]
_LONGEST_START = 14
_SHORTEST_PART = 200  # bytes. The streams of one Ogg file have their first pages closer together.
_CHUNK = 1 << 20


def joined_parts(file: IO[bytes]) -> Iterator[IO[bytes]]:
    """Each of the files in `file`, which as a rule is just itself."""
    if not (hasattr(file, "seekable") and file.seekable()):
        yield file
        return
    origin = file.tell()
    starts = list(_starts(file))
    cuts = [now for before, now in itertools.pairwise(starts) if now - before >= _SHORTEST_PART]
    file.seek(origin)
    if not cuts:
        yield file
        return
    for start, end in itertools.pairwise([0, *cuts]):
        yield io.BytesIO(file.read(end - start))
    yield io.BytesIO(file.read())


def _starts(file: IO[bytes]) -> Iterator[int]:
    """Where the file's first bytes recur, other than within the size that a WAV states."""
    data, offset, end = file.read(_LONGEST_START), 0, 0
    pattern = next((each for each in _STARTS if each.match(data)), None)
    while pattern and (chunk := file.read(_CHUNK)):
        overlap = data[-_LONGEST_START:]
        data, offset = overlap + chunk, offset + len(data) - len(overlap)
        for found in pattern.finditer(data):
            if (start := offset + found.start()) >= end:
                end = start + 1 + int.from_bytes(found.groupdict().get("size", b""), "little")
                yield start
