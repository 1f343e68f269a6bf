"""Turns a loop nest into one kernel, or two.

A long reduction is split among blocks, and a second kernel adds their partial totals in a fixed
order. If a row kernel has totals of columns too, each block takes many rows in turn, and a second
kernel adds those.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from singe._codegen.body import Body
from singe._codegen.kernel import Kernel, Tiling
from singe._codegen.lowering import Nest, Phase, Total, numbered
from singe._codegen.templates import ColumnsTemplate, PatchTemplate, Template
from singe._planner.schedule import Place
from singe._types import dtypes
from singe._types.index import Index, Variable
from singe._types.layout import row_major
from singe._types.spec import Spec

Tiler = Callable[[Nest], Tiling]


def render(nest: Nest, tiling: Tiling, tiler: Tiler, specialize: bool) -> list[Kernel]:
    """One kernel, or two if the tiling splits a reduction; `tiler` then tiles the second."""
    if nest.columns:
        first, second = _with_partial_columns(nest, Variable("block", tiling.splits))
    elif tiling.splits > 1 and nest.phases[0].totals:
        first, second = _with_partial_totals(nest, Variable("split", tiling.splits))
    else:
        single = PatchTemplate if tiling.patch else Template
        return [single(nest, tiling, specialize).kernel()]
    template = ColumnsTemplate if nest.columns else Template
    finishing = Template(second, tiler(second)._replace(splits=1), specialize)
    return [template(first, tiling, specialize).kernel(), finishing.kernel()]


def _with_partial_totals(nest: Nest, split: Variable) -> tuple[Nest, Nest]:
    (phase,) = nest.phases
    saving, second = _in_two_stages(phase.totals, phase.after, nest.kept, split)
    return replace(nest, phases=[replace(phase, after=saving)]), second


def _with_partial_columns(nest: Nest, block: Variable) -> tuple[Nest, Nest]:
    after = nest.phases[0].after_columns.sibling()
    for phase in nest.phases:
        after.lines += phase.after_columns.lines
        after.stores += phase.after_columns.stores
    saving, second = _in_two_stages(nest.columns, after, nest.reduced, block)
    phases = [replace(phase, after_columns=saving) for phase in nest.phases]
    return replace(nest, phases=phases), second


def _in_two_stages(
    totals: Sequence[Total], after: Body, loops: list[Variable], split: Variable
) -> tuple[Body, Nest]:
    """What stores one split's totals for each turn of `loops`, and the nest that merges them."""
    saving, loading, merging = after.sibling(), after.sibling(), []
    part, count = Variable("part", split.size), math.prod(each.size for each in loops)
    for total in totals:
        spec = Spec((split.size, count), dtypes.wide(total.dtype), None)
        partial = Place.fresh(spec, row_major(spec.shape))
        saving.store(partial, (Index.of(split), numbered(loops)), total.name)
        merging.append(
            total._replace(term=loading.load(partial, (Index.of(part), numbered(loops))))
        )
    return saving, Nest(loops, [part], [Phase(loading, after, merging)], count > 1, may_split=False)
