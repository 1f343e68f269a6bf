"""Activation checkpointing, and the way to run array code or a CUDA kernel as an op."""

from singe.utils import checkpoint
from singe.utils._array_op import array_op

__all__ = ["array_op", "checkpoint"]
