"""Module: a tree of parameters, buffers and submodules."""

from __future__ import annotations

import builtins
import textwrap
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, Self, Unpack

import singe
from singe import Tensor
from singe._compile import CompileOptions
from singe._ops.gradients import clear_grads
from singe.nn._conversion import Convertible
from singe.nn._hooks import Hooked, registration_hooks
from singe.nn._parameter import Buffer, Parameter
from singe.nn._state import Stateful

__all__ = ["Module"]

_REGISTRIES = ("_parameters", "_buffers", "_modules")


def _missing_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    """What the module computes. Call the module itself, so that its hooks run too."""
    raise NotImplementedError(f"{type(self).__name__} has no forward; define one to call it")


class Module(Hooked, Stateful, Convertible):
    """The base of every layer and model: define `forward`, and call the module."""

    call_super_init: ClassVar[bool] = False  # whether `__init__` goes on to a subclass's mixins
    training: bool
    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _modules: dict[str, Module | None]
    _non_persistent_buffers_set: set[str]  # buffers that stay out of the state dict
    _is_frozen: bool
    _computed: dict[str, Callable[[Module], Tensor]]  # attributes made anew on each read
    forward: Callable[..., Any] = _missing_forward

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__} gave arguments to Module, which takes none")
        Hooked.__init__(self)
        Stateful.__init__(self)
        vars(self).update({name: {} for name in (*_REGISTRIES, "_computed")})
        vars(self).update(training=True, _non_persistent_buffers_set=set(), _is_frozen=False)
        if self.call_super_init:
            super(Convertible, self).__init__(*args, **kwargs)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_transient" in state:  # a pickle of 0.1.0
            Stateful.__init__(self)
            state["_non_persistent_buffers_set"] = state.pop("_transient")
        vars(self).update(state)

    # Attributes

    def __getattr__(self, name: str) -> Any:
        attributes = self.__dict__
        if (  # a loop over the registries would be slower
            name in (members := attributes.get("_parameters", ()))
            or name in (members := attributes.get("_modules", ()))
            or name in (members := attributes.get("_buffers", ()))
        ):
            return members[name]
        if name in attributes.get("_computed", ()):
            return attributes["_computed"][name](self)
        if hasattr(type(self), name):  # a property raised; show its error and not ours
            return object.__getattribute__(self, name)
        hint = "" if "_modules" in attributes else "; call super().__init__() first"
        raise AttributeError(f"{type(self).__name__} has no attribute {name!r}{hint}")

    def __setattr__(self, name: str, value: Any) -> None:
        attributes = self.__dict__
        if name in attributes.get("_computed", ()):
            if (assign := getattr(self._computed[name], "assign", None)) is None:
                raise AttributeError(f"{name!r} is computed from other parameters; set those")
            assign(self, value)
        elif isinstance(value, Parameter) or name in attributes.get("_parameters", ()):
            self.register_parameter(name, value)
        elif isinstance(value, Module) or name in attributes.get("_modules", ()):
            self.add_module(name, value)
        elif isinstance(value, Buffer) or name in attributes.get("_buffers", ()):
            persistent = getattr(value, "persistent", name not in self._non_persistent_buffers_set)
            self.register_buffer(name, value, persistent)
        else:
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        for registry in _REGISTRIES:
            if name in getattr(self, registry):
                del getattr(self, registry)[name]
                return
        object.__delattr__(self, name)

    def __dir__(self) -> list[str]:
        members = [*self._parameters, *self._buffers, *self._modules, *self._computed]
        return [*super().__dir__(), *filter(str.isidentifier, members)]

    def _register(self, registry: str, name: str, value: Any, kind: builtins.type) -> None:
        if value is not None and not isinstance(value, kind):
            raise TypeError(
                f"{name!r} must be a {kind.__name__} or None, not {type(value).__name__}"
            )
        if not name or "." in name or name == "training" or hasattr(type(self), name):
            raise KeyError(
                f"{name!r} is empty, has a dot or is taken by the class; use another name"
            )
        for hook in list(registration_hooks[registry].values()):
            replacement = hook(self, name, value)
            value = value if replacement is None else replacement
        self._non_persistent_buffers_set.discard(name)
        for other in _REGISTRIES:
            if other != registry:
                getattr(self, other).pop(name, None)
        vars(self).pop(name, None)
        getattr(self, registry)[name] = value

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        """Add a parameter, as assigning one does. None holds its place."""
        self._register("_parameters", name, param, Parameter)

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Add state that is not trained. Unless `persistent` is false, it is in the state dict."""
        self._register("_buffers", name, tensor, Tensor)
        if not persistent:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        """Add a submodule, as assigning one does. None holds its place."""
        self._register("_modules", name, module, Module)

    register_module = add_module

    # The tree

    def named_modules(
        self, memo: set[Module] | None = None, prefix: str = "", remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Module]]:
        """This module and all below it, by dotted name, but for those in `memo`."""
        seen = set() if memo is None else memo
        if remove_duplicate and self in seen:
            return
        seen.add(self)
        yield prefix, self
        for name, child in self._modules.items():
            if child is not None:
                yield from child.named_modules(seen, _joined(prefix, name), remove_duplicate)

    def _named_members(
        self,
        get_members_fn: Callable[[Module], Iterable[tuple[str, Any]]],
        prefix: str = "",
        recurse: bool = True,
        remove_duplicate: bool = True,
    ) -> Iterator[tuple[str, Any]]:
        modules = (
            self.named_modules(prefix=prefix, remove_duplicate=remove_duplicate)
            if recurse
            else [(prefix, self)]
        )
        seen = set()
        for path, module in modules:
            for name, member in get_members_fn(module):
                if member is not None and not (remove_duplicate and id(member) in seen):
                    seen.add(id(member))
                    yield _joined(path, name), member

    def named_parameters(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """The parameters, by dotted name."""
        return self._named_members(
            lambda m: m._parameters.items(), prefix, recurse, remove_duplicate
        )

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """The buffers, by dotted name."""
        return self._named_members(lambda m: m._buffers.items(), prefix, recurse, remove_duplicate)

    def named_children(self) -> Iterator[tuple[str, Module]]:
        """The direct submodules, by name."""
        return self._named_members(lambda m: m._modules.items(), recurse=False)

    def parameters(self, recurse: bool = True) -> Iterator[Parameter]:
        """Each parameter once, even if it is tied."""
        return (parameter for _, parameter in self.named_parameters(recurse=recurse))

    def buffers(self, recurse: bool = True) -> Iterator[Tensor]:
        """Each buffer once."""
        return (buffer for _, buffer in self.named_buffers(recurse=recurse))

    def children(self) -> Iterator[Module]:
        """Each direct submodule once."""
        return (child for _, child in self.named_children())

    def modules(self) -> Iterator[Module]:
        """This module and all below it, each once."""
        return (module for _, module in self.named_modules())

    def get_submodule(self, target: str) -> Any:
        """The submodule, parameter or buffer with a dotted name."""
        found = self
        for name in filter(None, target.split(".")):
            found = getattr(found, name)
        return found

    get_parameter = get_buffer = get_submodule

    def set_submodule(self, target: str, module: Module, strict: bool = False) -> None:
        """Replace the submodule with a dotted name or, unless `strict`, add it."""
        path, _, name = target.rpartition(".")
        parent = self.get_submodule(path)
        if (strict or hasattr(parent, name)) and name not in parent._modules:
            raise AttributeError(f"{target!r} is not a submodule, so it can't be replaced")
        parent.add_module(name, module)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Call `fn` on every module, children first."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    # Modes

    def train(self, mode: bool = True) -> Self:
        """Switch to training or evaluation. Frozen modules stay in evaluation."""
        if mode not in (True, False):
            raise ValueError(f"train takes True or False, not {mode!r}")
        self.training = mode and not self._is_frozen
        for child in self.children():
            child.train(self.training)
        return self

    def eval(self) -> Self:
        """Switch to evaluation: no dropout, and batch norms use their running statistics."""
        return self.train(False)

    def freeze(self) -> Self:
        """Fix this module: no gradients, and evaluation mode whatever its parents are told."""
        self._is_frozen = True
        self.zero_grad()
        return self.requires_grad_(False).eval()

    def unfreeze(self) -> Self:
        """Undo `freeze`, here and below: all parameters get gradients, in training mode."""
        for module in self.modules():
            module._is_frozen = False
        return self.requires_grad_(True).train()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        """Turn gradients on or off for every parameter."""
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        """Drop every parameter's gradient, or else zero it in place."""
        clear_grads(self.parameters(), set_to_none)

    def compile(self, **options: Unpack[CompileOptions]) -> None:
        """Run every later call of this module under `jit`. The options are `singe.compile`'s."""
        self.__class__ = type(singe.compile(self, **options))

    # Printing

    def _get_name(self) -> str:
        return type(self).__name__

    def extra_repr(self) -> str:
        """The settings to print: by default, the plain public attributes."""
        plain = (bool, int, float, str, tuple)
        return ", ".join(
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if isinstance(value, plain) and not name.startswith("_") and name != "training"
        )

    def __repr__(self) -> str:
        if not self._modules:
            return f"{self._get_name()}({self.extra_repr()})"
        lines = [
            self.extra_repr(),
            *(f"({name}): {each!r}" for name, each in self._modules.items()),
        ]
        body = textwrap.indent("\n".join(filter(None, lines)), "  ")
        return f"{self._get_name()}(\n{body}\n)"


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name
