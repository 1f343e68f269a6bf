import pytest

import singe
from singe._backends.cpu import backend as cpu_backend
from singe._backends.cpu.compiler import find_compiler
from singe._backends.cuda import tiling
from singe._engine.backend import backend_of
from singe._engine.modes import modes
from support import emulator

GPU = "cuda" if singe.cuda.is_available() else "emulated"


@pytest.fixture(scope="session")
def emulated():
    return emulator.install(emulator.Emulator(), "cuda:90")


@pytest.fixture
def gpu(request):
    """The real GPU or, where there is none, the CUDA backend on an emulated one."""
    if GPU == "cuda":
        return singe.device("cuda")
    if find_compiler() is None:
        pytest.skip("emulating a GPU needs a C++ compiler")
    return request.getfixturevalue("emulated")


@pytest.fixture
def runs(gpu, monkeypatch):
    """Each program that the GPU has been asked to run, with its recurrence."""
    backend, found = backend_of(gpu), []
    modes.recorder.flush()
    backend.plans.clear()
    plan = backend.plan
    monkeypatch.setattr(backend, "plan", lambda *asked: found.append(asked) or plan(*asked))
    return found


@pytest.fixture(params=["numpy", "compiled", GPU])
def target(request, monkeypatch):
    """A device, for each of the three ways that a plan can run."""
    if request.param == GPU:
        device = request.getfixturevalue("gpu")
    else:
        if request.param == "compiled" and find_compiler() is None:
            pytest.skip("there is no C++ compiler")
        size = 0 if request.param == "compiled" else float("inf")
        monkeypatch.setattr(cpu_backend, "COMPILE_FROM", size)
        device = singe.device("cpu")
    backend_of(device).plans.clear()
    yield device
    backend_of(device).plans.clear()


@pytest.fixture
def choose_tiling(gpu, monkeypatch):
    """Gives each reduction a numbered one of its alternatives, and lists all that were taken."""
    backend, taken = backend_of(gpu), []

    def choose(number):
        def chosen(nest):
            ways = tiling.alternatives(nest, backend.driver.multiprocessors)
            taken.append(ways[min(number, len(ways) - 1) if nest.reduced else 0])
            return taken[-1]

        monkeypatch.setattr(backend.gpu.kernels, "tiling", chosen)
        return taken

    backend.plans.clear()
    yield choose
    backend.plans.clear()
