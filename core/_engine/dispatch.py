"""`apply`, which every op passes through: check it, run or record it, and note it for autodiff."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from singe._engine.backend import backend_of
from singe._engine.handle import STALE, Handle, Storage, wrap
from singe._engine.history import Edge, Step
from singe._engine.memory import frozen
from singe._engine.modes import modes, switched
from singe._engine.op import Call, Op, check_one_device, checked, interned_call
from singe._engine.recorders import Recorder
from singe._engine.value import Value
from singe._types import dtypes
from singe._types.device import CPU
from singe._types.errors import DeviceError, DtypeError, OperandError
from singe._types.spec import NUMBER_SPECS, Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

Edges = Sequence[Edge | None]

_CHEAP_COPY_BYTES = 1 << 20


def apply(op: Op, *operands: object) -> Tensor:
    """The result of `op` on tensors and Python numbers."""
    outputs, step = evaluate(op, operands)
    return wrap(outputs[0], None if step is None else (step, 0))


def apply_all(op: Op, operands: Sequence[object]) -> list[Tensor]:
    """Like `apply`, for an op with any number of results."""
    outputs, step = evaluate(op, operands)
    if len(outputs) == 1:
        return [wrap(outputs[0], None if step is None else (step, 0))]
    results = [wrap(each) for each in outputs]
    if step is not None:
        for position in step.call.differentiable:
            results[position]._edge = (step, position)
    return results


def evaluate(
    op: Op, operands: Sequence[Any], may_track: bool = True
) -> tuple[Sequence[Value], Step | None]:
    """The values of the results, and the step through which their gradients flow back, if any."""
    values, specs = [], []
    edges: list[Edge | None] | None = [] if may_track and modes.grad else None
    has_exports = False
    for operand in operands:
        if isinstance(operand, Handle):
            value, alias = operand._value, operand._alias  # `value_of`, inline
            if alias is not None and alias.version != alias.storage.version:
                value = _cut_again(operand)
            if value.buffer is not None and value.buffer.exports:
                has_exports = True
            if edges is not None:
                edges.append(operand._edge)
        elif (kind := operand.__class__) in NUMBER_SPECS:
            if kind is int and not -(2**63) <= operand < 2**63:
                return evaluate(op, _within_int64(op, operands), may_track)
            value = Value(NUMBER_SPECS[kind], operand)
            if edges is not None:
                edges.append(None)
        else:
            return evaluate(op, [_converted(op, each, operands) for each in operands], may_track)
        values.append(value)
        specs.append(value.spec)
    if edges is not None and not any(edges):
        edges = None
    if op.is_opaque:
        return _evaluate_opaque(op, values, edges)
    try:
        call = interned_call(dtypes.default_float.name, op, *specs)
    except DeviceError:
        return evaluate(op, _with_scalars_moved(operands), may_track)
    if edges is None or not call.differentiable:
        if has_exports:
            return _safe_from_numpy(call, values, is_tracked=False)[1], None
        return modes.recorder.record(call, values, False), None
    outputs: Sequence[Value]
    if has_exports:
        values, outputs = _safe_from_numpy(call, values, is_tracked=True)
    else:
        outputs = modes.recorder.record(call, values, True)
    return outputs, Step(call, edges, values, outputs)


def _safe_from_numpy(
    call: Call, values: list[Value], is_tracked: bool
) -> tuple[list[Value], list[Value]]:
    """The operands and the results of a call on memory that an array could change.

    What a tape or autodiff will keep is copied. But a lookup in a large table runs at once instead.
    """
    recorder = modes.recorder
    is_taped = call.is_recordable and recorder.keeps(call.device)
    shared_bytes = sum(value.spec.nbytes for value in values if value.is_exported)
    is_lookup = shared_bytes > max(_CHEAP_COPY_BYTES, 8 * call.output.nbytes)
    if is_taped and is_lookup and not recorder.hides_values:
        recorder, is_taped = Recorder(), False
    values = [
        frozen(value) if is_taped or (is_tracked and is_saved) else value
        for value, is_saved in zip(values, call.saves_inputs)
    ]
    # A result may lie in its operand's memory, as a reshape's does.
    return values, list(map(frozen, recorder.record(call, values, is_tracked)))


def _evaluate_opaque(
    op: Op, values: list[Value], edges: Edges | None
) -> tuple[Sequence[Value], Step | None]:
    specs = tuple(value.spec for value in values)
    values = values if edges is None else list(map(frozen, values))
    try:
        check_one_device(specs)
        outputs = list(map(frozen, modes.recorder.run_opaque(op, values)))
    except OperandError as error:
        raise error.naming(op.name, *specs) from None
    call = Call(op, specs, tuple(value.spec for value in outputs))
    return outputs, Step(call, edges, values, outputs) if edges and call.differentiable else None


def decomposed(call: Call, values: Sequence[Value]) -> list[Value]:
    """The results of a call, from the ops that it stands for."""
    with switched(grad=False, autocast=None):
        results = call.op.decompose(*map(wrap, values))
    return list(map(value_of, [results] if isinstance(results, Handle) else results))


# Reading a tensor that may be a view


def value_of(tensor: Handle) -> Value:
    """The value, after any write through another view. To keep it, use `snapshot`."""
    # The value is taken first, since a write on another thread may make the tensor drop it.
    value, alias = tensor._value, tensor._alias
    if alias is not None and alias.version != alias.storage.version:
        return _cut_again(tensor)
    return value


def snapshot(tensor: Handle) -> Value:
    """The value, in memory that no NumPy array can write."""
    return frozen(value_of(tensor))


def fresh_handle(tensor: Handle) -> Tensor:
    """The same value and history, but none of the tensor's later writes."""
    return wrap(snapshot(tensor), tensor._edge)


