"""Rearranges a nest's very short loops for a GPU, such as those over a window's taps."""

from __future__ import annotations

import math
from collections.abc import Collection

from singe._codegen.body import Statement
from singe._codegen.lowering import Nest
from singe._types.index import Atom, Division, Variable
from singe._types.symbols import roughly

_SHORT, _FEW = 4, 8  # iterations
_WORTHWHILE = 1 << 20  # iterations of the whole nest
_SECTOR_BYTES = 32


def arrange_short_loops(nest: Nest) -> None:
    _share_rows(nest)
    if len(nest.phases) > 1 or nest.columns or nest.is_serial:
        return
    _unroll(nest, _choosing_a_part(nest))
    if math.prod(roughly(loop.size) for loop in (*nest.kept, *nest.reduced)) >= _WORTHWHILE:
        _fill_sectors(nest)
        _unroll(nest, _divided(nest))


def _is_short(loop: Variable) -> bool:
    return type(loop.size) is int and loop.size <= _SHORT


def _share_rows(nest: Nest) -> None:
    """Rows that read the same of the largest operand go side by side, to share its loads."""
    if nest.inner_is_kept or nest.columns:
        return
    largest = max(nest.accesses, key=lambda access: roughly(access.place.buffer.nbytes))
    nest.kept.sort(key=lambda loop: roughly(loop.size) <= _FEW and not largest.address.stride(loop))


def _fill_sectors(nest: Nest) -> None:
    """The short loops within a sector of the result go innermost, as only loads are cached."""
    stores = nest.phases[0].inside.stores
    if nest.reduced or len(stores) != 1:
        return
    strides = {loop: roughly(stores[0].address.stride(loop) or 0) for loop in nest.kept}
    most = _SECTOR_BYTES // stores[0].place.spec.dtype.itemsize
    within = [loop for loop in nest.kept if _is_short(loop) and 0 < strides[loop] < most]
    if 1 in map(strides.get, within) and strides[nest.kept[-1]] != 1:
        within.sort(key=strides.__getitem__, reverse=True)
        nest.kept = [*(loop for loop in nest.kept if loop not in within), *within]


def _unroll(nest: Nest, wanted: Collection[Atom]) -> None:
    """One thread runs these loops. The compiler then folds their indices and shares loads."""
    loops = nest.reduced or nest.kept
    short = [
        each for each in loops if each in wanted and _is_short(each) and each is not nest.inner
    ]
    if len(short) < len(loops) and math.prod(n.size for n in (*nest.unrolled, *short)) <= _SHORT:
        nest.unrolled += short
        loops[:] = [each for each in loops if each not in short]


def _divided(nest: Nest) -> set[Atom]:
    """As in a strided pool's gradient, where the remainder says which windows can overlap."""
    divisions = (a for index in nest.indices for a in index.atoms() if isinstance(a, Division))
    return {variable for each in divisions for variable in each.dividend.terms}


def _choosing_a_part(nest: Nest) -> set[Atom]:
    """As in a stack, such as that of an LSTM's gates' gradients, which have much in common."""
    lines = (line for line in nest.phases[0].inside.lines if isinstance(line, Statement))
    parts = (line.indices[0] for line in lines if line.is_bound and line.constants[0] == 1)
    return {variable for index in parts if len(index.terms) == 1 for variable in index.terms}
