"""Stand-ins for a GPU's driver, under the real CUDA backend.

`Emulator` runs the generated CUDA source on the CPU, and library calls on NumPy. `Blueprints` runs
nothing: it is for counting launches and compiling them with NVRTC, from shapes alone.
"""

import contextlib
import ctypes
import itertools
import re
import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np

import singe
from singe._backends import cpu, cuda
from singe._backends.cpu import compiler
from singe._backends.cuda.algorithm import Algorithm
from singe._backends.cuda.backend import CudaBackend
from singe._engine.backend import backends
from singe._engine.handle import wrap
from singe._engine.modes import switched
from singe._engine.recorders import Recorder
from singe._engine.value import Value
from singe._types.spec import Spec

TENSOR_CORES = Path(cuda.__file__).with_name("tensor_cores.h").read_text()


def install(driver, name):
    """Make the device `name` use `driver`."""
    device = singe.device(name)
    backends[device] = backend = CudaBackend(device, driver)
    library = _NumpyLibrary(driver)
    backend.gpu.libraries._library_for = lambda op: library
    backend.gpu.libraries._nccl = library
    return device


class _NumpyLibrary:
    version = 0

    def __init__(self, driver):
        self._driver = driver

    def algorithms(self, call, places, settings, first):
        def enqueue(addresses, workspace, stream):
            self._driver.submit(stream, lambda: self._run(call, places, addresses))

        return iter([Algorithm(0, 0, enqueue)])

    def _run(self, call, places, addresses):
        arrays = []
        for place, address in zip(places, addresses):
            strides = [stride * place.spec.dtype.itemsize for stride in place.layout.strides]
            arrays.append(
                Emulator.array_at(address, place.spec.shape, place.spec.dtype.dtype, strides)
            )
        operands, outputs = arrays[: len(call.inputs)], arrays[len(call.inputs) :]
        host = singe.device("cpu")
        tensors = [wrap(Value(Spec(a.shape, singe.dtype(a.dtype), host), a)) for a in operands]
        with switched(recorder=Recorder(), grad=False, autocast=None):
            results = singe._engine.dispatch.apply_all(call.op, tensors)
        for output, result in zip(outputs, results):
            output[...] = result.numpy()


class Blueprints:
    name, architecture, multiprocessors = "no GPU", 90, 132
    xp, stream, version, index = np, None, 0, 0
    has_while_nodes = has_clusters = False

    def __init__(self):
        self.fault = np.zeros(4, np.int64)
        self.sources = []
        self._addresses = itertools.count(1 << 40, 1 << 40)

    def allocate(self, nbytes):
        return SimpleNamespace(ptr=next(self._addresses))

    def free_and_total(self):
        return 79 << 30, 80 << 30

    def memory_bus(self):
        return 2_619_000, 5120

    def compile(self, source):
        self.sources.append(source)

    def load(self, code, names):
        return [lambda *args: None] * len(names)

    def launched_early(self, kernel):
        return kernel

    def download(self, source, nbytes, after=None):
        return np.zeros(nbytes, np.uint8)

    def capture(self, enqueue):
        return lambda: None

    def seconds(self, enqueue, repeats):
        return 0.0

    def laps(self, calls):
        return [call(None) or 1e-6 for call in calls]

    def current(self):
        return contextlib.nullcontext()

    def submit(self, *args):
        pass

    copy = upload = trim = synchronize = record = submit


class Emulator(Blueprints):
    name, multiprocessors = "an emulated GPU", 4

    def __init__(self):
        super().__init__()
        self.captures = 0

    def allocate(self, nbytes):
        memory = np.full(-(-nbytes // 512) * 512 + 512, 0xFF, np.uint8)  # NaN, if read unwritten
        return SimpleNamespace(ptr=-(-memory.ctypes.data // 512) * 512, memory=memory)

    def submit(self, stream, work):
        """A stream is None, for work that runs now, or the list that is being captured."""
        work() if stream is None else stream.append(work)

    def capture(self, enqueue):
        self.captures += 1
        enqueue(graph := [])
        return lambda: [work() for work in graph]

    def copy(self, target, source, nbytes, stream=None):
        self.submit(stream, lambda: ctypes.memmove(target, source, nbytes))

    def upload(self, target, data, overlaps=False):
        ctypes.memmove(target, bytes(data), len(data))

    def download(self, source, nbytes, after=None):
        return np.frombuffer(bytearray(ctypes.string_at(source, nbytes)), np.uint8)

    @staticmethod
    def array_at(address, shape, dtype, strides, owner=None):
        first = np.frombuffer(
            (ctypes.c_char * dtype.itemsize).from_address(address), f"V{dtype.itemsize}"
        )
        return np.lib.stride_tricks.as_strided(first, shape, strides).view(dtype)

    @staticmethod
    def address_of(array):
        return array.ctypes.data

    def trim(self):
        pass

    synchronize = trim

    def compile(self, source):
        shared = source[source.index("// What every generated kernel") :]
        shared = shared.replace(TENSOR_CORES, Path(__file__).with_name("warps.h").read_text())
        headers = (Path(cpu.__file__).with_name("cpu.h"), Path(__file__).with_name("emulator.h"))
        entries = []
        for name in re.findall(r"__launch_bounds__\([\d, ]+\)\s(\w+)", source):
            own = source[source.index(name) : source.rindex(name)]
            has_barriers = "across<" in own or name.startswith(
                ("depthwise_filter", "masked_", "chunk_")
            )
            entries.append(
                f'extern "C" void run_{name}(int64* words, int count, int blocks, int threads) {{'
                f"check_count({name}, count);"
                f"launch([](const int64* words) {{ call({name}, words); }}, "
                f"words, blocks, threads, {int(has_barriers)}); }}"
            )
        options = '#undef _FORTIFY_SOURCE\n#pragma GCC optimize "O1"'
        parts = [options, *(header.read_text() for header in headers)]
        # Without a namespace, modules would share the static variables of their templates.
        return compiler.load("\n".join([*parts, "namespace {", shared, "}", *entries]))

    def load(self, library, names):
        def kernel(function):
            def launch(blocks, threads, words, stream):
                packed = struct.pack(f"{len(words)}q", *words)
                self.submit(stream, lambda: function(packed, len(words), blocks, threads))

            return launch

        return [kernel(library[f"run_{name}"]) for name in names]
