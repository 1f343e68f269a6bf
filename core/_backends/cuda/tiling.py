"""How a loop nest is spread over a GPU's lanes, threads and blocks."""

from __future__ import annotations

import math
from collections.abc import Sequence

from singe._codegen.body import Access
from singe._codegen.kernel import Tiling
from singe._codegen.lanes import is_aligned_run
from singe._codegen.lowering import Nest
from singe._types.index import Variable
from singe._types.symbols import roughly

THREADS = 256  # a block's usual size, which lets small kernels share a launch
_THREADS_A_MULTIPROCESSOR = 1024  # that keep enough loads in flight
_COLUMNS_A_THREAD = 8
_LONG_BODY, _FEW_ELEMENTS = 24, 1 << 17  # statements; and so few that a GPU does them all at once
_MOST_LOADED_BYTES = 384  # by a thread at once, or it would run out of registers
_LONG_ROW = 1 << 15  # elements; past this, the fewer rows in flight, the more of each stays cached
_WARP = 32
_CROSSWISE = 8  # threads of a warp that go along a transposed operand; the rest go along the others


def tiling(nest: Nest, multiprocessors: int) -> Tiling:
    if nest.columns:
        return _with_columns(nest, _COLUMNS_A_THREAD, 3 * multiprocessors)
    rule = _tiling(nest, _lanes(nest), multiprocessors)
    kept = iterations(nest.kept)
    is_narrow = nest.inner_is_kept and rule.splits == 1 and kept < 8 * rule.lanes * multiprocessors
    # A few wide threads would each wait for one load after another.
    return _tiling(nest, 1, multiprocessors) if is_narrow and nest.reduced else rule


