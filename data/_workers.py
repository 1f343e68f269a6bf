"""Worker processes that load batches ahead of the training loop."""

import collections
import contextlib
import gc
import itertools
import multiprocessing
import multiprocessing.util
import os
import pickle
import signal
import socket
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from multiprocessing.connection import wait
from typing import Any

from singe._engine.collector import resume_collection
from singe.data._batches import Batches, Task
from singe.data._messages import receive, send
from singe.data._seeding import seed_everything


@dataclass(frozen=True)
class WorkerInfo:
    """What a worker process knows about itself."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


_this_worker: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a worker process, its `id`, `num_workers`, `seed` and `dataset`; elsewhere None."""
    return _this_worker


class WorkerPool:
    """Processes that take tasks in turn, so that their batches come back in order."""

    def __init__(
        self,
        batches: Batches,
        count: int,
        seed: int,
        init: Callable[[int], None] | None,
        context: Any,
    ) -> None:
        if context is None or isinstance(context, str):
            context = multiprocessing.get_context(context or _start_method())
        self._workers: list[tuple[Any, socket.socket]] = []
        # Runs on collection and at exit too, and never in a forked child.
        self.close = multiprocessing.util.Finalize(self, _stop, [self._workers], exitpriority=0)
        for number in range(count):
            ours, theirs = socket.socketpair()
            info = WorkerInfo(number, count, seed + number, batches.dataset)
            process = context.Process(target=_work, args=(theirs, batches, info, init), daemon=True)
            with theirs:
                process.start()
            self._workers.append((process, ours))
        self._awaited: collections.deque[int] = collections.deque()

    def load(self, tasks: Iterator[Task], prefetch: int, timeout: float) -> Iterator[Any]:
        """The batches of `tasks`, with each worker up to `prefetch` tasks ahead."""
        while self._awaited:  # left over from a pass that ended early
            self._reply(timeout)
        listing_error = None
        for turn in itertools.cycle(range(len(self._workers))):
            try:
                task = next(tasks)
            except StopIteration:
                break
            except Exception as error:  # the batches before it come first, as without workers
                listing_error = error
                break
            with contextlib.suppress(ConnectionError):  # a death is reported with its reply
                send(self._workers[turn][1], task)
            self._awaited.append(turn)
            if len(self._awaited) > prefetch * len(self._workers):
                yield self._batch(timeout)
        while self._awaited:
            yield self._batch(timeout)
        if listing_error:
            raise listing_error

    def _batch(self, timeout: float) -> Any:
        batch, error = self._reply(timeout)
        if error is not None:
            raise error
        return batch

    def _reply(self, timeout: float) -> tuple[Any, BaseException | None]:
        number = self._awaited.popleft()
        process, channel = self._workers[number]
        ready = wait([channel, process.sentinel], timeout or None)
        if not ready:
            raise RuntimeError(f"DataLoader timed out after {timeout} seconds on worker {number}")
        if channel in ready:
            with contextlib.suppress(EOFError, ConnectionError):
                return receive(channel)
        process.join(1)
        cause = _cause_of_death(process.exitcode or 0)
        raise RuntimeError(f"DataLoader worker {number} (pid {process.pid}) died with {cause}")


def _start_method() -> str:
    """Fork on Linux, as Python did before 3.14, so that lambdas and notebooks work in workers."""
    default = multiprocessing.get_all_start_methods()[0]
    chosen = multiprocessing.get_start_method(allow_none=True) or default
    return "fork" if sys.platform == "linux" and chosen == default else chosen


def _cause_of_death(exit_code: int) -> str:
    if exit_code < 0:
        return (
            f"signal {signal.Signals(-exit_code).name}. If memory ran out, lower num_workers or "
            "prefetch_factor; num_workers=0 shows other causes."
        )
    return (
        f"exit code {exit_code}; any error of its own is printed above. A worker that is not "
        'forked must import what it runs: from a notebook, pass multiprocessing_context="fork", '
        'and in a script, loop under `if __name__ == "__main__":`.'
    )


def _stop(workers: list[tuple[Any, socket.socket]]) -> None:
    for _, channel in workers:
        with channel, contextlib.suppress(OSError):
            channel.shutdown(socket.SHUT_RDWR)
    for process, _ in workers:
        process.join(0.05)  # an idle worker leaves by itself, and flushes what it printed
        process.kill()
        process.join()


def _work(
    channel: socket.socket, batches: Batches, info: WorkerInfo, init: Callable[[int], None] | None
) -> None:
    global _this_worker
    _this_worker = info
    _detach_from_parent()
    seed_everything(info.seed)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            task = receive(channel)
            try:
                if init:  # in here, so that its errors are reported like any other
                    init(info.id)
                    init = None
                send(channel, (batches.load(task), None))
            except Exception as error:
                send(channel, (None, _portable(error, info.id)))


def _detach_from_parent() -> None:
    # The GPU is the parent's: don't start CUDA here, nor collect the objects that it left behind.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    gc.freeze()
    resume_collection()  # which a tape that was open at the fork would postpone for ever
    # These reach the whole process group, and the parent may need a last batch before it saves.
    for name in {"SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"} & signal.Signals.__members__.keys():
        signal.signal(signal.Signals[name], signal.SIG_IGN)

    def exit_with_parent() -> None:
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
        os._exit(1)

    threading.Thread(target=exit_with_parent, daemon=True).start()


def _portable(error: Exception, worker: int) -> Exception:
    """`error` in a form that survives pickling, with its traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"\nIn DataLoader worker {worker}:\n{trace}")
    return error
