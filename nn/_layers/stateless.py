"""The base of layers that only hold the options of a function."""

import inspect
from collections.abc import Callable
from typing import Any, ClassVar, dataclass_transform

from singe import Tensor
from singe.nn._docstrings import docstring_for
from singe.nn._module import Module


@dataclass_transform(eq_default=False)
class Stateless(Module):
    """A layer that is declared like a dataclass, with the function that it calls.

    Its fields are its constructor's arguments, and are passed to the function by name; so is
    `training`, if the function takes it. Fields for tensors become buffers. Its docstring is the
    function's.
    """

    _fields: ClassVar[dict[str, inspect.Parameter]] = {}
    _options: ClassVar[list[str]]
    _function: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls, function: Callable[..., Any] | None = None) -> None:
        super().__init_subclass__()
        if not cls.__module__.startswith(__package__):
            return  # the annotations of a user's subclass are its own business
        cls._fields = cls._fields | _take_fields(cls)
        if function is not None:
            takes_mode = "training" in inspect.signature(function).parameters
            cls._options = [*cls._fields, "training"] if takes_mode else list(cls._fields)
            cls._function = staticmethod(function)
            cls.__init__ = _constructor(cls)  # type: ignore[method-assign]
            cls.__doc__ = docstring_for(cls, function)

    def __init__(self) -> None:
        """What a type checker sees of a layer with no fields."""
        super().__init__()

    def _finish(self) -> None:
        """Check or complete the options, once they are set."""

    def forward(self, *inputs: Any, **named: Any) -> Tensor | Any:  # max pooling may add indices
        cls = type(self)  # whose attributes are quicker to read
        options = {name: getattr(self, name) for name in cls._options}
        return cls._function(*inputs, **named, **options)


def _take_fields(cls: type) -> dict[str, inspect.Parameter]:
    """The annotated names. Their defaults leave the class, where they would hide buffers."""
    fields = {}
    for name, annotation in inspect.get_annotations(cls).items():
        default = vars(cls).get(name, inspect.Parameter.empty)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        fields[name] = inspect.Parameter(name, kind, default=default, annotation=annotation)
        if name in vars(cls):
            delattr(cls, name)
    return fields


def _constructor(cls: type[Stateless]) -> Callable[..., None]:
    instance = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    signature = inspect.Signature([instance, *cls._fields.values()])

    def __init__(self: Stateless, *args: Any, **kwargs: Any) -> None:
        Module.__init__(self)
        try:
            given = signature.bind(self, *args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{cls.__name__}({', '.join(cls._fields)}): {error}") from None
        for name, field in cls._fields.items():
            value = given.get(name, field.default)
            if field.annotation == Tensor | None:
                self.register_buffer(name, value)
            else:
                setattr(self, name, value)
        self._finish()

    __init__.__signature__ = signature  # type: ignore[attr-defined]
    return __init__
