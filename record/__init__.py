"""Save and load weights: PyTorch checkpoints without PyTorch, and safetensors."""

from singe.record._errors import RecordError
from singe.record._record import Record
from singe.record._recorders import SafetensorsRecorder

__all__ = ["Record", "RecordError", "SafetensorsRecorder"]
