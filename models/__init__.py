"""Ready-made models, which load their published weights."""

from singe.models.whisper import Whisper

__all__ = ["Whisper"]
