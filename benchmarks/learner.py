"""What the Learner costs on a GPU: an epoch of MNIST, and its share of a ResNet-50 step.

    python benchmarks/learner.py [--dataset NAME_OR_FOLDER]

Exits with 1 if a target is missed.
"""

import argparse
import itertools
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

import workloads

import singe
from singe.data import DataLoader
from singe.examples import mnist
from singe.nn import functional as F
from singe.trainer import Accuracy, Learner, Output

MOST_EPOCH_SECONDS = 0.6
MOST_OVERHEAD = 0.10
RESNET_STEPS = 40


def epoch_seconds(
    model: Any, step: Any, loader: Iterable[Any], epochs: int, **options: Any
) -> float:
    """The median over the epochs after the first, from one's end to the next one's."""
    ends: list[float] = []
    clock = SimpleNamespace(on_epoch_end=lambda learner: ends.append(time.perf_counter()))
    optimizer = singe.optim.AdamW(model.parameters(), 1e-4)
    learner = Learner(
        model, optimizer, step, metrics=[Accuracy()], device="cuda", callbacks=[clock], **options
    )
    learner.fit(loader, epochs=epochs)
    return statistics.median(end - start for start, end in itertools.pairwise(ends))


def mnist_epoch(source: str) -> float:
    """With loading, metrics, progress, the checkpoint and the learning curves."""
    loader = DataLoader(mnist.digits("train", source), batch_size=128, shuffle=True, seed=0)
    with tempfile.TemporaryDirectory() as directory:
        return epoch_seconds(mnist.network(), mnist.step, loader, 6, directory=directory)


def resnet_overhead(batch_device: str) -> float:
    """The bare step's batch is on the GPU, and the Learner's starts on `batch_device`.

    The Learner saves no checkpoint.
    """
    workload = workloads.resnet50(singe, "cuda")
    bare = singe.jit(workloads.training_step(singe, workload, "cuda"))
    for steps in (3, RESNET_STEPS):
        start = time.perf_counter()
        for _ in range(steps):
            bare()
        singe.cuda.synchronize()
    seconds = time.perf_counter() - start

    def step(model: Any, batch: Any) -> Output:
        logits = model(batch[0])
        return Output(F.cross_entropy(logits, batch[1]), logits, batch[1])

    batch = (
        workloads.noise(singe, batch_device, 128, 3, 224, 224),
        workloads.labels(singe, batch_device, 1000, 128),
    )
    loader = [batch] * RESNET_STEPS
    return epoch_seconds(workload.model, step, loader, 3, precision="bf16") / seconds - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--dataset", default="ylecun/mnist", metavar="NAME_OR_FOLDER")
    singe.set_float32_matmul_precision("high")
    epoch, overhead = mnist_epoch(parser.parse_args().dataset), resnet_overhead("cuda")
    print(f"an epoch of MNIST: {epoch:.3f} s (at most {MOST_EPOCH_SECONDS})")
    print(f"added to a ResNet-50 step: {overhead:.1%} (under {MOST_OVERHEAD:.0%})")
    print(f"the same, with 77 MB of batch from the host: {resnet_overhead('cpu'):.1%}")
    return int(epoch > MOST_EPOCH_SECONDS or overhead >= MOST_OVERHEAD)


if __name__ == "__main__":
    sys.exit(main())