def _tiling(nest: Nest, lanes: int, multiprocessors: int) -> Tiling:
    kept, reduced = (iterations(loops, nest.inner, lanes) for loops in (nest.kept, nest.reduced))
    if reduced == 1 or nest.is_serial:
        return Tiling(lanes, THREADS, has_vectors=True, patch=_patch(nest, lanes))
    wanted = multiprocessors * _THREADS_A_MULTIPROCESSOR
    sharers = _power_below(max(wanted // kept, 1))  # of one total, to fill the GPU
    if nest.inner_is_kept:
        side_by_side = min(_power_above(kept), 32 if lanes > 1 else 8)  # at least a memory sector
        threads = min(sharers, _power_above(reduced), THREADS // side_by_side)
    else:
        threads = max(sharers, _WARP, _power_below(max(reduced // 4, 1)) if reduced > 512 else 1)
        if len(nest.phases) > 1 and reduced <= 4 * _WARP <= kept:
            threads = _WARP  # which needs no barriers, so a row stays in registers
        threads = min(threads, _power_above(reduced), THREADS if reduced <= 4 * THREADS else 1024)
    splits = 1
    may_split = nest.may_split and len(nest.phases) == 1
    if may_split and sharers > threads and reduced > 32 * min(threads, THREADS):
        threads = min(threads, THREADS)
        splits = max(1, min(wanted // kept // threads, reduced // (4 * threads)))
    return Tiling(
        lanes, max(THREADS // threads, 1), threads, splits, has_vectors=True, is_interleaved=True
    )


def _with_columns(nest: Nest, columns_a_thread: int, blocks: int) -> Tiling:
    """Few enough blocks to run all at once, each of which takes rows in turn."""
    lanes = _lanes(nest)
    steps = iterations(nest.reduced, nest.inner, lanes)
    threads = _power_above(-(-steps * lanes // columns_a_thread))
    threads = min(max(threads, min(_power_above(steps), _WARP)), 512)
    return Tiling(
        lanes, max(THREADS // threads, 1), threads, blocks, has_vectors=True, is_interleaved=True
    )


def alternatives(nest: Nest, multiprocessors: int) -> list[Tiling]:
    """The rule's tiling of a reduction, and then its neighbours, for timing to choose from.

    A total belongs to one thread, a warp, a block (through shared memory) or many blocks.
    """
    rule = tiling(nest, multiprocessors)
    if _transposed(nest):
        others = [_crosswise(nest, rule, threads) for threads in (THREADS, 2 * THREADS)]
    elif nest.columns:
        choices = ((1, 2), (1, 4), (2, 2), (2, 3))
        others = [
            _with_columns(nest, n * _COLUMNS_A_THREAD, m * multiprocessors) for n, m in choices
        ]
    elif rule.splits > 1:
        others = [
            rule._replace(splits=max(rule.splits // 2, 1)),
            rule._replace(splits=rule.splits * 2),
        ]
    elif nest.phases[1:] and iterations(nest.reduced) > _LONG_ROW:
        others = [rule._replace(reduced_threads=1024 // n, resident_blocks=n) for n in (1, 2)]
    else:
        most = THREADS if nest.inner_is_kept else 1024
        counts = (
            min(max(count, 1), most)
            for count in (rule.reduced_threads // 4, rule.reduced_threads * 4)
        )
        others = [
            rule._replace(kept_threads=max(THREADS // n, 1), reduced_threads=n) for n in counts
        ]
    return list(dict.fromkeys([rule, *others]))


def _transposed(nest: Nest) -> list[Access]:
    """Large accesses along another loop than the innermost. Each thread meets another sector."""
    inner, crossing, count = nest.inner, nest.crossing, iterations([*nest.kept, *nest.reduced])
    if not (inner and crossing) or roughly(crossing.size) < _CROSSWISE or count <= _FEW_ELEMENTS:
        return []
    return [
        access
        for access in nest.accesses
        if 4 * roughly(access.place.spec.numel) > count
        and roughly(access.address.stride(crossing) or 0) == 1
        and roughly(access.address.stride(inner) or 0) >= _CROSSWISE
    ]


def _patch(nest: Nest, lanes: int) -> int:
    """The shape favours the stores, which must fill their sectors, as only loads are cached."""
    if nest.reduced or not (transposed := _transposed(nest)):
        return 0
    elements = 8 if any(each in transposed for each in nest.phases[0].inside.stores) else 32
    return elements // lanes if nest.kept[-1].size > elements else 0


def _crosswise(nest: Nest, rule: Tiling, threads: int) -> Tiling:
    """A reduction whose warps each cover a patch of both its kept and its reduced loops."""
    seats = _WARP // _CROSSWISE if nest.inner_is_kept else _CROSSWISE
    ranks, splits = threads // seats, rule.splits
    if nest.columns and iterations(nest.reduced) > 4 * _COLUMNS_A_THREAD * ranks:
        return rule  # their totals would not fit in registers
    if not nest.columns and splits > 1:
        splits = max(splits * rule.reduced_threads // ranks, 1)
    return rule._replace(
        kept_threads=seats, reduced_threads=ranks, splits=splits, is_crosswise=True
    )


def _lanes(nest: Nest) -> int:
    """Enough for 16-byte accesses to most of the bytes, or fewer if those aren't aligned."""
    inner = nest.inner
    if inner is None or iterations([*nest.kept, *nest.reduced]) < 16384:
        return 1
    is_long = sum(len(body.lines) for body in nest.bodies) > _LONG_BODY
    if is_long and iterations([*nest.kept, *nest.reduced]) <= _FEW_ELEMENTS:
        return 1  # fetching each instruction once would take longer than the loads do
    runs = [access for access in nest.accesses if access.address.stride(inner) == 1]
    if not runs:
        return 1
    largest = max(roughly(access.place.spec.numel) for access in runs)
    heavy = [access for access in runs if 4 * roughly(access.place.spec.numel) > largest]
    sizes = [access.place.spec.dtype.itemsize for access in heavy]
    lanes = 8 if 2 * sum(size for size in sizes if size <= 2) >= sum(sizes) else 4
    while lanes > 1 and (
        lanes > roughly(inner.size)
        or lanes * sum(sizes) > _MOST_LOADED_BYTES * len(nest.phases)
        or 2 * sum(is_aligned_run(a.address, inner, lanes) for a in heavy) < len(heavy)
    ):
        lanes //= 2
    return lanes


def iterations(loops: Sequence[Variable], inner: Variable | None = None, lanes: int = 1) -> int:
    """How often the body of nested loops runs, if `inner` does `lanes` at once."""
    return math.prod(-(-roughly(loop.size) // (lanes if loop is inner else 1)) for loop in loops)


def _power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _power_below(number: int) -> int:
    return 1 << (number.bit_length() - 1)
