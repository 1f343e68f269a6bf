"""Load a dataset that a Python script defines, with `trust_remote_code`.

    python -m singe.examples.script_dataset

The script is refused until it is trusted, runs once, and is refused again without the flag.
Its first run installs the last `datasets` that runs scripts, so it needs a package index.
"""

import argparse
import time
from pathlib import Path

from singe.data import DataLoader, HuggingFaceDataset, pad_collate

SCRIPT = '''\
import datasets


def prime_factors(number):
    factor = next((f for f in range(2, int(number**0.5) + 1) if number % f == 0), number)
    return [factor] if factor == number else [factor, *prime_factors(number // factor)]


class Factors(datasets.GeneratorBasedBuilder):
    """Whole numbers and their prime factors."""

    def _info(self):
        integer = datasets.Value("int64")
        features = datasets.Features({"number": integer, "factors": datasets.Sequence(integer)})
        return datasets.DatasetInfo(features=features)

    def _split_generators(self, dl_manager):
        return [
            datasets.SplitGenerator("train", {"numbers": range(2, 1000)}),
            datasets.SplitGenerator("test", {"numbers": range(1000, 1100)}),
        ]

    def _generate_examples(self, numbers):
        for number in numbers:
            yield number, {"number": number, "factors": prime_factors(number)}
'''


def write_dataset(folder: Path) -> None:
    """Make `folder` a script dataset: it then holds a script with its own name."""
    script = folder / f"{folder.absolute().name}.py"
    if not script.exists():
        folder.mkdir(parents=True, exist_ok=True)
        script.write_text(SCRIPT, encoding="utf-8")


def load(folder: Path, split: str, trust: bool) -> HuggingFaceDataset | None:
    """Try to load one split, and say what happened."""
    print(f"\nsplit={split!r}, trust_remote_code={trust}", flush=True)
    start = time.perf_counter()
    try:
        dataset = HuggingFaceDataset(folder, split=split, trust_remote_code=trust)
    except ValueError as refusal:
        print(f"  refused: {refusal}")
        return None
    print(f"  {len(dataset)} samples in {time.perf_counter() - start:.2f} s")
    return dataset


def main(arguments: list[str] | None = None) -> None:
    """Run the example."""
    parser = argparse.ArgumentParser(description="Load a dataset that a Python script defines.")
    parser.add_argument("--out", type=Path, default=Path("runs/script_dataset"), metavar="DIR")
    folder = parser.parse_args(arguments).out / "factors"
    write_dataset(folder)

    load(folder, "train", trust=False)
    load(folder, "train", trust=True)
    test = load(folder, "test", trust=True)  # from the cache: the script doesn't run again
    load(folder, "train", trust=False)

    print("\nA padded batch of the test split:")
    batch = next(iter(DataLoader(test, batch_size=4, collate_fn=pad_collate)))
    for number, factors in zip(batch["number"].tolist(), batch["factors"].tolist()):
        print(f"  {number}: {factors}")


if __name__ == "__main__":
    main()
