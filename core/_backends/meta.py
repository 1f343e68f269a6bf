"""The device whose tensors have shapes and dtypes, and no values."""

from __future__ import annotations

from collections.abc import Sequence

from singe._engine.backend import Array, Backend
from singe._engine.op import Call, Executor, Op
from singe._engine.value import Value
from singe._types.errors import DeviceError
from singe._types.spec import Spec

_NO_VALUES = object()  # the data of every value here
_ADVICE = "give its module some with to_empty(device=...) or load_state_dict(..., assign=True)"


class MetaBackend(Backend):
    def executor(self, call: Call) -> Executor:
        return lambda values: [Value(spec, _NO_VALUES) for spec in call.outputs]

    def run_opaque(self, op: Op, values: Sequence[Value]) -> list[Value]:
        if type(op).infer is Op.infer:
            raise DeviceError(f"it needs values, which a meta tensor lacks; {_ADVICE}")
        specs = op.infer(*(value.spec for value in values))
        return [Value(spec, _NO_VALUES) for spec in ([specs] if isinstance(specs, Spec) else specs)]

    def to_host(self, value: Value) -> Array:
        raise DeviceError(f"can't read {value.spec}: a meta tensor has no values; {_ADVICE}")


connect = MetaBackend
