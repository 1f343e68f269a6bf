"""Pure functions of tensors that cost one entry on the tape, however many ops they hold."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, ParamSpec, TypeVar

from singe._engine import autodiff
from singe._engine.aliasing import overwrite_all
from singe._engine.autocast import cast_all
from singe._engine.dispatch import apply_all, evaluate, snapshot, value_of
from singe._engine.handle import Handle, wrap
from singe._engine.history import Leaf
from singe._engine.modes import modes, switched, traced_by
from singe._engine.op import Call, Op
from singe._engine.recorders import Tracer
from singe._engine.value import Value
from singe._types.device import CPU
from singe._types.dtypes import Dtype
from singe._types.spec import Spec

if TYPE_CHECKING:
    from singe._tensor import Tensor

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Gradient = TypeVar("Gradient", bound=Callable[..., Sequence[Any]])

_FEW_ELEMENTS = 8192


class composite(Generic[Arguments, Result]):
    """Makes a pure function of tensors cost one op: its body runs only when a plan is built.

    Positional arguments are data: tensors, None, or numbers, which the body may get as 0-d tensors
    and so must not branch on. Keyword arguments are static and hashable: each new value builds a
    new plan. The body returns a tensor, or a tuple of two or more. Autocast is off inside it. It
    may not write to an argument, read a value, draw random numbers or use a tensor that it wasn't
    given; each of those raises when the plan is built.
    """

    narrows = False

    def __init__(self, body: Callable[Arguments, Result]) -> None:
        self.body = body
        self.custom_gradient: Callable[..., Sequence[Any]] | None = None
        functools.update_wrapper(self, body)

    def gradient(self, function: Gradient) -> Gradient:
        """Replace the derived gradient by `function(grad, *operands, **statics)`.

        `grad` is the first result's; no gradient flows from other results. It returns a gradient
        or None for each leading operand.
        """
        self.custom_gradient = function
        return function

    def __call__(self, *operands: Arguments.args, **statics: Arguments.kwargs) -> Result:
        present: list[Any] = []
        absent: tuple[int, ...] = ()
        for operand in operands:
            if operand is None:
                absent += (len(present) + len(absent),)
            else:
                present.append(operand)
        autocast = self.narrows and modes.autocast
        narrow = autocast.get(present[0].device.type) if autocast else None
        op = _interned(self, narrow, absent, **statics)  # type: ignore[arg-type]
        is_one_op = modes.recorder.is_jitted or _is_fused(present) or op.has_own_gradient
        results = apply_all(op, present) if is_one_op else op.inlined(present)
        return results[0] if len(results) == 1 else tuple(results)  # type: ignore[return-value]

    def into(self, targets: Sequence[Tensor], operands: Sequence[Any], **statics: Any) -> None:
        """Overwrite `targets` with the results, unseen by autodiff. No operand may be None."""
        overwrite_all(targets, evaluate(_interned(self, None, (), **statics), operands, False)[0])


class product(composite[Arguments, Result]):
    """A composite of tensors and None, which autocast runs in 16 bits at no extra entries."""

    narrows = True


@functools.lru_cache(maxsize=4096, typed=True)
def _interned(
    function: composite[..., Any], narrow: Dtype | None, absent: tuple[int, ...], /, **statics: Any
) -> Composite:
    return Composite(function, statics, absent, narrow)


class _Checker(Tracer):
    """Learns what a body returns without computing it, and that it uses only its operands."""

    def record(self, call: Call, values: Sequence[Value], is_tracked: bool) -> Sequence[Value]:
        self.check(values)
        return super().record(call, values, is_tracked)

    def check(self, values: Sequence[Value]) -> None:
        if any(value.tape or not (value.data is None or value.spec.is_number) for value in values):
            raise RuntimeError(
                "a composite used a tensor that it wasn't given, whose value its plan would keep "
                "for ever; pass the tensor as a positional argument"
            )


class Pure(Op):
    """An op that is defined by `decompose` alone."""

    is_composite = True
    saves_all = True
    has_own_gradient = False

    def inlined(self, operands: Sequence[Any]) -> Sequence[Tensor]:
        """Run the body. On large arrays, plain autodiff spares NumPy a second forward pass."""
        with traced_by(Tracer()):
            evaluate(self, operands)  # which checks the body, as for any other operands
        with switched(autocast=None):
            results = self.decompose(*operands)
        return [each.clone() if _shares_writes(each, operands) else each for each in results]

    def decompose(self, *operands: Any) -> Sequence[Tensor]:
        raise NotImplementedError

    def infer(self, *inputs: Spec) -> tuple[Spec, ...]:
        blanks = [Value(spec, None) for spec in inputs]
        operands = list(map(wrap, blanks))
        with traced_by(checker := _Checker()):
            results = list(map(value_of, self.decompose(*operands)))
            checker.check(results)
            if any(value_of(operand) is not blank for operand, blank in zip(operands, blanks)):
                raise RuntimeError(
                    f"the composite {self.name} wrote to an argument, which its caller would not "
                    "see; return the new value instead"
                )
        return tuple(result.spec for result in results)

    def gradients(
        self,
        needed: Sequence[bool],
        grads: Sequence[Tensor],
        outputs: Sequence[Tensor],
        inputs: Sequence[Tensor],
    ) -> Sequence[Tensor | None]:
        found = iter(apply_all(Pullback(self, tuple(needed)), [*inputs, *grads]))
        return [next(found) if wanted else None for wanted in needed]

    def pull_back(
        self, needed: Sequence[bool], grads: Sequence[Tensor | None], inputs: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        """Run the body again and differentiate it. A plan merges this run with the first."""
        tracked = modes.grad
        inputs = [_fresh_origin(each) if wanted else each for each, wanted in zip(inputs, needed)]
        with switched(grad=True):
            results = self.decompose(*inputs)
        seeds = [(x._edge, grad) for x, grad in zip(results, grads) if x._edge and grad is not None]
        targets = [each._edge for each, wanted in zip(inputs, needed) if wanted and each._edge]
        found = autodiff.backpropagate(seeds, targets, retain_graph=tracked, create_graph=tracked)
        return [found.get(each._edge) if each._edge else None for each in inputs]


def _is_fused(operands: Sequence[Any]) -> bool:
    """Whether an op on them stays one op outside `jit`, rather than running its body."""
    first = operands[0] if operands else None
    if isinstance(first, Handle) and first._value.spec.device is not CPU:
        return True
    if modes.recorder.is_tracing:
        return True
    specs = [operand._value.spec for operand in operands if isinstance(operand, Handle)]
    return is_small(specs) or any(spec.device is not CPU for spec in specs)


def _shares_writes(result: Tensor, operands: Sequence[Any]) -> bool:
    tensors = [each for each in operands if isinstance(each, Handle)]
    storages = [each._alias.storage for each in tensors if each._alias]
    is_view = result._alias is not None and result._alias.storage in storages
    return is_view or any(result is each for each in tensors)


def is_small(specs: Sequence[Spec]) -> bool:
    """Whether NumPy's work on such operands costs less than the Python of a composite's body."""
    return sum([spec.numel for spec in specs]) <= _FEW_ELEMENTS


def _fresh_origin(tensor: Tensor) -> Tensor:
    """The same value with an edge of its own, so that operands that are one tensor stay apart."""
    if tensor._edge is not None and modes.grad:
        return tensor.clone()
    fresh = wrap(snapshot(tensor))
    fresh._edge = (Leaf(fresh), 0)
    return fresh


@dataclass(frozen=True, eq=False)
class Composite(Pure):
    """One way to call a `composite` function."""

    function: composite[..., Any]
    statics: dict[str, Any]
    absent: tuple[int, ...]  # the positions of the arguments that are None
    narrow: Dtype | None  # what autocast casts the operands to

    @property
    def name(self) -> str:
        return self.function.body.__name__.strip("_")

    def decompose(self, *operands: Any) -> Sequence[Tensor]:
        results = self.function.body(*self._arguments(operands), **self.statics)
        results = results if isinstance(results, tuple | list) else (results,)
        if not (results and all(isinstance(each, Handle) for each in results)):
            raise TypeError(f"the composite {self.name} must return a tensor, or a tuple of them")
        return results

    @property
    def has_own_gradient(self) -> bool:  # type: ignore[override]
        return self.function.custom_gradient is not None

    def pull_back(
        self, needed: Sequence[bool], grads: Sequence[Tensor | None], inputs: Sequence[Tensor]
    ) -> Sequence[Tensor | None]:
        if self.function.custom_gradient is None:
            return super().pull_back(needed, grads, inputs)
        arguments = self._arguments(inputs)
        found = self.function.custom_gradient(grads[0], *arguments, **self.statics)
        padded = [*found, *[None] * (len(arguments) - len(found))]
        return [grad for position, grad in enumerate(padded) if position not in self.absent]

    def _arguments(self, operands: Sequence[Any]) -> list[Any]:
        arguments = list(operands if self.narrow is None else cast_all(operands, self.narrow))
        for position in self.absent:
            arguments.insert(position, None)
        return arguments


@dataclass(frozen=True)
class Pullback(Pure):
    """The gradients of a pure op for its `needed` operands, from the operands and result grads."""

    forward: Pure
    needed: tuple[bool, ...]

    @property
    def name(self) -> str:
        return f"gradient of {self.forward.name}"

    def decompose(self, *operands: Tensor) -> Sequence[Tensor]:
        inputs, grads = operands[: len(self.needed)], operands[len(self.needed) :]
        found = self.forward.pull_back(self.needed, grads, inputs)
        return [
            autodiff.zeros_like(operand) if grad is None else grad
            for operand, grad, wanted in zip(inputs, found, self.needed)
            if wanted
        ]
