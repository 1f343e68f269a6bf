"""Renders a body for several adjacent iterations at once, with vector loads and stores."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import cast

from singe._codegen.body import Access, Body, Statement, c_type
from singe._codegen.signature import Signature
from singe._types.device import CPU
from singe._types.dtypes import wide
from singe._types.index import Index, Variable
from singe._types.symbols import is_multiple, roughly

_CACHE_BYTES = 64 << 20  # more than a GPU's


def is_aligned_run(index: Index, inner: Variable, width: int) -> bool:
    """Whether `width` iterations of `inner` cover one aligned run of consecutive values."""
    return index.stride(inner) == 1 and (index - Index.of(inner)).is_multiple_of(width)


class Lanes:
    """`inner` runs from `first` through `width` lanes. What is the same in all is computed once."""

    def __init__(
        self,
        signature: Signature,
        inner: Variable | None,
        width: int,
        has_vectors: bool,
        is_streaming: bool = False,  # what is too large for the cache should leave it first
    ) -> None:
        self._signature, self._inner, self._width = signature, inner, width
        self._has_vectors = has_vectors and width > 1
        self._is_streaming = is_streaming

    def render(
        self,
        body: Body,
        may_store: str,
        given: Mapping[str, str] | None = None,
        last: Sequence[str] = (),
    ) -> list[str]:
        """`given` defines variables at the start of each lane, and `last` ends each lane."""
        inner, given = self._inner, given or {}
        if inner is None:
            stores = [self._store(store, may_store) for store in body.stores]
            lines = [*given.values(), *map(self._line, body.lines), *stores, *last]
            return ["const int lane = 0;", *lines] if given or last else lines
        varying = {inner.name, *given}
        before, each, after = [f"const offset {inner.name} = first;"], list(given.values()), []
        for line in body.lines:
            changes = _names(line) & varying
            if changes == {inner.name} and self._is_shared_bound(line):
                changes = set()
            if not changes and line.name:
                before.append(self._line(line))
                continue
            varying.add(line.name)
            if isinstance(line, Access) and changes == {inner.name} and self._is_vector(line):
                before.append(self._vector_load(line))
                each.append(f"const {_variable_type(line)} {line.name} = {line.name}s[lane];")
            elif (
                isinstance(line, Access) and changes == {inner.name} and self._is_guarded_row(line)
            ):
                start = f"or_zeros({' && '.join(line.guards)}, &{self._element(line)})"
                before.append(f"const auto* {line.name}s = {start};")
                each.append(
                    f"const {_variable_type(line)} {line.name} = widen({line.name}s[lane]);"
                )
            else:
                each.append(self._line(line))
        for number, store in enumerate(body.stores):
            may_overrun = store.is_added and not is_multiple(inner.size, self._width)
            if self._is_vector(store) and not may_overrun and varying.isdisjoint(store.guards):
                before.append(f"{self._vector_type(store)} out{number};")
                each.append(f"put(out{number}.lane[lane], {store.name});")
                after.append(self._vector_store(store, f"out{number}", may_store))
            else:
                each.append(self._store(store, may_store))
        return [
            *before,
            self._loop(inner),
            f"const offset {inner.name} = first + lane;",
            *each,
            *last,
            "}",
            *after,
        ]

    def _loop(self, inner: Variable) -> str:
        if is_multiple(inner.size, self._width):
            return f"LANES({self._width}) {{"
        return f"SOME_LANES({self._width}, {self._signature.size(inner.size)} - first) {{"

    def _is_vector(self, access: Access) -> bool:
        """A last vector may reach past the loop's end, but stays in its buffer's padding."""
        assert self._inner is not None
        return self._has_vectors and is_aligned_run(access.address, self._inner, self._width)

    def _is_guarded_row(self, load: Access) -> bool:
        """A CPU's compiler vectorizes no load whose guards are the same in all lanes."""
        assert self._inner is not None
        is_row = load.address.stride(self._inner) == 1
        return is_row and bool(load.guards) and load.place.spec.device is CPU

    def _is_shared_bound(self, line: Statement | Access) -> bool:
        assert self._inner is not None
        if not isinstance(line, Statement) or not line.is_bound:
            return False
        is_aligned = is_aligned_run(line.indices[0], self._inner, self._width)
        return is_aligned and is_multiple(cast(int, line.constants[0]), self._width)

    def _line(self, line: Statement | Access) -> str:
        signature = self._signature
        if isinstance(line, Access):
            type, text = _variable_type(line), f"widen({self._element(line)})"
            if line.guards:
                text = f"{' && '.join(line.guards)} ? {text} : {type}(0)"
            return f"const {type} {line.name} = {text};"
        fields = (*map(signature.index, line.indices), *map(signature.constant, line.constants))
        text = line.text.format(*fields, memory=line.place and signature.pointer(line.place))
        return f"const {line.type} {line.name} = {text};" if line.name else f"{text};"

    def _element(self, access: Access) -> str:
        start = self._signature.pointer(access.place)
        if self._is_streaming and roughly(access.place.buffer.nbytes) > _CACHE_BYTES:
            start = f"streaming({start})"
        return f"{start}[{self._signature.index(access.address)}]"

    def _store(self, store: Access, may_store: str) -> str:
        function = "atomic_sum(&" if store.is_added else "put("
        return f"{_if(may_store, store)} {function}{self._element(store)}, {store.name});"

    def _vector_store(self, store: Access, vector: str, may_store: str) -> str:
        slot = f"({self._vector_type(store)}*)&{self._element(store)}"
        text = f"atomic_sum({slot}, {vector})" if store.is_added else f"*{slot} = {vector}"
        return f"{_if(may_store, store)} {text};"

    def _vector_type(self, access: Access) -> str:
        return f"Vector<{c_type(access.place.spec.dtype)}, {self._width}>"

    def _vector_load(self, load: Access) -> str:
        type = f"Loaded<{c_type(load.place.spec.dtype)}, {self._width}>"
        text = f"*(const {type}*)&{self._element(load)}"
        if load.guards:
            text = f"{' && '.join(load.guards)} ? {text} : {type}()"
        return f"const {type} {load.name}s = {text};"


def _if(may_store: str, store: Access) -> str:
    return f"if ({' && '.join([may_store, *store.guards])})"


def _variable_type(access: Access) -> str:
    return c_type(wide(access.place.spec.dtype))


def _names(line: Statement | Access) -> set[str]:
    """The variables that a line reads."""
    if isinstance(line, Access):
        names, indices = set(line.guards), [line.address]
    else:
        names, indices = set(re.findall(r"\bt\d+\b", line.text)), list(line.indices)
    return names | {atom.name for i in indices for atom in i.atoms() if isinstance(atom, Variable)}
