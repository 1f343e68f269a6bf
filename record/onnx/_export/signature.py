"""A model's inputs and outputs as ONNX has them: flat lists of named tensors."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import singe
from singe import Tensor
from singe._ops.trees import with_leaves
from singe.record._errors import listing

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]

_SETTINGS = (type(None), int, float, str, enum.Enum, slice, singe.dtype, singe.device)


class Signature:
    """`examples` are the tensors among the arguments, and `axes` their dynamic axes' names."""

    def __init__(
        self,
        model: Any,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        input_names: Sequence[str],
        output_names: Sequence[str],
        dynamic_axes: DynamicAxes,
    ) -> None:
        if set(kwargs) <= set(input_names):  # so that none gets another's name
            kwargs = {name: kwargs[name] for name in input_names if name in kwargs}
        self._arguments = (tuple(args), dict(kwargs))
        named = dict(zip(_parameter_names(model, len(args)), args)) | dict(kwargs)
        self._leaves = [*_named_leaves("", named)]
        for name, leaf in self._leaves:
            if not isinstance(leaf, (Tensor, *_SETTINGS)):
                raise TypeError(
                    f"the argument {name!r} is of the type {type(leaf).__name__}, whose contents "
                    "the file would keep for ever; pass tensors, alone or in tuples, lists or dicts"
                )
        tensors = [(name, leaf) for name, leaf in self._leaves if isinstance(leaf, Tensor)]
        self.examples = _renamed("input", tensors, input_names, taken=output_names)
        if any(each.is_meta for each in self.examples.values()):
            raise ValueError("the example is on the meta device; give one that has values")
        self._output_names, self._dynamic_axes = output_names, dynamic_axes
        self.axes = {name: self.axes_of(name, each) for name, each in self.examples.items()}
        self.sizes = self._example_sizes()

    def arguments(self, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The example's arguments, with other tensors."""
        upcoming = iter(tensors)
        leaves = [next(upcoming) if isinstance(x, Tensor) else x for _, x in self._leaves]
        return with_leaves(self._arguments, leaves)

    def outputs(self, result: Any, warns: bool) -> dict[str, Tensor]:
        """The tensors and numbers in what the model returned."""
        tensors = []
        for name, leaf in _named_leaves("" if _fields(result) else "output", result):
            if isinstance(leaf, Tensor | int | float):
                tensors.append((name, leaf if isinstance(leaf, Tensor) else singe.tensor(leaf)))
            elif leaf is not None and warns:
                kind = type(leaf).__name__
                warnings.warn(f"the file leaves out the output {name!r}, a {kind}", stacklevel=2)
        if not tensors:
            raise TypeError("the model must return tensors, alone or in tuples, lists or dicts")
        outputs = _renamed("output", tensors, self._output_names, taken=[*self.examples])
        if unknown := [name for name in self._dynamic_axes if name not in self.examples | outputs]:
            raise ValueError(
                f"dynamic_axes names {listing(unknown)}, but the inputs are {[*self.examples]} "
                f"and the outputs {[*outputs]}; set input_names and output_names"
            )
        return outputs

    def axes_of(self, name: str, tensor: Any) -> dict[int, str]:
        """What `dynamic_axes` calls the axes of an input or an output."""
        given, rank = self._dynamic_axes.get(name, {}), len(tensor.shape)
        if isinstance(given, Sequence):
            given = {axis: f"{name}_dynamic_axes_{n}" for n, axis in enumerate(given, 1)}
        if not isinstance(given, Mapping) or not all(
            isinstance(axis, int) and isinstance(label, str) and label
            for axis, label in given.items()
        ):
            raise TypeError(f"dynamic_axes[{name!r}] must be like {{0: 'batch'}} or [0]")
        if strays := [axis for axis in given if not -rank <= axis < rank]:
            raise ValueError(f"dynamic_axes names axis {strays[0]} of {name!r}, which has {rank}")
        return {axis % rank: label for axis, label in given.items()}

    def _example_sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for name, example in self.examples.items():
            for axis, label in self.axes[name].items():
                if sizes.setdefault(label, example.shape[axis]) != example.shape[axis]:
                    raise ValueError(
                        f"the dynamic axis {label!r} has the size {sizes[label]}, but "
                        f"{example.shape[axis]} in {name!r}; give axes that differ different names"
                    )
        return sizes


def _parameter_names(model: Any, count: int) -> list[str]:
    try:
        parameters = inspect.signature(getattr(model, "forward", model)).parameters.values()
    except ValueError:  # a builtin
        parameters = {}.values()
    names = [each.name for each in parameters if each.kind <= each.POSITIONAL_OR_KEYWORD]
    declared = getattr(model, "input_names", names)  # as a model from `load_onnx` has
    return [*declared, *(f"input_{n}" for n in range(len(declared), count))][:count]


def _fields(node: Any) -> Mapping[Any, Any] | None:
    """The parts of a result whose parts have names."""
    if dataclasses.is_dataclass(node) and not isinstance(node, Mapping):
        return vars(node)
    return node._asdict() if hasattr(node, "_fields") else node if isinstance(node, dict) else None


def _named_leaves(name: str, node: Any) -> Iterator[tuple[str, Any]]:
    parts = _fields(node)
    if parts is None and not isinstance(node, tuple | list):
        yield name, node
        return
    for key, part in enumerate(node) if parts is None else parts.items():
        yield from _named_leaves(f"{name}_{key}" if name else str(key), part)


def _renamed(
    role: str, tensors: list[tuple[str, Tensor]], names: Sequence[str], taken: Sequence[str]
) -> dict[str, Tensor]:
    """The first have the given `names`, and the rest their own."""
    if len(names) > len(tensors):
        raise ValueError(f"{role}_names has {len(names)} names, for {len(tensors)} tensors")
    if twice := [name for name in names if [*names, *taken].count(name) > 1]:
        raise ValueError(f"inputs and outputs need different names, but two are {twice[0]!r}")
    named = {name: tensor for name, (_, tensor) in zip(names, tensors)}
    for name, tensor in tensors[len(names) :]:
        while name in named or name in taken:
            name += "_"
        named[name] = tensor
    return named
