"""HuggingFaceDataset. The modules that import `datasets`, which is slow, load on first use."""

import os
from collections.abc import Callable
from typing import Any

import numpy as np

from singe.data._checks import position_in, whole_number
from singe.data._dataset import Dataset
from singe.data._streams import MappedStream


class HuggingFaceDataset(Dataset[Any]):
    """One split of a dataset from the Hugging Face Hub, a folder or a file. Samples are dicts.

    An image is a uint8 array, HW or HWC. Audio is `{"array", "sampling_rate"}`, with one float32
    channel. A list of numbers is an array.

    Args:
        path: A Hub name, a folder or a file.
        name: The configuration, for a dataset that has several.
        split: Such as "train" or "train[:90%]".
        trust_remote_code: Whether to allow a dataset that is a Python script. It then runs with
            your rights, in an environment of its own.
        transform: Applied to each sample as it is read.
        sampling_rate: What to resample audio to.
        streaming: Whether to give a stream, which is read as it is needed.
        script_requirements: The packages that such a script imports.
        load_dataset_options: For `datasets.load_dataset`, such as `revision` or `data_files`.
    """

    def __new__(cls, *arguments: Any, streaming: bool = False, **options: Any) -> Any:
        if streaming and cls is not HuggingFaceDataset and not issubclass(cls, MappedStream):
            raise TypeError(f"{cls.__name__} can't stream: use HuggingFaceDataset(...).map(...)")
        return super().__new__(_HuggingFaceStream if streaming else cls)

    def __init__(
        self,
        path: str | os.PathLike[str],
        name: str | None = None,
        split: str = "train",
        trust_remote_code: bool = False,
        transform: Callable[[dict[str, Any]], Any] | None = None,
        sampling_rate: int | None = None,
        *,
        streaming: bool = False,
        script_requirements: list[str] | None = None,
        **load_dataset_options: Any,
    ) -> None:
        from singe.data._huggingface._rows import Rows
        from singe.data._huggingface._source import load_split

        if sampling_rate is not None:
            whole_number("sampling_rate", sampling_rate, 1)
        source = load_split(
            os.fspath(path),
            name,
            split,
            trust_remote_code,
            script_requirements or [],
            streaming,
            load_dataset_options,
        )
        self._description = f"{os.fspath(path)!r}, split={split!r}"
        self._rows = Rows(source, streaming, sampling_rate, load_dataset_options)
        self.transform = transform
        self.features = self._rows.features
        """The columns' types, as `datasets` describes them; a stream's may be None."""

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        if not hasattr(index, "__index__"):
            raise TypeError(f"a dataset's index is an integer, but got {index!r}")
        return self._transformed(self._rows[position_in(self, index)])

    def __repr__(self) -> str:
        return f"HuggingFaceDataset({self._description}, columns={list(self.features or [])})"

    def _transformed(self, sample: dict[str, Any]) -> Any:
        return sample if self.transform is None else self.transform(sample)

    def _take(self, indices: np.ndarray) -> Any:
        return self._rows.take(indices) if self.transform is None else None


class _HuggingFaceStream(MappedStream, HuggingFaceDataset):
    """What `streaming=True` gives: rows are read in one process, and decoded in any."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        HuggingFaceDataset.__init__(self, *arguments, **options)
        MappedStream.__init__(self, self._rows.stream(), self._rows.decode, self._transformed)

    def __len__(self) -> int:
        raise TypeError("a streamed dataset has no length")

    def __getitem__(self, index: int) -> Any:
        raise TypeError("a streamed dataset has no indices: iterate, or leave streaming=True out")
