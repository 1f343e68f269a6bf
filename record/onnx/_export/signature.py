"""A model's inputs and outputs as ONNX has them: flat lists of named tensors."""

from __future__ import annotations

import copy
import dataclasses
import enum
import inspect
import operator
import warnings
from collections import UserDict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import singe
from singe import Tensor
from singe.record._errors import listing

DynamicAxes = Mapping[str, Mapping[int, str] | Sequence[int]]

_NUMBERS = (int, float, np.number, np.bool_)
_SETTINGS = (*_NUMBERS, type(None), str, enum.Enum, slice, singe.dtype, singe.device)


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
        leaves = [*_named_leaves("", named)]
        for name, leaf in leaves:
            if not isinstance(leaf, (Tensor, *_SETTINGS)):
                raise TypeError(
                    f"the argument {name!r} is of the type {type(leaf).__name__}, whose contents "
                    "the file would keep for ever; pass tensors, alone or in tuples, lists, dicts "
                    "or dataclasses"
                )
        tensors = [(name, leaf) for name, leaf in leaves if isinstance(leaf, Tensor)]
        self.examples = _renamed("input", tensors, input_names, taken=output_names)
        if any(each.is_meta for each in self.examples.values()):
            raise ValueError("the example is on the meta device; give one that has values")
        self._output_names, self._dynamic_axes = output_names, dynamic_axes
        self._left_out: set[str] = set()
        self.axes = {name: self.axes_of(name, each) for name, each in self.examples.items()}
        self.sizes = self._example_sizes()

    def arguments(self, tensors: Sequence[Tensor]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The example's arguments, with other tensors."""
        return _with_tensors(self._arguments, iter(tensors))

    def outputs(self, result: Any) -> dict[str, Tensor]:
        """The tensors and numbers in what the model returned."""
        tensors = []
        for name, leaf in _named_leaves("" if _fields(result) else "output", result):
            if isinstance(leaf, (Tensor, *_NUMBERS)):
                tensors.append((name, leaf if isinstance(leaf, Tensor) else singe.tensor(leaf)))
            elif leaf is not None and name not in self._left_out:
                self._left_out.add(name)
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
    """The parts of an argument or a result whose parts have names."""
    if isinstance(node, Mapping):
        return node
    if dataclasses.is_dataclass(type(node)):
        return {each.name: getattr(node, each.name) for each in dataclasses.fields(node)}
    return node._asdict() if isinstance(node, tuple) and hasattr(node, "_asdict") else None


def _with_tensors(node: Any, tensors: Iterator[Tensor]) -> Any:
    """A copy, whose tensors are the next ones, in the order of `_named_leaves`."""
    if isinstance(node, tuple | list):
        parts = [_with_tensors(each, tensors) for each in node]
        return node._make(parts) if hasattr(node, "_make") else type(node)(parts)
    if (fields := _fields(node)) is None:
        return next(tensors) if isinstance(node, Tensor) else node
    # The copy of another mapping might share its items with the caller's.
    new = copy.copy(node) if isinstance(node, dict | UserDict) or fields is not node else {}
    put = operator.setitem if fields is node else object.__setattr__  # a dataclass may be frozen
    for key, part in fields.items():
        put(new, key, _with_tensors(part, tensors))
    return new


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
        while not name or name in named or name in taken:
            name += "_"
        named[name] = tensor
    return named
