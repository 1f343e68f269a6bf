"""Hooks around a module's forward and backward passes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, ParamSpec, Protocol, TypeVar

import singe
from singe import Tensor
from singe._ops.hooks import RemovableHandle
from singe.autograd import Function

Grads = tuple[Tensor | None, ...]
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result", covariant=True)


class _HasForward(Protocol[Arguments, Result]):
    """Tells a type checker that calling a module takes and gives what its `forward` does."""

    def forward(self, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result: ...
    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any: ...


class Hook(NamedTuple):
    function: Callable[..., Any]
    with_kwargs: bool = False
    always_call: bool = False

    def call(self, module: Hooked, args: Any, kwargs: dict[str, Any], *result: Any) -> Any:
        given = (args, kwargs) if self.with_kwargs else (args,)
        return self.function(module, *given, *result)


# The hooks of every module. Those around a call are in one dict, which is quick to test.
global_hooks: dict[int, tuple[str, Hook]] = {}
registration_hooks: dict[str, dict[int, Callable[..., Any]]]
registration_hooks = {"_parameters": {}, "_buffers": {}, "_modules": {}}


class Hooked:
    """The part of a Module that calls `forward`, between its hooks."""

    forward: Callable[..., Any]
    _forward_pre_hooks: dict[int, Hook]
    _forward_hooks: dict[int, Hook]
    _backward_pre_hooks: dict[int, Hook]
    _backward_hooks: dict[int, Hook]

    def __init__(self) -> None:
        kinds = ("forward_pre", "forward", "backward_pre", "backward")
        vars(self).update({f"_{kind}_hooks": {} for kind in kinds})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # PyTorch's `__call__` goes through `_call_impl`. Only a class that overrides it pays here.
        if cls._call_impl is not Hooked._call_impl and cls.__call__ is Hooked.__call__:
            cls.__call__ = _through_call_impl  # type: ignore[assignment, method-assign]

    def register_forward_pre_hook(
        self, hook: Callable[..., Any], *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, args)` before `forward`. What it returns replaces the arguments."""
        return RemovableHandle(self._forward_pre_hooks, Hook(hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callable[..., Any],
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> RemovableHandle:
        """Call `hook(module, args, result)` after `forward`. It may return another result."""
        return RemovableHandle(self._forward_hooks, Hook(hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_output)` in backward. It may return another `grad_output`."""
        return RemovableHandle(self._backward_pre_hooks, Hook(hook), prepend)

    def register_full_backward_hook(
        self, hook: Callable[..., Any], prepend: bool = False
    ) -> RemovableHandle:
        """Call `hook(module, grad_input, grad_output)`, which may return another `grad_input`."""
        return RemovableHandle(self._backward_hooks, Hook(hook), prepend)

    def __call__(
        self: _HasForward[Arguments, Result], *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> Result:
        own = self.__dict__  # attributes are slow to read where there is a __getattr__
        if (
            global_hooks
            or own.get("_forward_pre_hooks")
            or own.get("_forward_hooks")
            or own.get("_backward_pre_hooks")
            or own.get("_backward_hooks")
        ):
            return self._call_with_hooks(args, kwargs)
        return self.forward(*args, **kwargs)

    _call_impl = __call__

    def _hooks_for(self, kind: str) -> list[Hook]:
        """Every module's, and then its own."""
        everyones = [*global_hooks.values()]  # at once, since an export in another thread adds one
        shared = [hook for its_kind, hook in everyones if its_kind == kind]
        return [*shared, *getattr(self, f"_{kind}_hooks").values()]

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        watches_backward = bool(self._hooks_for("backward_pre") or self._hooks_for("backward"))
        waiting, result = self._hooks_for("forward"), None
        try:
            for hook in self._hooks_for("forward_pre"):
                new = hook.call(self, args, kwargs)
                if new is not None:
                    args, kwargs = new if hook.with_kwargs else (_as_tuple(new), kwargs)
            if watches_backward:
                watch = _BackwardWatch(self, args)
                args = _tapped(args, watch.on_input_grads)
            result = self.forward(*args, **kwargs)
            while waiting:
                new = waiting.pop(0).call(self, args, kwargs, result)
                result = result if new is None else new
        except Exception:
            for hook in waiting:
                if hook.always_call:
                    hook.call(self, args, kwargs, result)
            raise
        return watch.outputs(result) if watches_backward else result


def _through_call_impl(self: Hooked, *args: Any, **kwargs: Any) -> Any:
    return self._call_impl(*args, **kwargs)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


class _Tap(Function):
    """Passes tensors through, and hands their gradients, all at once, to a function."""

    @staticmethod
    def forward(ctx: Any, on_grads: Callable[[Grads], Grads], *tensors: Tensor) -> Any:
        ctx.on_grads = on_grads
        return tuple(each.clone() for each in tensors)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> Grads:
        return None, *ctx.on_grads(grads)


def _tracked(values: Sequence[Any]) -> list[int]:
    return [at for at, each in enumerate(values) if isinstance(each, Tensor) and each.requires_grad]


def _tapped(values: tuple[Any, ...], on_grads: Callable[[Grads], Grads]) -> tuple[Any, ...]:
    """`values`, such that backward calls `on_grads` with a gradient or None for each."""
    places, count = _tracked(values), len(values)
    if not places or not singe.is_grad_enabled():
        return values

    def on_tracked(grads: Grads) -> Grads:
        by_place = dict(zip(places, grads))
        new = on_grads(tuple(by_place.get(at) for at in range(count)))
        return tuple(new[at] for at in places)

    tapped = dict(zip(places, _Tap.apply(on_tracked, *(values[at] for at in places))))
    return tuple(tapped.get(at, each) for at, each in enumerate(values))


class _BackwardWatch:
    """Runs the backward hooks for one call of a module."""

    def __init__(self, module: Hooked, args: tuple[Any, ...]) -> None:
        self._module = module
        self._grad_output: Grads = ()
        self._count, self._has_tracked_input = len(args), bool(_tracked(args))

    def outputs(self, result: Any) -> Any:
        if not isinstance(result, Tensor | tuple):
            raise TypeError(
                f"backward hooks need a result that is a tensor or a tuple, "
                f"not a {type(result).__name__}"
            )
        tapped = _tapped(_as_tuple(result), self._on_output_grads)
        if isinstance(result, Tensor):
            return tapped[0]
        return getattr(result, "_make", tuple)(tapped)  # a named tuple keeps its class

    def _on_output_grads(self, grads: Grads) -> Grads:
        self._grad_output = grads = self._run("backward_pre", grads)
        if not self._has_tracked_input:
            self.on_input_grads((None,) * self._count)
        return grads

    def on_input_grads(self, grads: Grads) -> Grads:
        grad_output, self._grad_output = self._grad_output, ()
        return self._run("backward", grads, grad_output) if grad_output else grads

    def _run(self, kind: str, grads: Grads, *others: Grads) -> Grads:
        for hook in self._module._hooks_for(kind):
            new = hook.function(self._module, grads, *others)
            if new is not None and len(_as_tuple(new)) != len(grads):
                raise RuntimeError(f"a backward hook must return None or {len(grads)} gradients")
            grads = grads if new is None else _as_tuple(new)
        return grads
