"""An ONNX graph as it is built: its nodes, and a name for each tensor and each size."""

from __future__ import annotations

import collections
import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from singe import Tensor
from singe._engine.dispatch import value_of
from singe._engine.op import Call
from singe._engine.reading import read_value
from singe._engine.value import Value
from singe._types import dtypes
from singe._types.dtypes import Dtype
from singe.record.onnx._export import rules
from singe.record.onnx._export.errors import refusal
from singe.record.onnx._export.nodes import Block, Node, Source, Traced, needed
from singe.record.onnx._export.sizes import Dim

Operand = Tensor | str | None  # a traced tensor, the name of a result, or an input left out

_MOST_FOLDED = 4096  # elements of a constant that is stored, rather than computed
_MOST_IN_A_NODE = 1 << 20  # bytes of a Constant; more is an initializer, which may be external
_ON_SIZES: dict[Any, str] = {
    operator.add: "Add", operator.sub: "Sub", operator.mul: "Mul", operator.truediv: "Div",
    operator.pow: "Pow", min: "Min", max: "Max", math.floor: "Floor", math.ceil: "Ceil",
    round: "Round",
}  # fmt: skip


def code_of(dtype: Dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.dtype)


class Graph:
    """`call` is the one being written. `state` has the names that initializers are to have."""

    call: Call
    body: Block | None

    def __init__(self, opset: int, state: Mapping[Value, str], taken: Iterable[str]) -> None:
        self.opset, self._state, self._taken = opset, state, set(taken)
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, Value | np.ndarray] = {}
        self.names: dict[Value, str] = {}
        self.axes: dict[str, tuple[str, int]] = {}  # for a size, a tensor's axis that has it
        self._made: collections.ChainMap[Any, Any] = collections.ChainMap()
        self._converted: dict[Value, str] = {}
        self._operators: dict[str, str] = {}
        self._counts = collections.Counter[str]()

    def write(self, block: Block) -> list[str]:
        """Add what its outputs need, and give their names. Its inputs have theirs already."""
        for node in needed(block.nodes, block.outputs, self._is_folded):
            self.body = node.body
            results = rules.write(self, node.call, node.operands)
            if results is NotImplemented:
                raise refusal(rules.no_form(node.call.op, node.call.inputs, self.opset), node.line)
            self.names.update(zip(node.results, [results] if isinstance(results, str) else results))
        return [self.name(each) for each in block.outputs]

    def _is_folded(self, value: Traced) -> bool:
        """A constant is stored if it is small and owes nothing to the state, or if it has to be."""
        if not value.is_constant or value.node is None:
            return False
        is_small = value.source is Source.NOTHING and value.spec.numel <= _MOST_FOLDED
        return is_small or not self._can_compute(value.node)

    def _can_compute(self, node: Node) -> bool:
        is_real = not any(each.dtype.is_complex for each in node.call.inputs)
        return is_real and (
            bool(node.body) or Sketch(self.opset).can_write(node.call, node.operands)
        )

    def add(self, op_type: str, *inputs: Operand, **attributes: Any) -> str:
        return self.add_several(op_type, 1, *inputs, **attributes)[0]

    def add_several(
        self, op_type: str, count: int, *inputs: Operand, **attributes: Any
    ) -> list[str]:
        """The names of a node's `count` results. A node that is there already is used again."""
        self.require(op_type)
        names = [self.name(each) for each in inputs]
        while names and not names[-1]:
            names.pop()
        node = helper.make_node(op_type, names, [], **attributes)
        key = object() if op_type.startswith(("Random", "Loop")) else node.SerializeToString()
        if key not in self._made:
            node.output.extend(self.fresh(op_type) for _ in range(count))
            node.name, self._made[key] = node.output[0], list(node.output)
            self.nodes.append(node)
            self._operators[node.name] = op_type
        return self._made[key]

    def require(self, op_type: str) -> None:
        if not onnx.defs.has(op_type, self.opset):
            raise NotImplementedError(op_type)

    def fresh(self, stem: str, is_numbered: bool = True) -> str:
        name = stem
        while name in self._taken or (is_numbered and name == stem):
            self._counts[stem] += 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def subgraph(self) -> Graph:
        """One for a loop's body, which sees all that this one has so far."""
        inner = object.__new__(Graph)
        vars(inner).update(vars(self), nodes=[], _made=self._made.new_child())
        return inner

    # Tensors

    def name(self, x: Operand | Value) -> str:
        if x is None or isinstance(x, str):
            return x or ""
        value = value_of(x) if isinstance(x, Tensor) else x
        if value in self.names:
            return self.names[value]
        if value.spec.is_number:
            return self.scalar(value.realize(), value.spec.dtype)
        if value not in self._state and value.spec.nbytes <= _MOST_IN_A_NODE:
            return self.constant(np.asarray(read_value(value)))
        return self.names.setdefault(value, self._initializer(value, value))

    def operator_of(self, x: Tensor) -> str | None:
        """The type of the node that gives it."""
        return self._operators.get(self.name(x))

    def stored_as(self, x: Tensor, convert: Callable[[Tensor], np.ndarray]) -> str:
        """An initializer in place of a constant, which ONNX needs in another shape or dtype."""
        value = value_of(x)
        if value not in self._converted:
            self._converted[value] = self._initializer(value, convert(x))
        return self._converted[value]

    def _initializer(self, origin: Value, contents: Value | np.ndarray) -> str:
        """It has the name of `origin`, if that is part of the state."""
        name = self.fresh(self._state.get(origin, "constant"), is_numbered=False)
        self.initializers[name] = contents
        return name

    def constant(self, array: np.ndarray) -> str:
        return self.add("Constant", value=numpy_helper.from_array(array))

    def cast(self, x: Tensor, dtype: Dtype) -> str:
        value = value_of(x)
        if value.spec.is_number and value.data is not None:
            return self.scalar(value.data, dtype)
        return self.converted(self.name(x), x.dtype, dtype)

    def converted(self, name: str, old: Dtype, new: Dtype) -> str:
        return name if old is new else self.add("Cast", name, to=code_of(new))

    # Numbers, any of which may be a `Dim`

    def scalar(self, number: Any, dtype: Dtype = dtypes.int64) -> str:
        if not isinstance(number, Dim):
            with np.errstate(all="ignore"):
                return self.constant(np.array(number).astype(dtype.dtype))
        return self.add("Squeeze", self._vector(number, dtype), self.sizes([0]))

    def sizes(self, numbers: Iterable[Any]) -> str:
        """A vector of int64."""
        numbers = list(numbers)
        if not any(isinstance(each, Dim) for each in numbers):
            return self.constant(np.array(numbers, np.int64))
        parts = [self._vector(each, dtypes.int64) for each in numbers]
        return self.add("Concat", *parts, axis=0) if parts[1:] else parts[0]

    def _vector(self, number: Any, dtype: Dtype) -> str:
        """One of a single element."""
        if not isinstance(number, Dim):
            return self.constant(np.array([number], dtype.dtype))
        if (key := id(number)) not in self._made:
            self._made[key] = self._computed(number)
        return self.converted(self._made[key], _dtype_of([number]), dtype)

    def _computed(self, dim: Dim) -> str:
        if dim.function is None:
            tensor, axis = self.axes[dim.name]
            return self.add("Gather", self.add("Shape", tensor), self.sizes([axis]))
        dtype = _dtype_of([dim, *dim.operands])
        operands = [self._vector(each, dtype) for each in dim.operands]
        if dim.function in _ON_SIZES:
            result = self.add(_ON_SIZES[dim.function], *operands)
        elif dtype is dtypes.float64:
            result = self.add("Floor", self.add("Div", *operands))
            if dim.function is operator.mod:
                result = self.add("Sub", operands[0], self.add("Mul", result, operands[1]))
        elif dim.function is operator.mod:
            result = self.add("Mod", *operands)
        else:  # Div rounds toward zero, which is down only if the signs agree
            whole = self.add("Sub", operands[0], self.add("Mod", *operands))
            result = self.add("Div", whole, operands[1])
        return self.converted(result, dtype, _dtype_of([dim]))


def _dtype_of(numbers: Sequence[Any]) -> Dtype:
    return dtypes.float64 if any(isinstance(each, float) for each in numbers) else dtypes.int64


class Sketch(Graph):
    """It keeps nothing, and shows only whether a rule can write a call."""

    def __init__(self, opset: int) -> None:
        super().__init__(opset, {}, ())

    def can_write(self, call: Call, values: Sequence[Value]) -> bool:
        return rules.write(self, call, values) is not NotImplemented

    def add_several(
        self, op_type: str, count: int, *inputs: Operand, **attributes: Any
    ) -> list[str]:
        self.require(op_type)
        return [op_type] * count

    def name(self, x: Operand | Value) -> str:
        return "tensor"

    def stored_as(self, x: Tensor, convert: Callable[[Tensor], np.ndarray]) -> str:
        return "tensor"

    def _vector(self, number: Any, dtype: Dtype) -> str:
        return "size"
