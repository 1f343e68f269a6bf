"""All that singe asks of one GPU, through CuPy. Work goes on CUDA's default stream."""

from __future__ import annotations

import contextlib
import functools
import statistics
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import runtime

from singe._backends.cuda import conditional, memsets
from singe._backends.cuda.function import OLDEST_FOR_EARLY_LAUNCH, Function
from singe._backends.cuda.graphs import Executable, Graph
from singe._backends.cuda.nvrtc import compile_cubin
from singe._backends.cuda.pools import Pools
from singe._backends.cuda.uploads import Docks, Ring, pinned
from singe._backends.cuda.words import Launcher, as_word
from singe._codegen.signature import FAULT
from singe._primitives.base import Array
from singe._types.shape import Shape

_NO_CHANGE = contextlib.nullcontext()
_LAPS_AT_ONCE = 64
_CYCLES_A_LAUNCH = 300_000  # about 0.2 ms, which is more than Python takes over one
_SPIN = """extern "C" __global__ void spin(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {}
}"""


class _Thread(threading.local):
    has_context = False


_thread = _Thread()


class Driver:
    xp: Any = cupy
    stream: Any = cupy.cuda.Stream.null
    peak_reserved = 0  # as of the last `trim`, the only thing that lowers `bytes_reserved`

    def __init__(self, index: int) -> None:
        properties = runtime.getDeviceProperties(index)
        self.name: str = properties["name"].decode()
        self.architecture: int = 10 * properties["major"] + properties["minor"]
        self.has_clusters = self.architecture >= 90
        self.multiprocessors: int = properties["multiProcessorCount"]
        self.version: int = runtime.runtimeGetVersion()
        self.index = index
        self._captured_events: list[Any] = []
        self._pools = Pools(self.trim)
        self.allocate = self._pools.allocate
        with self.current():
            self._capturing = cupy.cuda.Stream(non_blocking=True)
            self._side = cupy.cuda.Stream(non_blocking=True, priority=-1)  # lower goes first
            self._reading = cupy.cuda.Stream(non_blocking=True)
            self._ring, self._docks = Ring(self.stream), Docks(self.stream)
            self.fault = pinned(FAULT.nbytes).view(np.int64)  # so that reading it is free
            self.fault[:] = 0

    make_current = staticmethod(runtime.setDevice)
    device_count = staticmethod(runtime.getDeviceCount)

    def current(self) -> contextlib.AbstractContextManager[Any]:
        """A block in which this GPU is CUDA's current one."""
        if runtime.getDevice() != self.index:
            return cupy.cuda.Device(self.index)
        if not _thread.has_context:  # which a launch needs, and asking for the GPU does not give
            runtime.setDevice(self.index)
            _thread.has_context = True
        return _NO_CHANGE

    # Memory

    def free_and_total(self) -> tuple[int, int]:
        with self.current():
            return runtime.memGetInfo()

    def memory_bus(self) -> tuple[int, int]:
        """Its clock in kHz, and its width in bits."""
        attributes = runtime.cudaDevAttrMemoryClockRate, runtime.cudaDevAttrGlobalMemoryBusWidth
        clock, width = (runtime.deviceGetAttribute(each, self.index) for each in attributes)
        return clock, width

    def bytes_reserved(self) -> int:
        with self.current():
            return self._pools.bytes_reserved()

    def trim(self) -> None:
        self.peak_reserved = max(self.peak_reserved, self.bytes_reserved())
        self._docks.release()
        self._pools.trim()

    def copy(self, target: int, source: int, nbytes: int, stream: Any = None) -> None:
        runtime.memcpyAsync(
            target, source, nbytes, runtime.memcpyDeviceToDevice, stream.ptr if stream else 0
        )

    def upload(self, target: int, data: bytes | memoryview, overlaps: bool = False) -> None:
        """Copy bytes to the GPU: after its earlier work or, if it `overlaps`, during that work."""
        (self._docks if overlaps else self._ring).send(target, data)

    def download(self, source: int, nbytes: int, after: Any = None) -> Array:
        """Copy bytes from the GPU, once it has come to the event `after`, or else to the end."""
        data, stream = np.empty(nbytes, np.uint8), self.stream
        if after is not None:
            after.synchronize()
            stream = self._reading
        runtime.memcpyAsync(
            data.ctypes.data, source, nbytes, runtime.memcpyDeviceToHost, stream.ptr
        )
        stream.synchronize()
        return data

    def array_at(
        self, address: int, shape: Shape, dtype: np.dtype[Any], strides: Shape, owner: Any
    ) -> Any:
        """A CuPy array over memory of ours, which `owner` keeps alive."""
        memory = cupy.cuda.UnownedMemory(address, dtype.itemsize, owner, self.index)
        first = cupy.ndarray((1,), dtype, cupy.cuda.MemoryPointer(memory, 0))
        return cupy.lib.stride_tricks.as_strided(first, shape, strides)

    @staticmethod
    def address_of(array: Any) -> int:
        return int(array.data.ptr)

    # Work

    def compile(self, source: str) -> bytes:
        return compile_cubin(source, self.architecture)

    def load(self, code: bytes, names: Sequence[str]) -> list[Function]:
        module = cupy.cuda.Module()
        module.load(code)
        return [Function(module, name) for name in names]

    def _kernel(self, source: str, name: str) -> Function:
        return self.load(self.compile(source), [name])[0]

    def launched_early(self, kernel: Any) -> Launcher:
        """The same kernel, which in a graph may start before the one before it has ended."""

        def launch(blocks: int, threads: int, words: Sequence[int], stream: Any) -> None:
            is_early = stream is self._capturing and self._has_early_launches
            (kernel.launch_early if is_early else kernel)(blocks, threads, words, stream)

        return launch

    @functools.cached_property
    def _has_early_launches(self) -> bool:
        return self.architecture >= OLDEST_FOR_EARLY_LAUNCH and self.has_while_nodes

    def capture(self, enqueue: Callable[[Any], None]) -> Callable[[], None]:
        """Record what `enqueue(stream)` launches as one graph, and return what replays it."""
        events = self._captured_events = []
        graph = Graph.captured(enqueue, self._capturing)
        memsets.replace_memsets(graph.handle, lambda: self._zero)
        return Executable(graph, self.stream, events)

    @functools.cached_property
    def _zero(self) -> Function:
        return self._kernel(memsets.ZERO, "zero")

    @property
    def has_while_nodes(self) -> bool:
        return bool(min(self.version, runtime.driverGetVersion()) >= conditional.OLDEST_DRIVER)

    def capture_while(
        self, enqueue: Callable[[Any], None], flag: int, ends_on_fault: bool
    ) -> Callable[[], None]:
        """Like `capture`, but a replay starts again for as long as the bool at `flag` is true."""
        go_on, fault = self._go_on, self.fault.ctypes.data if ends_on_fault else 0

        def turn(condition: int) -> None:
            enqueue(self._capturing)
            go_on(1, 1, [as_word(np.uint64(condition)), flag, fault], self._capturing)

        graph = Graph()
        body = conditional.add_do_while(graph, turn, self._capturing)
        memsets.replace_memsets(body, lambda: self._zero)
        return Executable(graph, self.stream, [])

    @functools.cached_property
    def _go_on(self) -> Launcher:
        return self.launched_early(self._kernel(conditional.GO_ON, "go_on"))

    def record(self, stream: Any, is_timed: bool = False) -> Any:
        """An event after the work so far. In a graph, each replay records it again."""
        event = cupy.cuda.Event(disable_timing=not is_timed)
        if stream is self._capturing:
            self._captured_events.append(event)
            external = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
            (status,) = driver.cuEventRecordWithFlags(event.ptr, stream.ptr, external)
            if status:
                raise RuntimeError(f"CUDA can't record an event in a graph: {status!r}")
        else:
            event.record(stream)
        return event

    @staticmethod
    def milliseconds(start: Any, end: Any) -> float:
        end.synchronize()
        return float(cupy.cuda.get_elapsed_time(start, end))

    def fork(self, stream: Any, enqueue: Callable[[Any], None]) -> Callable[[], None]:
        """Start `enqueue(side)` after the work on `stream`. Returns what makes `stream` wait."""
        self._side.wait_event(stream.record())
        enqueue(self._side)
        return functools.partial(stream.wait_event, self._side.record())

    def synchronize(self) -> None:
        self.stream.synchronize()

    @functools.cached_property
    def _spin(self) -> Function:
        return self._kernel(_SPIN, "spin")

    def laps(self, calls: Sequence[Callable[[Any], None]]) -> Iterator[float]:
        """Run each `call(stream)` once, and give the seconds that the GPU spent on it."""
        for first in range(0, len(calls), _LAPS_AT_ONCE):
            chunk = calls[first : first + _LAPS_AT_ONCE]
            events = [cupy.cuda.Event() for _ in range(len(chunk) + 1)]
            # The GPU waits while Python gets ahead, so that it then never waits between kernels.
            # A callback could not do that: it needs the GIL, which cuDNN holds while it waits.
            self._spin(1, 1, [_CYCLES_A_LAUNCH * len(chunk)], self.stream)
            events[0].record(self.stream)
            for call, event in zip(chunk, events[1:]):
                call(self.stream)
                event.record(self.stream)
            events[-1].synchronize()
            yield from (ms / 1e3 for ms in map(cupy.cuda.get_elapsed_time, events, events[1:]))

    def seconds(self, enqueue: Callable[[Any], None], repeats: int = 4) -> float:
        """How long the GPU takes over what `enqueue(stream)` launches, without Python's share."""

        def repeated(stream: Any) -> None:
            for _ in range(repeats):
                enqueue(stream)

        replay, events = self.capture(repeated), [cupy.cuda.Event() for _ in range(4)]
        for event in events:
            replay()
            event.record(self.stream)
        events[-1].synchronize()
        laps = map(cupy.cuda.get_elapsed_time, events, events[1:])
        return float(statistics.median(laps)) / repeats / 1e3
