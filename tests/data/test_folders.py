"""Folders of pictures and clips, as HuggingFaceDataset reads them."""

import functools
import shutil
import tarfile

import datasets
import numpy as np
import pytest
from PIL import Image

from singe.data import HuggingFaceDataset
from support.sounds import tone, write_sound

pytestmark = [pytest.mark.usefixtures("cache"), pytest.mark.filterwarnings("error::UserWarning")]


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "files [1]"


def write(folder, *names, **texts):
    """Pictures of one pixel, which holds the picture's number."""
    for number, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("L", (1, 1), number).save(folder / name, "PNG")
    for subfolder, text in texts.items():
        (folder / subfolder.strip("_") / "metadata.csv").write_text(text, "utf-8")


def labels(source, split="train", **options):
    """Each picture's class, by the picture's number."""
    dataset = HuggingFaceDataset(source, split=split, **options)
    names = dataset.features["label"].names if "label" in dataset.features else None
    return {row["image"].item(): names and names[row["label"]] for row in dataset}


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        ("bus/a train/b", {"train": {0: "bus", 1: "train"}}),
        ("cat/test_1 cat/b dog/c", {"train": {0: "cat", 1: "cat", 2: "dog"}}),
        ("cat/a dog/young/b dog/c", {"train": {0: "cat", 1: "dog", 2: "dog"}}),
        ("cat/images/a dog/images/b", {"train": {0: "cat", 1: "dog"}}),
        ("Train/a val2017/b", {"train": {0: None}, "validation": {1: None}}),
        ("train/train/a test/test/b", {"train": {0: None}, "test": {1: None}}),
        ("bullet_train/a test_tube/b", {"train": {0: "bullet_train", 1: "test_tube"}}),
        ("train_pics/a test_shots/b", {"train": {0: None}, "test": {1: None}}),
        ("test/a", {"test": {0: None}}),
        ("train_8f test_c1", {"train": {0: None}, "test": {1: None}}),
        (
            "train/bus/a train/train/b test/train/c",
            {"train": {0: "bus", 1: "train"}, "test": {2: "train"}},
        ),
        ("cat/train/a dog/train/b dog/test/c", {"train": {0: "cat", 1: "dog"}, "test": {2: "dog"}}),
        ("train/cat/a train/dog/b test/c", {"train": {0: "cat", 1: "dog"}, "test": {2: None}}),
        ("x_train/x_train/cat/a x_test/x_test/dog/b", {"train": {0: "cat"}, "test": {1: "dog"}}),
    ],
)
@pytest.mark.parametrize("zipped", [False, True])
def test_layouts(folder, tmp_path, names, splits, zipped):
    write(folder, *(f"{name}.PNG" for name in names.split()))
    if zipped:
        shutil.make_archive(tmp_path / "zips/packed", "zip", folder)
    source = tmp_path / "zips" if zipped else folder
    assert {split: labels(source, split) for split in splits} == splits


def test_classes_may_mention_two_splits(folder):
    write(folder, "bullet train/a.png", "test tube/b.png")
    assert labels(folder) == {0: "bullet train", 1: "test tube"}
    assert labels("imagefolder", data_dir=folder, streaming=True) == labels(folder)
    assert labels(folder, drop_labels=True) == {0: None, 1: None}


def test_given_splits_are_not_classes(tmp_path):
    write(tmp_path, "day/a.png", "night/b.png")
    assert labels(tmp_path, "test", data_files={"train": "day/*", "test": "night/*"}) == {1: None}


def test_given_splits_keep_their_classes_at_any_depth(tmp_path):
    write(tmp_path, "a/b/cat/0.png", "a/b/dog/1.png", "c/dog/2.png")
    assert labels(tmp_path, "test", data_files={"train": "a/**", "test": "c/**"}) == {2: "dog"}


def test_files_beside_the_splits_are_a_split_of_their_own(folder):
    write(folder, "train/a.png", "test/b.png", "unsorted/c.png")
    with pytest.warns(UserWarning, match="split='other'"):
        assert (labels(folder), labels(folder, "other")) == ({0: None}, {2: None})


def test_an_archive_unpacked_beside_itself_counts_once(folder, tmp_path):
    write(folder, "cat/a.png", "dog/b.png")
    shutil.move(shutil.make_archive(tmp_path / "pets", "zip", folder), folder)
    assert len(HuggingFaceDataset(folder)) == 2


def test_a_changed_folder_is_read_anew(folder):
    write(folder, "cat/a.png", "dog/b.png")
    assert labels(folder) == {0: "cat", 1: "dog"}
    (folder / "cat").rename(folder / "eel")
    assert labels(folder) == {0: "eel", 1: "dog"}


def test_gzipped_scans_have_classes(folder):
    nibabel = pytest.importorskip("nibabel")
    for group in "ab":
        (folder / group).mkdir(parents=True)
        nibabel.save(
            nibabel.Nifti1Image(np.ones((2, 2, 2)), np.eye(4)), folder / group / "1.5T.nii.gz"
        )
    scans = [(row["nifti"].shape, row["label"]) for row in HuggingFaceDataset(folder)]
    assert scans == [((2, 2, 2), 0), ((2, 2, 2), 1)]


