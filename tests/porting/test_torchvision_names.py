import gzip

import numpy as np
import pytest
from PIL import Image

import singe
from singe.data import datasets
from singe.data.utils import make_grid, save_image

IMAGES = np.arange(3 * 28 * 28).reshape(3, 28, 28).astype(np.uint8)


@pytest.fixture
def downloads(monkeypatch):
    """What was asked of the Hub, which has three training pictures and two for testing."""
    asked = []

    def hub(name, split):
        asked.append((name, split))
        return [{"image": IMAGES[n], "label": 9 - n} for n in range(3 if split == "train" else 2)]

    monkeypatch.setattr(datasets, "HuggingFaceDataset", hub)
    return asked


def test_mnist_downloads_both_splits_once(tmp_path, downloads):
    with pytest.raises(RuntimeError, match="download=True"):
        datasets.MNIST(tmp_path)
    for _ in range(2):
        train = datasets.MNIST(tmp_path, target_transform=str, download=True)
    assert downloads == [("ylecun/mnist", "train"), ("ylecun/mnist", "test")]
    assert np.array_equal(train.data, IMAGES) and train.targets.dtype == singe.int64
    image, label = train[1]
    assert (image.mode, label) == ("L", "8") and np.array_equal(image, IMAGES[1])
    assert len(datasets.MNIST(tmp_path, train=False)) == 2


def test_gzipped_files_load_and_damaged_ones_are_named(tmp_path, downloads):
    datasets.FashionMNIST(tmp_path, download=True)
    plain = tmp_path / "FashionMNIST/raw/train-images-idx3-ubyte"
    content, zipped = plain.read_bytes(), plain.with_suffix(".gz")
    plain.unlink()
    zipped.write_bytes(gzip.compress(content))
    assert np.array_equal(datasets.FashionMNIST(tmp_path).data, IMAGES)
    for damaged in (gzip.compress(content[:-1]), gzip.compress(content)[:-20], b"<html>", b""):
        zipped.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"ubyte\.gz is damaged"):
            datasets.FashionMNIST(tmp_path)


def test_a_grid_is_filled_row_by_row(device):
    images = singe.arange(1.0, 7, device=device).reshape(3, 1, 1, 2)
    grid = make_grid(images, nrow=2, padding=1, pad_value=9)
    line = [9] * 7
    assert grid.tolist() == [[line, [9, 1, 2, 9, 3, 4, 9], line, [9, 5, 6, 9, 9, 9, 9], line]] * 3


@pytest.mark.parametrize(
    "options, expected",
    [
        ({}, [0, 64, 128, 255]),
        ({"scale_each": True}, [0, 255, 0, 255]),
        ({"value_range": (0, 2)}, [0, 0, 128, 255]),
    ],
)
def test_saved_images_are_normalized(tmp_path, options, expected):
    images = singe.tensor([-1.0, 0, 1, 3]).reshape(2, 1, 1, 2)
    save_image(list(images), tmp_path / "grid.png", padding=0, normalize=True, **options)
    assert np.asarray(Image.open(tmp_path / "grid.png"))[0, :, 0].tolist() == expected
