"""What plans report while a profile is being taken."""

from __future__ import annotations

import math
from typing import NamedTuple

from singe._engine.op import Call
from singe._primitives.attention import Attention, AttentionGradient
from singe._primitives.conv import Convolution
from singe._primitives.matmul import Affine, Matmul
from singe._primitives.quantized import QuantizedLinear


class Event(NamedTuple):
    """One kernel or library call. `nbytes` is what it has to read and write."""

    name: str
    device: str
    seconds: float
    nbytes: int
    flops: int


events: list[Event] | None = None  # of the profile that is being taken


def flops(call: Call) -> int:
    """The arithmetic that a library call has to do; 0 where it is not known."""
    op = call.op
    if isinstance(op, Matmul | Affine | QuantizedLinear):
        return 2 * call.output.numel * call.inputs[0].shape[-1]
    if isinstance(op, Convolution):
        return 2 * math.prod(op.geometry.result) * math.prod(op.geometry.filter[1:])
    if isinstance(op, Attention | AttentionGradient):
        forward, products = (op, 2) if isinstance(op, Attention) else (op.forward, 5)
        return (
            2 * products * call.inputs[0].numel * call.inputs[1].shape[2] // (1 + forward.is_causal)
        )
    return 0
