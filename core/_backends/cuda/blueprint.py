"""A graph as compiled launches and library calls, in order. Its sizes may be symbols."""

from __future__ import annotations

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator

from singe._backends.cuda.batching import Work, batched, label
from singe._backends.cuda.gpu import Gpu
from singe._backends.cuda.launch import Launch
from singe._backends.cuda.libraries import has_choices
from singe._backends.cuda.sequencing import manners
from singe._backends.cuda.tuning import tuned_kernels
from singe._codegen.deduplication import Duplicates
from singe._codegen.lowering import lower
from singe._codegen.rendering import render
from singe._codegen.short_loops import arrange_short_loops
from singe._codegen.signature import FAULT
from singe._engine.program import Program
from singe._engine.updates import Gate
from singe._planner.arena import Packer
from singe._planner.demands import Demands
from singe._planner.graph import Graph
from singe._planner.masks import with_packed_masks
from singe._planner.node import Node
from singe._planner.schedule import Schedule, Step
from singe._primitives.indexed import Scatter
from singe._types.errors import OutOfMemoryError

_SERIAL_SCATTER = 32  # positions that one thread merges faster than atomics do


class Blueprint:
    """Each of `batches` is one library call, or else the kernels of its entry in `launches`."""

    def __init__(self, program: Program, specialize: bool, gpu: Gpu) -> None:
        self.gpu, self.specialize, self.settings = gpu, specialize, program.settings
        libraries = gpu.libraries
        graph = Graph(program, lambda call: libraries.supports(call, self.settings))
        spends_memory = specialize and not program.recompute  # a little, to move fewer bytes
        # In deterministic mode, a plan rounds alike whether it specializes or not.
        is_deterministic = self.settings.deterministic
        is_ragged = libraries.has_ragged_attention and not (specialize or is_deterministic)
        if spends_memory and not is_deterministic:
            graph.nodes = with_packed_masks(graph, graph.nodes)
        demands = Demands(is_gpu=True, is_ragged=is_ragged, keeps_casts=spends_memory)
        self.schedule = Schedule(graph, demands, in_place=True)
        self.overwrites, self.shared_results = (
            self.schedule.overwrites,
            self.schedule.shared_outputs,
        )
        self.index_checks = graph.index_checks()
        self.packer = Packer()
        casts, others = list[Work](), list[Work]()
        for work in self._works():
            is_cast = work.step.group.members[0] in self.schedule.kept_casts
            (casts if is_cast else others).append(work)
        self.batches = list(batched(casts, self.schedule))
        self.cast_count = len(self.batches)  # they come first, and a run may skip them
        self.batches += batched(others, self.schedule)
        chosen = manners(self.batches, self.schedule) if specialize else itertools.repeat(None)
        self.launches = {
            number: Launch([w.kernel for w in works if w.kernel], label(works), specialize, manner)
            for number, (works, manner) in enumerate(zip(self.batches, chosen))
            if works[0].kernel
        }

    def _works(self) -> Iterator[Work]:
        schedule, tiler = self.schedule, self.gpu.kernels.tiling
        duplicates = Duplicates(schedule)
        nests = {
            step: lower(step.group, schedule, self._is_serial) for step in duplicates.originals
        }
        every = [nest for each in nests.values() for nest in each]
        for nest in every:
            arrange_short_loops(nest)
        if self.specialize:
            tune = not self.settings.deterministic
            rendered = iter(tuned_kernels(every, self.gpu.kernels, tune, self._library_choices()))
        else:
            rendered = (render(nest, tiler(nest), tiler, specialize=False) for nest in every)
        written = {step: [k for _ in each for k in next(rendered)] for step, each in nests.items()}
        inputs = {place.buffer for place in schedule.inputs} | {*schedule.kept_casts.values()}
        for step in schedule.steps:
            if step.is_library_call:
                buffers = {place.buffer for place in step.places}
                yield Work(step, None, buffers, {place.buffer for place in step.writes})
            else:
                reports = {FAULT} if isinstance(step.call.op, Gate) else set()
                is_update = (
                    step.group.writes_in_place
                    and not step.group.pattern
                    and all(place.buffer in inputs for place in step.writes)
                )
                for kernel in duplicates.kernels(step, written):
                    yield Work(
                        step, kernel, set(kernel.buffers), kernel.writes | reports, is_update
                    )

    def _library_choices(self) -> Iterator[Callable[[], None]]:
        for step in self.schedule.steps:
            if step.is_library_call and has_choices(step.call):
                yield functools.partial(self._choose_ahead, step)

    def _choose_ahead(self, step: Step) -> None:
        """The plan will find this step's algorithm ready, or else fail at that step's line."""
        with contextlib.suppress(OutOfMemoryError):
            self.gpu.libraries.choice(step.call, step.places, self.settings, tune=True)

    def _is_serial(self, scatter: Node) -> bool:
        assert isinstance(scatter.op, Scatter)
        positions = scatter.inputs[2].spec.shape[scatter.op.axis]
        return self.settings.deterministic or positions <= _SERIAL_SCATTER
