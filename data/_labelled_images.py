"""What MNIST and CIFAR share: two splits of small images, which are all held in memory."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from singe.data._dataset import Dataset


class LabelledImages(Dataset[tuple[Any, Any]]):
    """A subclass says where its files are, how to fetch them, and how to read them."""

    classes: list[str]
    data: Any
    targets: Any

    def __init__(
        self,
        root: str | os.PathLike[str],
        train: bool = True,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        download: bool = False,
    ) -> None:
        """Read one split into memory.

        Args:
            root: The folder above the dataset's own.
            train: Whether to take the training split, or the test split.
            transform: Applied to each picture as it is read.
            target_transform: Applied to each class index.
            download: Whether to fetch the files that are missing.
        """
        self.root, self.train = os.path.expanduser(root), train
        self.transform, self.target_transform = transform, target_transform
        if download:  # both splits, since programs often ask for it only with the first
            self._download(train=True)
            self._download(train=False)
        files = self._files(train)
        if not all(path.exists() for path in files):
            raise RuntimeError(f"{files[0].parent} lacks the dataset; pass download=True")
        self._load(files)
        self.class_to_idx = {name: index for index, name in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.data)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        pixels, target = self._example(index)
        image = Image.fromarray(pixels)
        return (
            image if self.transform is None else self.transform(image),
            target if self.target_transform is None else self.target_transform(target),
        )

    def _files(self, train: bool) -> list[Path]:
        raise NotImplementedError

    def _download(self, train: bool) -> None:
        """Write those of a split's files that are missing."""
        raise NotImplementedError

    def _load(self, files: list[Path]) -> None:
        """Set `data` and `targets`, and `classes` if the files name them."""
        raise NotImplementedError

    def _example(self, index: int) -> tuple[np.ndarray, Any]:
        raise NotImplementedError
