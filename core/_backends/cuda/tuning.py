"""Chooses how to tile a plan's large reductions, by timing each way once on scratch memory."""

from __future__ import annotations

import functools
import itertools
import json
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from singe._backends import diskcache
from singe._backends.cuda.kernels import Kernels
from singe._backends.cuda.launch import Launch
from singe._backends.cuda.tiling import alternatives, iterations
from singe._codegen.kernel import Kernel, Tiling
from singe._codegen.lowering import Nest
from singe._codegen.rendering import render

_WORTH_TUNING = 16 << 20  # bytes
_SHORT = 8  # terms of a total, which one thread loads at once
_CLEAR_WIN = 0.97  # of the rule's time; a smaller gain may be noise


def tuned_kernels(
    nests: Sequence[Nest], loader: Kernels, tune: bool, meanwhile: Iterable[Callable[[], object]]
) -> list[list[Kernel]]:
    """The kernels of each nest. Without `tune`, the tiling is the one that the rule gives.

    It makes as many of the calls in `meanwhile` as there is time for while its trials compile.
    """

    def kernels(nest: Nest, tiling: Tiling) -> list[Kernel]:
        return render(nest, tiling, loader.tiling, specialize=True)

    chosen = [kernels(nest, loader.tiling(nest)) for nest in nests]
    keys = {
        number: f"{loader.driver.name} {loader.driver.version} {default[0].source}"
        for number, (nest, default) in enumerate(zip(nests, chosen))
        if tune and _is_worth_tuning(nest, default[0])
    }
    examples = {key: nests[number] for number, key in keys.items()}
    stored = {key: diskcache.read("tuning", key) for key in examples}
    best = {key: Tiling(*json.loads(text)) for key, text in stored.items() if text}
    trials = {
        key: {
            tiling: [Launch([kernel], "trial", True) for kernel in kernels(nest, tiling)]
            for tiling in alternatives(nest, loader.driver.multiprocessors)
        }
        for key, nest in examples.items()
        if key not in best
    }
    launches = (each for ways in trials.values() for way in ways.values() for each in way)
    with loader.compiling(launches) as is_busy:
        for chore in itertools.takewhile(lambda _: is_busy(), meanwhile):
            chore()
    for key, ways in trials.items():
        times = {tiling: _seconds(way, loader) for tiling, way in ways.items()}
        times[next(iter(times))] *= _CLEAR_WIN
        best[key] = min(times, key=times.__getitem__)
        diskcache.write("tuning", key, json.dumps(best[key]).encode())
    for number, key in keys.items():
        if best[key] != loader.tiling(nests[number]):
            chosen[number] = kernels(nests[number], best[key])
    return chosen


def _is_worth_tuning(nest: Nest, kernel: Kernel) -> bool:
    fits_scratch = all(access.address.low >= 0 for access in nest.accesses)
    is_large = sum(buffer.nbytes for buffer in kernel.buffers) >= _WORTH_TUNING
    is_long = iterations(nest.reduced) > _SHORT
    return bool(nest.phases[0].totals) and is_large and is_long and fits_scratch


def _seconds(launches: Sequence[Launch], loader: Kernels) -> float:
    """Every buffer is scratch, the one for faults too, since indices there are arbitrary."""
    buffers = {buffer for launch in launches for buffer in launch.buffers}
    scratch = {buffer: loader.driver.allocate(buffer.nbytes) for buffer in buffers}
    addresses = {buffer: memory.ptr for buffer, memory in scratch.items()}
    calls = [functools.partial(loader.enqueuer(launch), addresses) for launch in launches]

    def enqueue(stream: Any) -> None:
        for call in calls:
            call(stream)

    return loader.driver.seconds(enqueue, repeats=2)
