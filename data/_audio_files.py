"""Decoding and resampling audio, through PyAV. As in a player, damage is passed over."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from singe._extras import needs
from singe.data._audio_channels import mixed
from singe.data._audio_clock import Clock, with_gaps
from singe.data._audio_parts import joined_parts
from singe.data._checks import whole_number

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream, Packet
    from av.container import InputContainer

MAX_HOURS = 48
MAX_SILENT_HOURS = 4  # in all of a file's gaps, which take no room in the file
MAX_CHANNELS = 64
MIN_RATE, MAX_RATE = 1_000, 4_000_000  # of a file that is resampled

_HOUR = 3600
_READ_ATTEMPTS = 100  # in a row, after which the rest of a file counts as lost
# These hold no timestamps. FFmpeg counts some up, which go wrong where the rate changes.
_UNTIMED_FORMATS = {"aac", "ac3", "dts", "eac3", "loas", "mp3", "wav"}


def decode_audio(
    file: str | os.PathLike[str] | IO[bytes], rate: int | None
) -> tuple[np.ndarray, int]:
    """A file's sound as one float32 channel, and its rate: `rate`, or else the file's own."""
    if rate is not None:
        rate = whole_number("the sampling rate", rate, 1)
        if rate > MAX_RATE:
            raise ValueError(f"the sampling rate can be at most {MAX_RATE:,} Hz, not {rate:,}")
    if isinstance(file, str | os.PathLike):
        with open(file, "rb") as opened:  # FFmpeg would take some names for URLs
            return decode_audio(opened, rate)
    try:
        import av
    except ImportError:
        raise ImportError(f"reading audio {needs('audio')}") from None

    name = getattr(file, "name", "the data")
    try:
        return _Decoder(name, rate).read(file)
    except (av.FFmpegError, OSError) as error:
        raise ValueError(f"{name} is not an audio file, or is damaged: {error.strerror}") from error


class _Decoder:
    """The reading of one file."""

    def __init__(self, name: str, rate: int | None) -> None:
        self.name, self.rate = name, rate
        self.blocks: list[np.ndarray] = []
        self.gaps: list[tuple[float, float]] = []
        self.earlier_seconds = 0.0  # of sound, in the parts that have been read
        self.damage: Exception | None = None

    def read(self, file: IO[bytes]) -> tuple[np.ndarray, int]:
        import av

        options = {"protocol_whitelist": "none"}  # or a playlist could open files or addresses
        # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told not to.
        is_strict = int(av.__version__.partition(".")[0]) < 19
        lenient: dict[str, Any] = {"metadata_errors": "ignore"} if is_strict else {}
        for part in joined_parts(file):
            try:
                container = av.open(part, "r", options=options, **lenient)
            except av.FFmpegError as error:
                self.damage = error
                continue
            with container:
                self._add(container)
        if self.damage and not self.blocks:
            raise self.damage
        assert self.rate  # since a part was read
        if (hours := sum(seconds for _, seconds in self.gaps) / _HOUR) > MAX_SILENT_HOURS:
            raise ValueError(
                f"{self.name} has {hours:,.1f} hours of gaps between its timestamps, and the limit "
                f"is {MAX_SILENT_HOURS}; if they are wrong, convert it to wav or flac"
            )
        samples, self.blocks = np.concatenate([np.zeros(0, np.float32), *self.blocks]), []
        return with_gaps(samples, self.gaps, self.rate), self.rate

    def _add(self, container: InputContainer) -> None:
        """Decode the track that a player would choose: the default one, or else the first."""
        import av

        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            raise ValueError(f"{self.name} holds no audio that FFmpeg can decode")
        stream = max(streams, key=lambda each: av.stream.Disposition.default in each.disposition)
        clock = Clock()
        # A resampler takes one kind of frame, and a stream can change its kind.
        for (rate, *_), run in itertools.groupby(self._frames(container, stream, clock), _kind):
            self.rate = self.rate or rate
            blocks = mixed(map(_finite, self._resampled(run, self.rate)), self.rate)
            self.blocks += blocks if stream.codec_context.codec.lossless else map(_clipped, blocks)
        if not (
            self.blocks or stream.codec_context.sample_rate
        ):  # the name alone can make FFmpeg expect a stream
            raise ValueError(f"{self.name} holds no audio")
        self.rate = self.rate or stream.codec_context.sample_rate

        # A broadcast's clock may be set anew at any point.
        may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        gaps = clock.gaps(longest=_HOUR if may_jump else math.inf)
        self.gaps += [(self.earlier_seconds + start, seconds) for start, seconds in gaps]
        self.earlier_seconds += clock.seconds

    def _resampled(self, frames: Iterator[AudioFrame], rate: int) -> Iterator[np.ndarray]:
        """Frames of one kind, as pieces of (samples, channels)."""
        import av

        first = next(frames)
        if first.layout.nb_channels > MAX_CHANNELS:
            raise ValueError(
                f"{self.name} has {first.layout.nb_channels} channels, and the limit is "
                f"{MAX_CHANNELS}; save those that you need as a file of their own"
            )
        if first.rate != rate and not MIN_RATE <= first.rate <= MAX_RATE:
            raise ValueError(
                f"{self.name} has a sample rate of {first.rate:,} Hz, and only {MIN_RATE:,} to "
                f"{MAX_RATE:,} Hz can be resampled; its header may be damaged"
            )
        resampler = av.AudioResampler(format="flt", rate=rate)
        for frame in itertools.chain([first], frames, [None]):  # None flushes the resampler
            for piece in resampler.resample(frame):
                yield piece.to_ndarray().reshape(piece.samples, -1)

    def _frames(
        self, container: InputContainer, stream: AudioStream, clock: Clock
    ) -> Iterator[AudioFrame]:
        """The frames that can be decoded, each of which is counted on the clock."""
        import av

        tick, origin = float(stream.time_base or 0), (container.start_time or 0) / av.time_base
        packets: Iterable[Packet] = self._packets(container, stream)
        if (container.duration or 0) / av.time_base > MAX_HOURS * _HOUR:
            packets = list(packets)  # the header may be wrong, and counting is quick
            self._check_length(tick * sum(packet.duration or 0 for packet in packets))

        is_timed, lost = container.format.name not in _UNTIMED_FORMATS, 0.0
        for packet in itertools.chain(packets, [None]):  # None flushes the decoder
            try:
                frames = stream.codec_context.decode(packet)
            except av.FFmpegError as error:
                self.damage = error
                lost += tick * (packet.duration or 0) if packet else 0
                continue
            for frame in frames:
                stated = None if frame.pts is None else tick * frame.pts - origin
                clock.add(stated if is_timed else clock.seconds + lost, frame.samples / frame.rate)
                self._check_length(clock.seconds)
                yield frame

    def _packets(self, container: InputContainer, stream: AudioStream) -> Iterator[Packet]:
        import av

        failures = 0
        while failures < _READ_ATTEMPTS:
            try:
                for packet in container.demux(stream):
                    if packet.size:  # an empty one would end the decoding
                        failures = 0
                        yield packet
                return
            except av.FFmpegError as error:
                self.damage = error
                failures += 1

    def _check_length(self, seconds: float) -> None:
        if self.earlier_seconds + seconds > MAX_HOURS * _HOUR:
            raise ValueError(f"{self.name} is longer than the limit of {MAX_HOURS} hours; split it")


def _finite(samples: np.ndarray) -> np.ndarray:
    """Damage to a file of floats can leave NaN or infinity, which become silence."""
    return np.where(np.isfinite(samples), samples, 0)


def _clipped(samples: np.ndarray) -> np.ndarray:
    """A lossy codec overshoots full scale a little, but a damaged packet by any amount."""
    return samples.clip(-2, 2)


def _kind(frame: AudioFrame) -> tuple[int, str, str]:
    return frame.rate, frame.layout.name, frame.format.name
