"""Gradients as values."""

from singe._ops.gradients import backward, grad

__all__ = ["backward", "grad"]
