"""`apply`, which every op passes through: check it, run or record it, and note it for autodiff."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import singe
from singe._engine import dtypes
from singe._engine.device import CPU
from singe._engine.errors import DeviceError, DtypeError
from singe._engine.handle import Handle
from singe._engine.history import Edge, Step
from singe._engine.modes import modes, switched
from singe._engine.op import Call, Op, checked
from singe._engine.value import NUMBER_SPECS, Value
from singe._jit.tape import Tape

if TYPE_CHECKING:
    from singe import Tensor

_spec_of = operator.attrgetter("spec")


def wrap(value: Value, edge: Edge | None = None) -> Tensor:
    """A new handle to `value`."""
    tensor = object.__new__(singe.Tensor)
    tensor._value = value
    tensor._edge = edge
    tensor._alias = tensor._grad = None
    return tensor


def apply(op: Op, *operands: Any) -> Tensor:
    """The result of `op` on tensors and Python numbers."""
    return with_history(*evaluate(op, operands))[0]


def apply_all(op: Op, operands: Sequence[Any]) -> list[Tensor]:
    """Like `apply`, for an op with any number of results."""
    return with_history(*evaluate(op, operands))


def evaluate(
    op: Op, operands: Sequence[Any]
) -> tuple[Call, list[Edge | None], list[Value], Sequence[Value]]:
    """The call, its operands' edges and values, and the values of its results."""
    values, edges = [], []
    for operand in operands:
        if isinstance(operand, Handle):
            alias = operand._alias
            if alias is not None and alias.version != alias.storage.version:
                alias.cut_again(operand)
            values.append(operand._value)
            edges.append(operand._edge)
        elif (kind := operand.__class__) in NUMBER_SPECS:
            if kind is int and not -(2**63) <= operand < 2**63:
                return evaluate(op, _within_int64(op, operands))
            values.append(Value(NUMBER_SPECS[kind], operand))
            edges.append(None)
        else:
            return evaluate(op, [_converted(op, each, operands) for each in operands])
    try:
        call = checked(op, *map(_spec_of, values))
    except DeviceError:
        return evaluate(op, _with_scalars_moved(operands))
    tape = (tapes := modes.tapes) and tapes.get(call.device)
    return call, edges, values, tape.record(call, values) if tape else _run(call, values)


def with_history(
    call: Call, edges: Sequence[Edge | None], inputs: Sequence[Value], outputs: Sequence[Value]
) -> list[Tensor]:
    """Handles to the results of a call, from which gradients flow back along `edges`."""
    results = [wrap(value) for value in outputs]
    if any(edges) and modes.grad and call.differentiable:
        step = Step(call, edges, inputs, outputs)
        for position in call.differentiable:
            results[position]._edge = (step, position)
    return results


def decomposed(call: Call, values: Sequence[Value]) -> list[Value]:
    """The results of a call, from the ops that it stands for."""
    with switched(grad=False, autocast=None):
        results = call.op.decompose(*map(wrap, values))
    return [tensor._current() for tensor in ([results] if isinstance(results, Handle) else results)]


def _run(call: Call, values: list[Value]) -> Sequence[Value]:
    """Where there is no tape for the call's device."""
    if modes.graph is not None:
        return modes.graph.record(call, values)
    if call.output.is_number:
        with np.errstate(all="ignore"):
            number = call.op.compute(call, *(value.data for value in values))
        return [Value(call.output, np.asarray(number, call.output.dtype).item())]
    if modes.tapes is None:
        return call.device._backend.run_now(call, values)
    tape = modes.tapes[call.device] = Tape(call.device, modes.recompute)
    return tape.record(call, values)


def _converted(op: Op, operand: Any, operands: Sequence[Any]) -> Any:
    """A NumPy value as a number, or as a tensor beside the other operands."""
    if isinstance(operand, Handle):
        return operand
    if isinstance(operand, np.generic):
        operand = operand.item()
    for number in NUMBER_SPECS:
        if isinstance(operand, number):
            return number(operand)
    if not isinstance(operand, np.ndarray | complex):
        raise DtypeError(f"{op.name} takes tensors and numbers, not {type(operand).__name__}")
    device = next((each._spec.device for each in operands if isinstance(each, Handle)), CPU)
    return singe.tensor(operand, device=device)


def _within_int64(op: Op, operands: Sequence[Any]) -> list[Any]:
    """Kernels take int64. A larger int becomes a float or, as a hash's uint64 constant, wraps."""
    operands = [_converted(op, each, operands) for each in operands]
    specs = [x._spec if isinstance(x, Handle) else NUMBER_SPECS[type(x)] for x in operands]
    call = checked(op, *specs)
    is_float = any(dtypes.is_differentiable(spec.dtype) for spec in (*specs, *call.outputs))
    for position, number in enumerate(operands):
        if type(number) is int and not -(2**63) <= number < 2**63:
            if not (is_float or 0 < number < 2**64):
                raise OverflowError(f"{number} doesn't fit in 64 bits; compute in floats")
            operands[position] = float(number) if is_float else number - 2**64
    return operands


def _with_scalars_moved(operands: Sequence[Any]) -> list[Any]:
    """As in PyTorch, a 0-d CPU tensor may meet a GPU's. Re-raises for any other mismatch."""
    specs = [each._spec if isinstance(each, Handle) else None for each in operands]
    devices = {spec.device for spec in specs if spec and (spec.shape or spec.device is not CPU)}
    devices.discard(None)
    if len(devices) != 1 or CPU in devices or not any(s and s.device is CPU for s in specs):
        raise
    (device,) = devices
    return [
        each.to(device) if spec and spec.device is CPU else each
        for each, spec in zip(operands, specs)
    ]
