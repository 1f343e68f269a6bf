"""GPT-2 on a GPU with another sequence length at every step, beside eager PyTorch.

    python benchmarks/changing_lengths.py

It times each of 12 lengths when it is first met, and when it comes again.
"""

import itertools
import statistics
import time
from typing import Any

import torch
import workloads

import singe

LENGTHS = range(1021, 512, -43)


def milliseconds(lib: Any) -> list[float]:
    workload = workloads.gpt2_changing(lib, "cuda", itertools.cycle(LENGTHS))
    step = workloads.training_step(lib, workload, "cuda")
    step = singe.jit(step) if lib is singe else step

    def timed() -> float:
        start = time.perf_counter()
        step()
        lib.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start)

    return [statistics.median(timed() for _ in LENGTHS) for _ in range(3)]


if __name__ == "__main__":
    for lib in (singe, torch):
        new, _, known = milliseconds(lib)
        print(f"{lib.__name__}: {new:.1f} ms at a new length, {known:.1f} ms at a known one")
