"""The table of operators. A function's signature says how a node calls it.

Positional parameters are the node's inputs. One annotated as a number or a Sequence of numbers is
a setting, read on the host; a `Value` is passed as it is; any other is a tensor on the device.
Attributes are passed by name, so one that a later opset made an input needs no second function.
A keyword `device`, `opset` or `outputs` (their number) is filled in. A function may return
NotImplemented, to hand a rare variant over to ONNX's own definition of the operator.
"""

import enum
import functools
import inspect
import math
import types
import typing
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from typing import Any, Literal, TypeVar

import singe
from singe import Tensor
from singe._types.dtypes import Dtype
from singe.record.onnx._protos import dtype_of
from singe.record.onnx._values import Host

Function = TypeVar("Function", bound=Callable[..., Any])
Ints = Sequence[int]
Floats = Sequence[float]


class Role(enum.Enum):
    """How an input is handed over."""

    TENSOR = enum.auto()
    VALUE = enum.auto()
    NUMBER = enum.auto()
    VECTOR = enum.auto()


def _choices(annotation: Any) -> tuple[Any, ...]:
    is_union = typing.get_origin(annotation) in (types.UnionType, typing.Union)
    return typing.get_args(annotation) if is_union else (annotation,)


def _role(parameter: inspect.Parameter) -> Role:
    choices = _choices(parameter.annotation)
    if Host in choices:
        return Role.VALUE
    if Ints in choices or Floats in choices:
        return Role.VECTOR
    is_number = Tensor not in choices and choices[0] in (int, float, bool)
    return Role.NUMBER if is_number else Role.TENSOR


class Operator:
    """A function, with what its signature and its registration say."""

    def __init__(
        self,
        function: Callable[..., Any],
        until: float = math.inf,  # the last opset that it serves
        untrained: Collection[str] = (),  # inputs whose initializers are buffers
        is_random: bool = False,
        takes_any_dtype: bool = False,  # even those that singe only stores
    ) -> None:
        self.function, self.until, self._untrained = function, until, untrained
        self.is_random, self.takes_any_dtype = is_random, takes_any_dtype
        self._signature = inspect.signature(function)
        parameters = self._signature.parameters
        inputs = [each for each in parameters.values() if each.kind < each.KEYWORD_ONLY]
        self._inputs = [(each, _role(each)) for each in inputs]
        self.context = [name for name in ("device", "opset", "outputs") if name in parameters]

    def input(self, position: int) -> tuple[inspect.Parameter, Role]:
        return self._inputs[min(position, len(self._inputs) - 1)]

    def is_setting(self, position: int) -> bool:
        return self.input(position)[1] in (Role.NUMBER, Role.VECTOR)

    def is_untrained(self, position: int) -> bool:
        return self.input(position)[0].name in self._untrained

    def bind(self, inputs: Sequence[str], attributes: dict[str, Any]) -> dict[str, Any]:
        """The attributes as the function takes them. Raises if it does not support one."""
        try:
            self._signature.bind(*inputs, **attributes, **dict.fromkeys(self.context))
        except TypeError as error:
            raise NotImplementedError(str(error).replace("keyword argument", "attribute")) from None
        return {name: self._converted(name, value) for name, value in attributes.items()}

    def _converted(self, name: str, value: Any) -> Any:
        if name not in self._signature.parameters:  # it goes to `**others`
            return value
        annotation = _choices(self._signature.parameters[name].annotation)[0]
        if annotation == Dtype:
            return dtype_of(value)
        if annotation is singe.Generator:
            return singe.Generator().manual_seed(hash(value) % 2**63)
        is_list = typing.get_origin(annotation) is Sequence
        allowed = typing.get_args(annotation)[0] if is_list else annotation
        is_choice = typing.get_origin(allowed) is Literal
        if is_choice and not set(value if is_list else [value]) <= set(typing.get_args(allowed)):
            raise NotImplementedError(f"{name}={value!r}")
        return value


OPERATORS: dict[str, list[Operator]] = defaultdict(list)


def operator(*op_types: str, **options: Any) -> Callable[[Function], Function]:
    """Register a function for some operators, with the options of `Operator`."""

    def register(function: Function) -> Function:
        for op_type in op_types:
            OPERATORS[op_type].append(Operator(function, **options))
        return function

    return register


@functools.lru_cache(maxsize=4096)
def find(op_type: str, opset: int) -> Operator | None:
    serving = (each for each in OPERATORS.get(op_type, ()) if opset <= each.until)
    return min(serving, key=lambda each: each.until, default=None)
