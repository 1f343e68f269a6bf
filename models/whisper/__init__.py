"""Whisper: speech recognition and translation."""

from singe.models.whisper._model import Whisper
from singe.models.whisper._network import ModelDimensions
from singe.models.whisper._options import DecodingOptions, DecodingResult
from singe.models.whisper._segments import Segment, Word
from singe.models.whisper._tokenizer import Tokenizer
from singe.models.whisper._transcribe_options import TranscribeOptions
from singe.models.whisper._transcript import Transcript

__all__ = [
    "DecodingOptions",
    "DecodingResult",
    "ModelDimensions",
    "Segment",
    "Tokenizer",
    "TranscribeOptions",
    "Transcript",
    "Whisper",
    "Word",
]
