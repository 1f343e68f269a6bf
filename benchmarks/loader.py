"""The loader's speed on MNIST, and its memory when streaming ten times the data.

    python benchmarks/loader.py [--dataset NAME_OR_FOLDER]

Exits with 1 if a target is missed.
"""

import argparse
import multiprocessing
import resource
import shutil
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import datasets

from singe.data import DataLoader, HuggingFaceDataset

BATCH_SIZE = 128
LEAST_IMAGES_PER_SECOND = 500_000
MOST_MEMORY_GROWTH = 1.1


def epoch_rates(source: str, epochs: int) -> list[float]:
    """Images a second in each shuffled epoch after the first."""
    loader = DataLoader(HuggingFaceDataset(source), BATCH_SIZE, shuffle=True, seed=0)
    rates = []
    for _ in range(1 + epochs):
        start = time.perf_counter()
        images = sum(len(batch["image"]) for batch in loader)
        rates.append(images / (time.perf_counter() - start))
    return rates[1:]


def stream(folder: Path) -> tuple[int, float]:
    """Stream a folder once; return the images seen and this process's peak memory in MB."""
    dataset = HuggingFaceDataset(folder, streaming=True).shuffle(1000)
    images = sum(len(batch["image"]) for batch in DataLoader(dataset, BATCH_SIZE, seed=0))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return images, peak / (1e6 if sys.platform == "darwin" else 1e3)


def streaming_peaks(source: str) -> list[tuple[int, float]]:
    """Stream one copy of the test split and then ten, each in a fresh process."""
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        first = Path(scratch, "train-0.parquet")
        datasets.load_dataset(source, split="test").to_parquet(first)
        for copies in (1, 10):
            for number in range(1, copies):
                shutil.copy(first, first.with_name(f"train-{number}.parquet"))
            # A forkserver's child doesn't inherit this process's peak.
            with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as process:
                results.append(process.submit(stream, first.parent).result())
    return results


def main() -> int:
    """Print the figures, and return 1 on a miss."""
    parser = argparse.ArgumentParser(description="Measure the DataLoader on MNIST.")
    parser.add_argument("--dataset", default="ylecun/mnist", metavar="NAME_OR_FOLDER")
    source = parser.parse_args().dataset
    datasets.disable_progress_bars()

    rates = epoch_rates(source, epochs=15)
    rate = statistics.median(rates)
    print(
        f"shuffled batches of {BATCH_SIZE}: {rate:,.0f} images/s, the median of {len(rates)} epochs"
        f" ({min(rates):,.0f} to {max(rates):,.0f}; target {LEAST_IMAGES_PER_SECOND:,})"
    )
    (few, small_peak), (many, large_peak) = streaming_peaks(source)
    print(f"peak memory, streaming {few:,}: {small_peak:.0f} MB; {many:,}: {large_peak:.0f} MB")
    return int(rate < LEAST_IMAGES_PER_SECOND or large_peak > small_peak * MOST_MEMORY_GROWTH)


if __name__ == "__main__":
    sys.exit(main())