def test_clips_of_a_format_that_datasets_passes_over(folder):
    folder.mkdir()
    write_sound(folder / "a.wav", [tone(8000)], 8000)
    shutil.copy(folder / "a.wav", folder / "b.M4A")
    assert [len(row["audio"]["array"]) for row in HuggingFaceDataset(folder)] == [4000, 4000]


def test_metadata_has_one_type_in_all_splits(folder):
    header = "file_name,caption,code,score\n"
    texts = {"train": header + "a.png,1,08,1\n", "test": header + "b.png,2,9,0.5\n"}
    write(folder, "train/a.png", "test/b.png", **texts)
    rows = HuggingFaceDataset(folder, split="train+test")
    assert [repr(list(row.values())[1:]) for row in rows] == ["['1', '08', 1.0]", "['2', '9', 0.5]"]


def test_one_metadata_file_serves_all_splits_as_windows_names_files(folder):
    write(
        folder, "train/é.png", "test/b.png", _="File Name;n\ntest\\B.PNG;5\n./train/e\u0301.png;6\n"
    )
    rows = HuggingFaceDataset(folder, split="train+test")
    assert [(row["image"].item(), row["n"]) for row in rows] == [(0, 6), (1, 5)]


def test_metadata_with_lists_masks_features_and_filters(folder):
    write(folder, "a.png", "b.png")
    row = '{"file_names": ["a.png", "b.png"], "mask_file_name": "b.png", "pet": "%s"}\n'
    (folder / "metadata.jsonl").write_text(row % "cat" + row % "dog")
    features = datasets.Features(
        mask=datasets.Image("RGB"), pet=datasets.ClassLabel(names=["cat", "dog"])
    )
    (row,) = HuggingFaceDataset(folder, features=features, filters=[("pet", "=", "dog")])
    assert (np.ravel(row["images"]).tolist(), row["mask"].tolist()) == ([0, 1], [[[1, 1, 1]]])
    assert row["pet"] == 1


@pytest.mark.parametrize(
    ("rows", "finding"),
    [
        ("a.png,1", r"b\.png: left out"),
        ("a.png,1\nb.png,2\nc.png,3", r"c\.png: .*not there"),
        ("a.png,1\nb.png,2\n,3", "row 3: .*names no file"),
    ],
)
def test_metadata_that_does_not_match_the_files_is_pointed_out(folder, rows, finding):
    write(folder, "a.png", "b.png", _=f"file_name,n\n{rows}\n")
    with pytest.warns(UserWarning, match=finding):
        assert len(HuggingFaceDataset(folder)) == rows.count(".png")


@pytest.mark.parametrize("name", ["../a.png", "x/../../a.png", "/a.png", "file://a.png"])
def test_metadata_names_no_file_outside_its_folder(folder, name):
    write(folder, "a.png", _=f"file_name\n{name}\n")
    with pytest.raises(ValueError, match="below its folder"):
        HuggingFaceDataset(folder)


def test_a_split_word_hides_no_file_of_text(tmp_path):
    for name in ("by bus", "by train"):
        (tmp_path / f"{name}.txt").write_text(name)
    assert [row["text"] for row in HuggingFaceDataset(tmp_path)] == ["by bus", "by train"]
    (tmp_path / "by train.txt").rename(tmp_path / "train.txt")
    with pytest.warns(UserWarning, match=r"by bus\.txt: in no split"):
        assert len(HuggingFaceDataset(tmp_path)) == 1


def test_a_table_named_for_a_split_is_read_and_not_the_pictures_beside_it(tmp_path):
    write(tmp_path, "images/a.png", "images/b.png")
    (tmp_path / "train.csv").write_text("id,y\na,1\n")
    assert list(HuggingFaceDataset(tmp_path)) == [{"id": "a", "y": 1}]


@pytest.mark.parametrize("streaming", [False, True])
def test_a_webdataset_of_clips(tmp_path, streaming):
    write_sound(tmp_path / "0.wav", [tone(8000)], 8000)
    (tmp_path / "0.txt").write_text("la")
    (tmp_path / "shards").mkdir()
    with tarfile.open(tmp_path / "shards/train.tar", "w") as tar:
        for name in ("0.wav", "0.txt"):
            tar.add(tmp_path / name, name)
    (row,) = HuggingFaceDataset(tmp_path / "shards", streaming=streaming)
    assert (row["txt"], len(row["wav"]["array"])) == ("la", 4000)


def test_singe_and_datasets_each_keep_their_own_reading(tmp_path):
    write(tmp_path, "a.png", _="file_name,zip\na.png,01067\n")
    theirs = functools.partial(datasets.load_dataset, str(tmp_path), split="train")
    found = [
        load(*path)[0]["zip"] for load, *path in [(HuggingFaceDataset, tmp_path), (theirs,)] * 2
    ]
    assert found == ["01067", 1067] * 2
