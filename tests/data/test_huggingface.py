import functools
import pickle
import subprocess
import sys
import time

import datasets
import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

from singe.data import DataLoader, HuggingFaceDataset, default_collate, pad_collate
from support.sounds import tone, write_sound

pytestmark = pytest.mark.usefixtures("cache")

PIXELS = np.random.default_rng(0).integers(0, 256, (10, 4, 5), np.uint8)


def digits(pixels=PIXELS):
    features = {
        "image": datasets.Image(),
        "label": datasets.ClassLabel(names=["even", "odd"]),
        "weight": datasets.Value("float32"),
    }
    columns = {
        "image": [Image.fromarray(image) for image in pixels],
        "label": [row % 2 for row in range(len(pixels))],
        "weight": [row / 2 for row in range(len(pixels))],
    }
    return datasets.Dataset.from_dict(columns, datasets.Features(features))


@pytest.fixture
def folder(tmp_path):
    digits().to_parquet(tmp_path / "train.parquet")
    digits(PIXELS[:2] // 2).to_parquet(tmp_path / "test.parquet")
    return tmp_path


def images(dataset):
    return np.array([sample["image"] for sample in dataset])


def test_samples_and_splits(folder):
    train = HuggingFaceDataset(folder, split="train")
    assert (train[-1]["label"], train.features["label"].names) == (1, ["even", "odd"])
    train[0]["image"][:] = 0  # a sample is the reader's own
    np.testing.assert_array_equal(images(train), PIXELS, strict=True)
    np.testing.assert_array_equal(images(HuggingFaceDataset(folder, split="test")), PIXELS[:2] // 2)
    np.testing.assert_array_equal(images(HuggingFaceDataset(folder, split="train[7:]")), PIXELS[7:])
    np.testing.assert_array_equal(images(pickle.loads(pickle.dumps(train))), PIXELS)
    assert len(HuggingFaceDataset(folder / "test.parquet")) == 2
    with pytest.raises(ValueError, match=r"valid.*train.*test"):
        HuggingFaceDataset(folder, split="valid")


def test_every_way_of_loading_gives_the_same_batches(folder):
    def batches(dataset, **options):
        loader = DataLoader(dataset, 4, **options)
        return [{key: (v.dtype, v.tolist()) for key, v in batch.items()} for batch in loader]

    expected = batches(HuggingFaceDataset(folder))
    assert [dtype for dtype, _ in expected[0].values()] == [np.uint8, np.int64, np.float32]
    by_sample = functools.partial(default_collate)
    assert batches(HuggingFaceDataset(folder), collate_fn=by_sample) == expected
    assert batches(HuggingFaceDataset(folder, streaming=True)) == expected
    assert batches(HuggingFaceDataset(folder, streaming=True), num_workers=2) == expected


@pytest.mark.parametrize("streaming", [False, True])
def test_transform(folder, streaming):
    dataset = HuggingFaceDataset(folder, transform=lambda s: s["label"] * 7, streaming=streaming)
    assert next(iter(DataLoader(dataset, 3))).tolist() == [0, 7, 0]


def test_images_are_decoded_once_until_the_files_change(folder, cache, monkeypatch):
    HuggingFaceDataset(folder)
    with monkeypatch.context() as patch:
        patch.delattr(Image, "open")
        np.testing.assert_array_equal(images(HuggingFaceDataset(folder)), PIXELS)
    (cached,) = cache.rglob("*.npy")
    cached.write_bytes(cached.read_bytes()[:-9])
    np.testing.assert_array_equal(images(HuggingFaceDataset(folder)), PIXELS)
    digits(~PIXELS).to_parquet(folder / "train.parquet")
    np.testing.assert_array_equal(images(HuggingFaceDataset(folder)), ~PIXELS)


@pytest.mark.parametrize(("mode", "dtype"), [("I;16", "uint16"), ("I", "int32"), ("F", "float32")])
@pytest.mark.parametrize("streaming", [False, True])
def test_a_wide_mode_keeps_a_depth_maps_values(tmp_path, mode, dtype, streaming):
    depths = PIXELS.astype(np.uint16) * 200
    digits(depths).cast_column("image", datasets.Image(mode=mode)).save_to_disk(tmp_path)
    found = images(HuggingFaceDataset(tmp_path, streaming=streaming))
    np.testing.assert_array_equal(found, depths.astype(dtype), strict=True)


def test_a_gap_in_a_list_is_not_read_as_false(tmp_path):
    (tmp_path / "train.jsonl").write_text('{"seen": [true, null]}\n{"seen": [true, false]}\n')
    with_gap, whole = (sample["seen"] for sample in HuggingFaceDataset(tmp_path))
    assert (list(with_gap), whole.dtype) == ([True, None], bool)


def test_an_edited_picture_is_not_read_from_the_cache(tmp_path):
    picture = tmp_path / "a.png"
    (tmp_path / "list.jsonl").write_text(f'{{"image": "{picture}"}}')
    features = datasets.Features(image=datasets.Image())
    for pixels in PIXELS[:2]:
        Image.fromarray(pixels).save(picture)
        dataset = HuggingFaceDataset(tmp_path / "list.jsonl", features=features)
        np.testing.assert_array_equal(dataset[0]["image"], pixels)


def test_saved_data_that_changes_under_one_fingerprint_is_decoded_again(tmp_path):
    for pixels in (PIXELS, ~PIXELS):  # as when a script runs again on new files
        digits(pixels).map(new_fingerprint="same").save_to_disk(tmp_path)
        np.testing.assert_array_equal(images(HuggingFaceDataset(tmp_path)), pixels)


def test_an_imagefolder_of_mixed_and_damaged_pictures(tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / name).mkdir()
    Image.new("L", (3, 2)).save(tmp_path / "cat/a.png")
    Image.new("RGB", (2, 2), "red").convert("P").save(tmp_path / "cat/b.png")
    (tmp_path / "dog/c.png").write_text("damaged")
    pets = HuggingFaceDataset(tmp_path)
    assert (pets[0]["image"].shape, pets[1]["image"][0, 0].tolist()) == ((2, 3), [255, 0, 0])
    with pytest.raises(OSError, match=r"sample 2 .*dog/c\.png"):
        list(DataLoader(pets))


def test_text_lists_and_nested_images(tmp_path):
    picture = Image.fromarray(PIXELS[0])
    rows = [
        {"text": "a", "ids": [1, 2], "grid": [[1.5], [2, 3]], "views": [picture], "score": None},
        {"text": "b", "ids": [3], "grid": [[4.0]], "views": [], "score": 2},
    ]
    datasets.Dataset.from_list(rows).to_parquet(tmp_path / "train.parquet")
    dataset = HuggingFaceDataset(tmp_path)
    assert (dataset[0]["text"], dataset[0]["score"], dataset[1]["score"]) == ("a", None, 2)
    assert [row.tolist() for row in dataset[0]["grid"]] == [[1.5], [2, 3]]
    np.testing.assert_array_equal(dataset[0]["views"][0], PIXELS[0], strict=True)
    loader = DataLoader(dataset.map(lambda sample: sample["ids"]), 2, collate_fn=pad_collate)
    assert next(iter(loader)).tolist() == [[1, 2], [3, 0]]


def test_subsets(tmp_path):
    configs = "".join(f"- {{config_name: {n}, data_files: {n}.jsonl}}\n" for n in ("en", "fr"))
    (tmp_path / "README.md").write_text(f"---\nconfigs:\n{configs}---\n")
    (tmp_path / "en.jsonl").write_text('{"text": "yes"}\n')
    (tmp_path / "fr.jsonl").write_text('{"text": "oui"}\n')
    assert list(HuggingFaceDataset(tmp_path, "fr")) == [{"text": "oui"}]


def test_a_folder_from_save_to_disk(tmp_path):
    datasets.DatasetDict(train=digits(), test=digits(PIXELS[:1])).save_to_disk(tmp_path)
    mixed = HuggingFaceDataset(tmp_path, split="train[80%:]+test")
    np.testing.assert_array_equal(images(mixed), PIXELS[[8, 9, 0]])
    np.testing.assert_array_equal(images(HuggingFaceDataset(tmp_path, streaming=True)), PIXELS)
    with pytest.raises(ValueError, match=r"unknown split 'valid'.*train"):
        HuggingFaceDataset(tmp_path, split="valid")


@pytest.mark.parametrize("streaming", [False, True])
def test_csv_files_as_a_spreadsheet_saves_them(tmp_path, streaming):
    (tmp_path / "train.csv").write_text("\ufeffPrices;\r\nname;price\r\nNA;1,5\r\n;\r\n", "utf-8")
    (tmp_path / "test.csv").write_text("name,price\n7,2\n")
    load = functools.partial(HuggingFaceDataset, streaming=streaming)
    assert list(load(tmp_path)) == [{"name": "NA", "price": 1.5}]
    assert list(load(tmp_path, split="test")) == [{"name": "7", "price": 2.0}]
    assert list(load("csv", data_files=str(tmp_path / "train.csv"))) == list(load(tmp_path))


def test_audio_loads_without_pytorch(tmp_path, cache):
    write_sound(tmp_path / "a.wav", [tone(8000) / 2], 8000)
    (tmp_path / "metadata.csv").write_text("file_name;text\na.wav;null\n")
    program = """
import os, sys
os.environ["USE_TORCH"] = "0"  # `datasets` then acts as if it were not installed
from singe.data import HuggingFaceDataset
for options in {}, {"sampling_rate": 16000}, {"streaming": True}:
    (sample,) = HuggingFaceDataset(sys.argv[1], cache_dir=sys.argv[2], **options)
    array, rate = sample["audio"].values()
    print(sample["text"], rate, len(array), array.dtype, f"{array.max():.2f}")
print("torch" in sys.modules)
"""
    command = [sys.executable, "-c", program, tmp_path, cache]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.splitlines() == [
        "null 8000 4000 float32 0.50",
        "null 16000 8000 float32 0.50",
        "null 8000 4000 float32 0.50",
        "False",
    ]


def test_a_stream_of_stored_audio_needs_no_pytorch_codec(tmp_path):
    write_sound(tmp_path / "a.wav", [tone(8000)], 8000)
    clips = datasets.Dataset.from_dict({"audio": [(tmp_path / "a.wav").read_bytes()]})
    clips.cast_column("audio", datasets.Audio()).to_parquet(tmp_path / "train.parquet")
    (row,) = HuggingFaceDataset(tmp_path / "train.parquet", streaming=True)
    assert len(row["audio"]["array"]) == 4000


def test_local_files_are_not_reported_over_the_network(tmp_path, monkeypatch):
    reported = []
    monkeypatch.setattr(datasets.load, "increase_load_count", reported.append)
    (tmp_path / "a [1].jsonl").write_text('{"n": 1}')
    assert list(HuggingFaceDataset(tmp_path / "a [1].jsonl")) == [{"n": 1}]
    assert list(HuggingFaceDataset("json", data_dir=tmp_path)) == [{"n": 1}]
    assert not reported


def test_an_unknown_option_raises(folder):
    with pytest.raises(ValueError, match="colour"):
        HuggingFaceDataset(folder, colour="red")


def test_real_mnist(shared):
    test = HuggingFaceDataset(shared / "data/mnist", split="test[:100]")
    batch = next(iter(DataLoader(test, 5)))
    assert (batch["image"].shape, batch["label"].tolist()) == ((5, 28, 28), [7, 2, 1, 0, 4])


def test_a_stream_holds_little_of_a_large_parquet_file(tmp_path):
    table = pyarrow.table({"bytes": [np.random.default_rng(n).bytes(10**5) for n in range(100)]})
    pyarrow.parquet.write_table(table, tmp_path / "train.parquet", row_group_size=2)
    before, most = pyarrow.total_allocated_bytes(), 0
    for _ in HuggingFaceDataset(tmp_path, streaming=True):
        time.sleep(0.001)  # a reader that runs ahead gets its chance
        most = max(most, pyarrow.total_allocated_bytes() - before)
    assert 0 < most < table.nbytes / 5
