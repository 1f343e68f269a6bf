"""Holds a trace to what the model does in use: at a later call, and with plain ints for sizes.

So it finds what symbols can't show, such as state in Python's objects, or `str` of a size.
"""

from __future__ import annotations

import numpy as np

from singe.record.onnx._export.capture import Capture, Capturer
from singe.record.onnx._export.comparing import agree_at, first_difference
from singe.record.onnx._export.errors import line_of, refusal


def verify(capturer: Capturer, trace: Capture) -> None:
    changes = (capturer.samples != capturer.samples[:, [trace.at]]).sum(0)
    at = int(np.argmax(changes * (trace.region & trace.sizes.is_defined) + trace.region))
    if (line := _departure(capturer, trace, capturer.second_call(at, is_symbolic=False))) is None:
        return
    if later := _departure(capturer, trace, capturer.second_call(trace.at, is_symbolic=True)):
        raise refusal(
            "the model does otherwise here when it is called again, and an ONNX graph keeps no "
            "state between calls; take the state as an input and return the new one, and draw "
            "random numbers with singe",
            later,
        )
    raise refusal(
        f"a size can't stay dynamic: at {capturer.describe(at)} the model does otherwise here than "
        "the file would, as it may after str(), type() or `is` on a size; compute with the size "
        "itself, or leave the axis out of dynamic_axes",
        line,
    )


def _departure(capturer: Capturer, trace: Capture, other: Capture) -> str | None:
    """The line from which `other` gives something else, if it does."""
    if other.error is not None:
        return line_of(other.error)
    return None if agree_at(capturer, trace, other) else first_difference(capturer, trace, other)
