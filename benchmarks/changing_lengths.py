"""GPT-2 on a GPU with another sequence length at every step, beside eager PyTorch.

    python benchmarks/changing_lengths.py

It goes twice through 100 different lengths in random order. The first pass includes start-up.
"""

import itertools
import random
import statistics
import time
from typing import Any

import torch
import workloads

import singe

LENGTHS = random.Random(0).sample(range(256, 1025), 100)


def milliseconds(lib: Any) -> list[list[float]]:
    workload = workloads.gpt2_changing(lib, "cuda", itertools.cycle(LENGTHS))
    step = workloads.training_step(lib, workload, "cuda")
    step = singe.jit(step) if lib is singe else step

    def timed() -> float:
        start = time.perf_counter()
        step()
        lib.cuda.synchronize()
        return 1e3 * (time.perf_counter() - start)

    return [[timed() for _ in LENGTHS] for _ in range(2)]


if __name__ == "__main__":
    for lib in (singe, torch):
        new, known = milliseconds(lib)
        print(
            f"{lib.__name__}: median {statistics.median(new):.1f} ms at a new length and "
            f"{statistics.median(known):.1f} at a known one; first pass {sum(new) / 1e3:.1f} s"
        )
