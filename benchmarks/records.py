"""Memory and time of reading checkpoints: `python benchmarks/records.py`.

PyTorch writes the files, in a temporary folder that needs 2 GB. Each figure comes from a fresh
process, with the file in the page cache. Linux only, for its count of peak memory.
"""

import importlib
import multiprocessing
import re
import tempfile
import time
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from singe.record import PyTorchRecorder, SafetensorsRecorder


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "checkpoint"
        print("One small tensor of a 1 GB file: added peak memory, time")
        for kind in ("zip", "legacy", "deflated", "safetensors", "one storage", "one column"):
            in_new_process(write_gigabyte, path, kind)
            megabytes, seconds = in_new_process(read_small_tensor, path, kind)
            print(f"  {kind:12} {megabytes:6.1f} MB {seconds:7.3f} s")
        print("Every tensor of a file: a new process's first load, and the best of its three")
        for count, size in ((1_000, 16), (10_000, 16), (100_000, 16), (250, 1_000_000)):
            in_new_process(write_tensors, path, count, size)
            for library in ("singe", "torch"):
                times = in_new_process(time_loads, library, path, count)
                print(f"  {count:7,} of {size:9,} values, {library} {times[0]:7.2f} s", end="")
                print(f" {min(times):7.2f} s")


def in_new_process(function: Callable[..., Any], *args: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def write_gigabyte(path: Path, kind: str) -> None:
    import safetensors.torch
    import torch

    if kind.startswith("one"):
        large = torch.ones(25_000, 10_000)
        state = {"large": large, "small": large[:, 5] if kind == "one column" else large[5]}
    else:
        state = {str(index): torch.ones(1_000_000) for index in range(250)}
        state["small"] = torch.ones(10_000)
    if kind == "safetensors":
        safetensors.torch.save_file(state, path)
    else:
        torch.save(state, path, _use_new_zipfile_serialization=kind != "legacy")
    if kind == "deflated":
        stored = path.rename(path.with_name("stored"))
        with zipfile.ZipFile(stored) as old, zipfile.ZipFile(path, "w") as new:
            for name in old.namelist():
                new.writestr(name, old.read(name), zipfile.ZIP_DEFLATED, compresslevel=1)
        stored.unlink()


def read_small_tensor(path: Path, kind: str) -> tuple[float, float]:
    recorder = SafetensorsRecorder() if kind == "safetensors" else PyTorchRecorder()
    before, start = megabytes("VmRSS"), time.perf_counter()
    values = recorder.load(path)["small"].numpy()
    seconds = time.perf_counter() - start
    assert (values == 1).all()
    return megabytes("VmHWM") - before, seconds


def megabytes(field: str) -> float:
    (kibibytes,) = re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024 / 1e6


def write_tensors(path: Path, count: int, size: int) -> None:
    import torch

    torch.save({f"layer.{index}.weight": torch.ones(size) for index in range(count)}, path)


def time_loads(library: str, path: Path, count: int) -> list[float]:
    """A later load may be spared its page faults, if malloc has kept an earlier one's memory."""
    load = importlib.import_module(library).load

    def seconds() -> float:
        start = time.perf_counter()
        assert len(load(path)) == count
        return time.perf_counter() - start

    return [seconds() for _ in range(3)]


if __name__ == "__main__":
    main()
