"""The generated kernels that one GPU has loaded."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from singe._backends.cuda.launch import Launch, module_source
from singe._backends.cuda.tiling import tiling
from singe._backends.cuda.words import Launcher, as_word
from singe._codegen.kernel import Tiling
from singe._codegen.lowering import Nest
from singe._planner import debug
from singe._planner.schedule import Buffer
from singe._planner.symbolic import Fill
from singe._types.symbols import Symbol

if TYPE_CHECKING:
    from singe._backends.cuda.driver import Driver

Addresses = dict[Buffer, int]

_MODULE_CHARACTERS = 24_000  # of source: modules cost time to start, but compile side by side


class Kernels:
    def __init__(self, driver: Driver) -> None:
        self.driver = driver
        self.loaded: dict[str, Launcher] = {}
        self._handwritten: dict[str, Launcher] = {}  # by source

    def tiling(self, nest: Nest) -> Tiling:
        return tiling(nest, self.driver.multiprocessors)

    @contextlib.contextmanager
    def compiling(self, launches: Iterable[Launch]) -> Iterator[Callable[[], bool]]:
        """Compile on other threads during the block. After it, the launches can be enqueued.

        The block gets a function that says whether they are still compiling.
        """
        modules: list[list[Launch]] = []
        for launch in {
            each.name: each for each in launches if each.name not in self.loaded
        }.values():
            if not modules or sum(len(each.source) for each in modules[-1]) > _MODULE_CHARACTERS:
                modules.append([])
            modules[-1].append(launch)
            if debug.level() >= 3:
                debug.show(launch.source)
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            codes = [pool.submit(self.driver.compile, module_source(each)) for each in modules]
            yield lambda: not all(code.done() for code in codes)
            for module, code in zip(modules, codes):
                names = [launch.name for launch in module]
                self.loaded.update(zip(names, self.driver.load(code.result(), names)))

    def handwritten(self, source: str, name: str, starts_early: bool) -> Launcher:
        """The kernel `name` of a whole module. It compiles on another thread until it is called."""
        if source not in self._handwritten:
            pool = ThreadPoolExecutor(1)
            code = pool.submit(self.driver.compile, source)
            pool.shutdown(wait=False)

            @functools.cache
            def load() -> Launcher:
                (kernel,) = self.driver.load(code.result(), [name])
                return self.driver.launched_early(kernel) if starts_early else kernel

            self._handwritten[source] = lambda *launch: load()(*launch)
        return self._handwritten[source]

    def enqueuer(
        self, launch: Launch, fill: Fill = lambda number: number
    ) -> Callable[[Addresses, Any], None]:
        """What puts a compiled launch on a stream."""
        kernel = self.loaded[launch.name]
        if launch.manner.starts_early:
            kernel = self.driver.launched_early(kernel)
        filled = (fill(each) if type(each) is Symbol else each for each in launch.arguments)
        arguments: list[Any] = [as_word(x) if isinstance(x, float) else x for x in filled]
        blocks, threads = fill(launch.blocks), launch.threads

        def enqueue(addresses: Addresses, stream: Any) -> None:
            words: list[Any] = [*map(addresses.get, arguments, arguments)]  # buffers to addresses
            kernel(blocks, threads, words, stream)

        return enqueue
