"""An ordinary training loop on a GPU, with no `jit`, that reads its loss at each step.

    python benchmarks/plain_loop.py wider_workloads.py vit llama bert swin diffusion

The file defines `build(name, lib, device)`, which gives a model, its loss as a function of the
model, and whether it trains in bfloat16. Each row compares the loop in singe, the same in eager
PyTorch, and singe's jitted step with no read. "Recording" is the Python of one step, with the GPU
idle. A time is the median of five timings of at least 0.3 s.
"""

import argparse
import json
import runpy
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

WORKLOADS = ["vit", "llama", "bert", "swin", "diffusion"]


def training_step(lib: Any, file: str, name: str) -> Callable[[], Any]:
    lib.set_float32_matmul_precision("high")
    lib.backends.cudnn.benchmark = True
    model, loss_of, is_bf16 = runpy.run_path(file)["build"](name, lib, "cuda")
    optimizer = lib.optim.AdamW(model.parameters(), 1e-4, fused=True)

    def step() -> Any:
        optimizer.zero_grad()
        with lib.autocast("cuda", lib.bfloat16, enabled=is_bf16):
            loss = loss_of(model)
        loss.backward()
        optimizer.step()
        return loss

    return step


def milliseconds(lib: Any, turn: Callable[[], object]) -> float:
    def seconds(repeats: int) -> float:
        start = time.perf_counter()
        for _ in range(repeats):
            turn()
        lib.cuda.synchronize()
        return (time.perf_counter() - start) / repeats

    seconds(4)
    repeats = int(0.3 / seconds(3)) + 2
    return 1e3 * statistics.median(seconds(repeats) for _ in range(5))


def recording_milliseconds(lib: Any, step: Callable[[], Any]) -> float:
    times = []
    for _ in range(9):
        start = time.perf_counter()
        loss = step()
        times.append(time.perf_counter() - start)
        loss.item()
        lib.cuda.synchronize()
    return 1e3 * statistics.median(times)


def measure(library: str, file: str, name: str) -> dict[str, float]:
    lib = __import__(library)
    step = training_step(lib, file, name)
    row = {"loop": milliseconds(lib, lambda: step().item())}
    lib.cuda.reset_peak_memory_stats()
    step().item()
    row["mib"] = lib.cuda.max_memory_allocated() >> 20
    if library == "singe":
        row["recording"] = recording_milliseconds(lib, step)
        row["jit"] = milliseconds(lib, lib.jit(step))
    return row


def measured_alone(library: str, file: str, name: str) -> dict[str, float]:
    command = [sys.executable, __file__, file, name, "--worker", library]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", help="a Python file that defines build(name, lib, device)")
    parser.add_argument("names", nargs="*", default=WORKLOADS)
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        print(json.dumps(measure(options.worker, options.file, options.names[0])))
        return
    print("workload       loop ms  eager ms    jit ms  loop / jit  recording ms    MiB  eager MiB")
    for name in options.names:
        ours, theirs = (measured_alone(each, options.file, name) for each in ("singe", "torch"))
        print(
            f"{name:12} {ours['loop']:9.2f} {theirs['loop']:9.2f} {ours['jit']:9.2f} "
            f"{ours['loop'] / ours['jit']:11.2f} {ours['recording']:13.2f} {ours['mib']:6} "
            f"{theirs['mib']:10}",
            flush=True,
        )


if __name__ == "__main__":
    main()