def cut(call: Call, value: Value, edge: Edge | None, storage: Storage) -> tuple[Value, Edge | None]:
    """One view of a value from `storage`. Unlike `apply`, it stays in memory that NumPy shares."""
    recorder, result = modes.recorder, None
    if recorder.is_tracing:
        if isinstance(value.data, np.ndarray):  # a real tensor, which a tracer may want to read
            result = backend_of(call.device).view(call, value)
    elif value.tape is None:
        # Made at once, a slice of a dataset leaves its position out of the next plan. But it would
        # hold up a write in place, and a backward pass is one entry only if it has all its steps.
        is_free = edge is None and not (recorder.is_jitted or storage.is_written_by_views)
        if is_free or value.is_exported:
            result = backend_of(call.device).view(call, value)
    if result is None:
        (result,) = recorder.record(call, [value], edge is not None)
    return result, edge and (Step(call, [edge], [value], [result]), 0)


def _cut_again(tensor: Handle) -> Value:
    alias = tensor._alias
    assert alias is not None
    storage, root_edge, version = alias.storage, alias.root.edge, alias.storage.version
    has_new_history = root_edge is not alias.root_edge
    value, edge = storage.value, root_edge if has_new_history else None
    for call in alias.cuts[: alias.depth]:
        value, _ = cut(call, value, None, storage)
    for call in alias.cuts[alias.depth :]:
        value, edge = cut(call, value, edge, storage)
    if has_new_history:
        tensor._edge, alias.root_edge = edge, root_edge
    # An array's writes would not reach a cut that had to copy, so that is made for each read.
    is_copy = storage.value.is_exported and not value.is_exported
    is_traced = modes.recorder.is_tracing and bool(alias.cuts)  # which may be of a real tensor
    tensor._value, alias.version = value, STALE if is_copy or is_traced else version
    storage.family.add(tensor)
    if alias.cuts and (tape := value.tape) is not None:
        tape.note_view(tensor)
    return value


# Operands that are not yet tensors or numbers


def _converted(op: Op, operand: object, operands: Sequence[object]) -> object:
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
    dtype = dtypes.as_dtype(operand.dtype if isinstance(operand, np.ndarray) else complex)
    array = np.array(operand, dtype.dtype, order="C")
    return wrap(Value(Spec(array.shape, dtype, CPU), array)).to(device)


def _within_int64(op: Op, operands: Sequence[object]) -> list[object]:
    """Kernels take int64. A larger int becomes a float or, as a hash's uint64 constant, wraps."""
    fitted = [_converted(op, each, operands) for each in operands]
    specs = [x._spec if isinstance(x, Handle) else NUMBER_SPECS[type(x)] for x in fitted]
    call = checked(op, *specs)
    is_float = any(dtypes.is_differentiable(spec.dtype) for spec in (*specs, *call.outputs))
    for position, number in enumerate(fitted):
        if type(number) is int and not -(2**63) <= number < 2**63:
            if not (is_float or 0 < number < 2**64):
                raise OverflowError(f"{number} doesn't fit in 64 bits; compute in floats")
            fitted[position] = float(number) if is_float else number - 2**64
    return fitted


def _with_scalars_moved(operands: Sequence[Any]) -> list[Any]:
    """As in PyTorch, a 0-d CPU tensor may meet another device's. Re-raises any other mismatch."""
    specs = [each._spec if isinstance(each, Handle) else None for each in operands]
    on_host = [spec is not None and spec.device is CPU for spec in specs]
    others = {spec.device for spec in specs if spec} - {CPU, None}
    has_host_array = any(spec and spec.shape for spec, is_host in zip(specs, on_host) if is_host)
    if len(others) != 1 or has_host_array or not any(on_host):
        raise
    (device,) = others
    return [each.to(device) if is_host else each for each, is_host in zip(operands, on_host)]
