import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest

from singe.data import DataLoader, IterableDataset, MappedDataset, get_worker_info


def loader_of(function, length=8, **options):
    return DataLoader(MappedDataset(range(length), function), **{"num_workers": 2} | options)


@pytest.fixture(autouse=True)
def no_worker_is_left():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize(
    ("die", "cause"),
    [(lambda: os._exit(3), "exit code 3.*fork"), (lambda: signal.raise_signal(9), "SIGKILL")],
)
def test_a_dead_worker_raises(die, cause):
    with pytest.raises(RuntimeError, match=f"worker 1 .* died with .*{cause}"):
        list(loader_of(lambda index: die() if index == 3 else index))


def test_timeout():
    with pytest.raises(RuntimeError, match="timed out"):
        list(loader_of(lambda _: time.sleep(60), timeout=0.1))


def test_workers_load_ahead_but_no_further_than_asked():
    loaded = multiprocessing.Semaphore(0)
    batches = iter(loader_of(lambda _: loaded.release() or 0, length=50, prefetch_factor=3))
    next(batches)
    assert all(loaded.acquire(timeout=20) for _ in range(1 + 2 * 3))
    assert not loaded.acquire(timeout=0.1)
    batches.close()


def test_large_batches_arrive_whole():
    ramp = np.arange(1_100_001, dtype=np.int32)
    loader = loader_of(lambda index: (ramp + index, index, ramp - index), length=4, batch_size=2)
    for rising, indices, falling in list(loader):
        rising += 1
        np.testing.assert_array_equal(rising.numpy(), ramp + indices.numpy()[:, None] + 1)
        np.testing.assert_array_equal(falling.numpy(), ramp - indices.numpy()[:, None])


def test_worker_info_and_init():
    started = []
    loader = loader_of(
        lambda _: (get_worker_info().id, get_worker_info().num_workers, *started),
        length=4,
        batch_size=None,
        worker_init_fn=started.append,
    )
    assert list(loader) == [[0, 2, 0], [1, 2, 1]] * 2
    assert get_worker_info() is None


def test_a_stream_that_shards_itself_is_read_exactly_once():
    class Sharded(IterableDataset):
        def __iter__(self):
            worker = get_worker_info()
            return iter(range(worker.id, 5, worker.num_workers))

    assert list(DataLoader(Sharded(), None, num_workers=3)) == [0, 1, 2, 3, 4]


def test_persistent_workers_stay_and_others_do_not():
    for persistent in (True, False):
        loader = loader_of(lambda _: os.getpid(), batch_size=None, persistent_workers=persistent)
        assert len({*loader, *loader}) == (2 if persistent else 4)


def test_failures_outside_the_dataset_reach_the_loop():
    with pytest.raises(ZeroDivisionError):
        list(loader_of(abs, worker_init_fn=lambda _: 1 / 0))
    with pytest.raises(TypeError, match="pickle"):
        list(loader_of(abs, collate_fn=lambda _: threading.Lock()))


def test_workers_outlast_signals_sent_to_the_whole_group():
    def signalled(index):
        signal.raise_signal(signal.SIGINT)
        signal.raise_signal(signal.SIGTERM)
        return index

    assert list(loader_of(signalled, length=3, batch_size=None)) == [0, 1, 2]


def test_spawned_workers():
    loader = loader_of(abs, length=3, batch_size=3, num_workers=1, multiprocessing_context="spawn")
    assert [batch.tolist() for batch in loader] == [[0, 1, 2]]


@pytest.mark.parametrize("ending", ["os.kill(os.getpid(), 9)", "pass"])
def test_busy_workers_end_with_their_parent(ending):
    program = f"""
import os, time
from singe.data import DataLoader, MappedDataset
slow = MappedDataset(range(9), lambda index: time.sleep(600 * index) or index)
batches = iter(DataLoader(slow, num_workers=2, multiprocessing_context="fork"))
print(next(batches).item(), flush=True)
{ending}
"""
    # The output ends only when every worker has let go of it.
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60)
    assert (result.stdout, result.stderr) == (b"0\n", b"")


def test_only_workers_prefetch():
    assert [DataLoader([1], num_workers=count).prefetch_factor for count in (0, 1)] == [None, 2]


def test_a_python_without_memfd_create(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    large = loader_of(lambda index: np.full(2**21, index), length=2)
    assert [batch[0, -1].item() for batch in large] == [0, 1]


def test_importing_needs_nothing_that_windows_lacks():
    program = """
import concurrent.futures.thread, logging, os, random, subprocess, sys  # these know the platform
del os.register_at_fork
sys.modules["fcntl"] = None
from singe.data import DataLoader
print(sum(DataLoader([1, 2])).item())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "3\n"
