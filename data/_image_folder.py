"""Datasets kept as one folder of files for each class, as in torchvision."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from singe.data._checks import failure
from singe.data._dataset import Dataset
from singe.data._images import image_extensions, open_image
from singe.data._walk import files_under, is_visible


class DatasetFolder(Dataset[tuple[Any, Any]]):
    """(sample, class index) for each file in `root/<class>/`, at any depth.

    Classes and files are sorted by name. Hidden files and folders, and a zip's `__MACOSX`, are left
    out. `classes` has the names, and `targets` each sample's class index.

    Args:
        root: The folder that holds a folder for each class.
        loader: Makes a sample of a path.
        extensions: The endings of the files to take, in any letter case.
        is_valid_file: In their place, a function that says whether to take a path.
        transform: Applied to each sample as it is read.
        target_transform: Applied to each class index.
        allow_empty: Whether a class may have no files.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        loader: Callable[[str], Any],
        extensions: str | tuple[str, ...] | None = None,
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        if (extensions is None) == (is_valid_file is None):
            raise ValueError("give either extensions or is_valid_file")
        self.root = os.path.expanduser(root)
        self.loader = loader
        self.extensions = extensions
        self.transform = transform
        self.target_transform = target_transform
        self.classes, self.class_to_idx = self.find_classes(self.root)

        listed = [extensions] if isinstance(extensions, str) else extensions or ()
        endings = tuple(extension.lower() for extension in listed)
        wanted = is_valid_file or (lambda path: path.lower().endswith(endings))
        self.samples: list[tuple[str, int]] = []
        for name, target in sorted(self.class_to_idx.items()):
            folder = os.path.join(self.root, name)
            files = list(filter(wanted, files_under(folder)))
            if not files and not allow_empty:
                sought = f" ending in {', '.join(endings)}" if endings else ""
                raise FileNotFoundError(
                    f"the class folder {folder} has no valid file{sought}. "
                    "Remove it, or pass allow_empty=True."
                )
            self.samples += [(path, target) for path in files]
        self.targets = [target for _, target in self.samples]

    def find_classes(self, directory: str) -> tuple[list[str], dict[str, int]]:
        """The class names, and each one's index."""
        folders = (entry.name for entry in Path(directory).iterdir() if entry.is_dir())
        classes = sorted(filter(is_visible, folders))
        if not classes:
            raise FileNotFoundError(
                f"{directory} has no class folders: put each file in {directory}/<class>/"
            )
        return classes, {name: index for index, name in enumerate(classes)}

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        path, target = self.samples[index]
        try:
            sample = self.loader(path)
            if self.transform is not None:
                sample = self.transform(sample)
        except Exception as error:
            raise failure(str(path), error) from error
        return sample, target if self.target_transform is None else self.target_transform(target)


def _open_rgb(path: str) -> Any:
    return open_image(path, "RGB")


class ImageFolder(DatasetFolder):
    """(image, class index) for each picture in `root/<class>/`, as in `DatasetFolder`.

    Args:
        root: The folder that holds a folder for each class.
        transform: Applied to each picture as it is read.
        target_transform: Applied to each class index.
        loader: Opens a path; by default as an upright RGB Pillow image.
        is_valid_file: Says whether to take a path; by default, if Pillow knows its ending.
        allow_empty: Whether a class may have no files.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        transform: Callable[[Any], Any] | None = None,
        target_transform: Callable[[int], Any] | None = None,
        loader: Callable[[str], Any] = _open_rgb,
        is_valid_file: Callable[[str], bool] | None = None,
        allow_empty: bool = False,
    ) -> None:
        extensions = None if is_valid_file else image_extensions()
        super().__init__(
            root, loader, extensions, transform, target_transform, is_valid_file, allow_empty
        )
        self.imgs = self.samples
