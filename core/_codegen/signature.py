"""A kernel's parameters, which are gathered while its text is written."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path

from singe._codegen.body import Statement, c_literal, c_type
from singe._codegen.lowering import Nest
from singe._planner.schedule import Buffer, Place
from singe._types.index import Atom, Division, Index
from singe._types.spec import Number

Argument = Buffer | int | float

# Where kernels report a bad index: a flag, the index, the axis's size, and the serial number of the
# latest optimizer step before it.
FAULT = Buffer(32)


def prelude(backend_header: Path) -> str:
    """The text that comes before a backend's kernels."""
    return backend_header.read_text() + Path(__file__).with_name("prelude.h").read_text()


class Signature:
    """Unless it is to `specialize`, sizes are parameters, so one kernel serves many shapes."""

    def __init__(self, nest: Nest, specialize: bool) -> None:
        self.types: list[str] = []
        self.arguments: list[Argument] = []
        self._names: list[str] = []
        self._pointers: dict[Buffer, str] = {}
        self._specialize = specialize
        effects = (
            line for body in nest.bodies for line in body.lines if isinstance(line, Statement)
        )
        self.writes = {access.place.buffer for body in nest.bodies for access in body.stores}
        self.writes |= {line.place.buffer for line in effects if line.place}
        reaches = [end for index in nest.indices for end in (index.high, -index.low)]
        atoms = (atom for index in nest.indices for atom in index.atoms())
        reaches += [atom.dividend.high for atom in atoms if isinstance(atom, Division)]
        iterations = math.prod(loop.size for loop in (*nest.kept, *nest.reduced))
        self._is_small = all(reach < 2**30 for reach in (iterations, *reaches))

    def _add(self, type: str, name: str, argument: Argument) -> str:
        self.types.append(type)
        self._names.append(name)
        self.arguments.append(argument)
        return name

    def pointer(self, place: Place) -> str:
        if place.buffer not in self._pointers:
            type = f"{'' if place.buffer in self.writes else 'const '}{c_type(place.spec.dtype)}*"
            self._pointers[place.buffer] = self._add(type, f"p{len(self._pointers)}", place.buffer)
        return self._pointers[place.buffer]

    def constant(self, number: Number) -> str:
        if self._specialize or number in {0, 1}:
            return c_literal(number)
        type = "double" if isinstance(number, float) else "int64"
        return self._add(type, f"n{len(self._names)}", number)

    def size(self, number: int) -> str:
        if self._specialize:
            return c_literal(number)
        return f"offset({self._add('int64', f'n{len(self._names)}', number)})"

    def index(self, index: Index) -> str:
        terms = [
            self._atom(atom) if factor == 1 else f"{self._atom(atom)} * {self.size(factor)}"
            for atom, factor in index.terms.items()
        ]
        return " + ".join([*terms, self.size(index.constant)] if index.constant else terms) or "0"

    def _atom(self, atom: Atom) -> str:
        if not isinstance(atom, Division):
            return atom.name
        operator = "%" if atom.is_remainder else "/"
        dividend, divisor = self.index(atom.dividend), self.size(atom.divisor)
        return f"offset(counter({dividend}) {operator} counter({divisor}))"

    def function(self, lines: Iterable[str]) -> str:
        """The text that follows the function's name."""
        width = "small" if self._is_small else "large"
        body, depth = (
            [f"  typedef {width}_offset offset;", f"  typedef {width}_counter counter;"],
            1,
        )
        for line in lines:
            depth -= line.startswith("}")
            body.append("  " * depth + line)
            depth += line.endswith("{")
        if any(", fault)" in line for line in body):
            self._add("int64*", "fault", FAULT)
        parameters = (
            f"{type} __restrict__ {name}" if type.endswith("*") else f"{type} {name}"
            for type, name in zip(self.types, self._names)
        )
        header = ", ".join(["unsigned block", "unsigned thread", *parameters])
        return "\n".join([f"({header}) {{", *body, "}"])
