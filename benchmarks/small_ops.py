"""What one small op costs on the CPU, outside jit, beside PyTorch.

    python benchmarks/small_ops.py

The operands are 8 x 8. A time is the least of seven timings of 2,000 calls.
"""

import statistics
import timeit
from collections.abc import Callable
from typing import Any

import torch

import singe


def operations(lib: Any) -> dict[str, Callable[[], object]]:
    x, linear, F = lib.randn(8, 8), lib.nn.Linear(8, 8), lib.nn.functional
    return {
        "add": lambda: x + x,
        "x[0]": lambda: x[0],
        "softmax": lambda: x.softmax(-1),
        "layer_norm": lambda: F.layer_norm(x, (8,)),
        "Linear": lambda: linear(x),
    }


def microseconds(operation: Callable[[], object]) -> float:
    return 1e6 * min(timeit.repeat(operation, number=2000, repeat=7)) / 2000


def main() -> None:
    ours, theirs, ratios = operations(singe), operations(torch), []
    print(f"{'op':12} {'singe us':>9} {'PyTorch us':>11} {'ratio':>6}")
    for name in ours:
        own, other = microseconds(ours[name]), microseconds(theirs[name])
        ratios.append(own / other)
        print(f"{name:12} {own:9.2f} {other:11.2f} {ratios[-1]:6.1f}")
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}")


if __name__ == "__main__":
    main()
