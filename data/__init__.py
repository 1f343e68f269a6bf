"""Datasets, samplers and the DataLoader, with the names of `torch.utils.data`."""

from . import audio, datasets, transforms, utils
from ._collate import default_collate, default_convert, pad_collate
from ._dataset import (
    ConcatDataset,
    Dataset,
    MappedDataset,
    StackDataset,
    Subset,
    WindowDataset,
    random_split,
)
from ._files import CSVDataset, JSONLinesDataset
from ._huggingface import HuggingFaceDataset
from ._image_folder import DatasetFolder, ImageFolder
from ._loader import DataLoader
from ._memory import InMemoryDataset, TensorDataset
from ._samplers import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)
from ._streams import ChainDataset, IterableDataset
from ._workers import get_worker_info

__all__ = [
    "BatchSampler",
    "CSVDataset",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DatasetFolder",
    "HuggingFaceDataset",
    "ImageFolder",
    "InMemoryDataset",
    "IterableDataset",
    "JSONLinesDataset",
    "MappedDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "WindowDataset",
    "audio",
    "datasets",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "pad_collate",
    "random_split",
    "transforms",
    "utils",
]
