"""Decoding and resampling audio, through PyAV. As in a player, damage is passed over."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import IO, TYPE_CHECKING, Any

import numpy as np

from singe._extras import needs
from singe.data._audio_channels import mixed
from singe.data._audio_clock import Clock, insert_gaps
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
# Or FFmpeg would study seconds of a live stream before it gave any sound.
_HASTY = {"probesize": "8192", "analyzeduration": "100000"}


def decode_audio(
    file: str | os.PathLike[str] | IO[bytes], rate: int | None, mono: bool = True
) -> tuple[np.ndarray, int]:
    """A file's sound in float32, and its rate: `rate`, or else the file's own.

    It is (time,) if `mono`, and otherwise (channels, time).
    """
    with _opened(file) as opened:
        decoder = _Decoder(opened, rate, mono, MAX_HOURS)
        data = bytearray()  # which grows in place, where joining blocks would hold them twice
        for block in decoder.blocks():
            data += block.tobytes()
    assert decoder.rate  # since a part was read
    if (hours := sum(seconds for _, seconds in decoder.gaps) / _HOUR) > MAX_SILENT_HOURS:
        raise ValueError(
            f"{decoder.name} has {hours:,.1f} hours of gaps between its timestamps, and the limit "
            f"is {MAX_SILENT_HOURS}; if they are wrong, convert it to wav or flac"
        )
    channels = decoder.channels or 1
    insert_gaps(data, decoder.gaps, decoder.rate, channels * np.float32().nbytes)
    samples = np.frombuffer(data, np.float32)
    return samples if mono else samples.reshape(-1, channels).T, decoder.rate


def decode_stream(
    file: str | os.PathLike[str] | IO[bytes], rate: int, raw_rate: int | None
) -> Iterator[np.ndarray]:
    """Blocks of (channels, time), each as soon as its bytes have come."""
    with _opened(file) as opened:
        decoder = _Decoder(opened, rate, mono=False, hours=math.inf)
        decoder.options |= _HASTY
        if raw_rate is not None:
            decoder.format = "s16le"
            decoder.options["sample_rate"] = str(whole_number("raw_rate", raw_rate, 1))
        yield from (block.T for block in decoder.blocks())


def _opened(file: str | os.PathLike[str] | IO[bytes]) -> AbstractContextManager[IO[bytes]]:
    """FFmpeg would take some names for URLs."""
    return open(file, "rb") if isinstance(file, str | os.PathLike) else nullcontext(file)


class _Decoder:
    """The reading of one file."""

    def __init__(self, file: IO[bytes], rate: int | None, mono: bool, hours: float) -> None:
        if rate is not None:
            rate = whole_number("the sampling rate", rate, 1)
            if rate > MAX_RATE:
                raise ValueError(f"the sampling rate can be at most {MAX_RATE:,} Hz, not {rate:,}")
        self.file, self.rate, self.mono, self.hours = file, rate, mono, hours
        self.name = getattr(file, "name", "the data")
        self.format: str | None = None
        self.options = {"protocol_whitelist": "none"}  # or a playlist could open files or addresses
        self.channels = 0  # of the blocks, once there has been one
        self.gaps: list[tuple[float, float]] = []
        self.earlier_seconds = 0.0  # of sound, in the parts that have been read
        self.damage: Exception | None = None

    def blocks(self) -> Iterator[np.ndarray]:
        """The sound as (samples, channels), without its gaps."""
        try:
            import av
        except ImportError:
            raise ImportError(f"reading audio {needs('audio')}") from None

        # Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told not to.
        is_strict = int(av.__version__.partition(".")[0]) < 19
        lenient: dict[str, Any] = {"metadata_errors": "ignore"} if is_strict else {}
        try:
            for part in joined_parts(self.file):
                try:
                    container = av.open(part, "r", self.format, self.options, **lenient)
                except av.FFmpegError as error:
                    self.damage = error
                    continue
                with container:
                    yield from self._track(container)
            if self.damage and not self.channels:
                raise self.damage
        except (av.FFmpegError, OSError) as error:
            message = f"{self.name} is not an audio file, or is damaged: {error.strerror}"
            raise ValueError(message) from error

    def _track(self, container: InputContainer) -> Iterator[np.ndarray]:
        """The track that a player would choose: the default one, or else the first."""
        import av

        streams = [stream for stream in container.streams.audio if stream.codec_context]
        if not streams:
            raise ValueError(f"{self.name} holds no audio that FFmpeg can decode")
        stream = max(streams, key=lambda each: av.stream.Disposition.default in each.disposition)
        # A broadcast's clock may be set anew at any point.
        may_jump = av.format.Flags.ts_discont in av.format.Flags(container.format.flags)
        clock = Clock(longest_gap=_HOUR if may_jump else math.inf)
        # A resampler takes one kind of frame, and a stream can change its kind.
        for (rate, *_), run in itertools.groupby(self._frames(container, stream, clock), _kind):
            self.rate = self.rate or rate
            blocks = self._with_channels(map(_finite, self._resampled(run, self.rate)), self.rate)
            yield from blocks if stream.codec_context.codec.lossless else map(_clipped, blocks)
        # The name alone can make FFmpeg expect a stream.
        if not (self.channels or stream.codec_context.sample_rate):
            raise ValueError(f"{self.name} holds no audio")
        self.rate = self.rate or stream.codec_context.sample_rate
        self.gaps += [(self.earlier_seconds + start, seconds) for start, seconds in clock.gaps()]
        self.earlier_seconds += clock.seconds

    def _with_channels(self, pieces: Iterator[np.ndarray], rate: int) -> Iterator[np.ndarray]:
        """As many as the sound began with. Where their number changes, each gets the mix."""
        if (first := next(pieces, None)) is None:
            return
        self.channels = self.channels or (1 if self.mono else first.shape[1])
        pieces = itertools.chain([first], pieces)
        if first.shape[1] != self.channels:
            pieces = (mix[:, None].repeat(self.channels, 1) for mix in mixed(pieces, rate))
        yield from pieces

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
        if (container.duration or 0) / av.time_base > self.hours * _HOUR:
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
        if self.earlier_seconds + seconds > self.hours * _HOUR:
            raise ValueError(f"{self.name} is longer than the limit of {MAX_HOURS} hours; split it")


def _finite(samples: np.ndarray) -> np.ndarray:
    """Damage to a file of floats can leave NaN or infinity, which become silence."""
    return np.where(np.isfinite(samples), samples, 0)


def _clipped(samples: np.ndarray) -> np.ndarray:
    """A lossy codec overshoots full scale a little, but a damaged packet by any amount."""
    return samples.clip(-2, 2)


def _kind(frame: AudioFrame) -> tuple[int, str, str]:
    return frame.rate, frame.layout.name, frame.format.name
