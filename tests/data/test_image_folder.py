import numpy as np
import pytest
from PIL import Image

from singe.data import DataLoader, DatasetFolder, ImageFolder, transforms


@pytest.fixture
def pictures(tmp_path):
    for name, mode in [
        ("dog/b.PNG", "P"),
        ("dog/puppies/a.jpg", "L"),
        ("cat/c.png", "RGBA"),
        ("cat/._c.png", "L"),
        (".ipynb_checkpoints/d.png", "L"),
    ]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.new(mode, (4, 2)).save(tmp_path / name)
    (tmp_path / "cat/notes.txt").touch()
    return tmp_path


def test_image_folder(pictures):
    folder = ImageFolder(pictures, transforms.ToTensor(), target_transform=lambda n: n + 10)
    assert (folder.class_to_idx, folder.targets) == ({"cat": 0, "dog": 1}, [0, 1, 1])
    images, labels = next(iter(DataLoader(folder, 3)))
    assert (images.shape, labels.tolist()) == ((3, 3, 2, 4), [10, 11, 11])


def test_one_extension_may_be_a_string(pictures):
    folder = DatasetFolder(pictures, str, extensions=".png")
    assert [path[-5:] for path, _ in folder] == ["c.png", "b.PNG"]


def test_pictures_are_turned_upright_and_16_bits_are_scaled(pictures):
    exif = Image.Exif()
    exif[0x0112] = 6  # turned by a quarter
    Image.new("RGB", (4, 2)).save(pictures / "cat/a.jpg", exif=exif)
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(pictures / "cat/b.png")
    folder = ImageFolder(pictures)
    assert (folder[0][0].size, folder[1][0].getpixel((0, 0))) == ((2, 4), (128, 128, 128))


def test_image_folder_errors(pictures):
    (pictures / "cat/c.png").write_bytes((pictures / "cat/c.png").read_bytes()[:45])
    with pytest.raises(OSError, match=r"sample 0 .*cat/c\.png"):
        list(DataLoader(ImageFolder(pictures)))
    with pytest.raises(FileNotFoundError, match="no class folders"):
        ImageFolder(pictures / "cat")
    (pictures / "eel").mkdir()
    with pytest.raises(FileNotFoundError, match="eel has no valid file"):
        ImageFolder(pictures)
    assert ImageFolder(pictures, allow_empty=True).classes == ["cat", "dog", "eel"]


@pytest.mark.parametrize("name", ["a.JFIF", "a.gif", "a.avif", "a.tga", "a.jp2", "a.v2.Jpe"])
def test_every_format_counts(pictures, name):
    Image.new("RGB", (5, 3)).save(pictures / "cat" / name)
    assert ImageFolder(pictures)[0][0].size == (5, 3)


def test_a_format_that_needs_a_plugin_names_it(pictures):
    (pictures / "cat/a.HEIC").write_bytes(bytes(64))
    with pytest.raises(OSError, match="pillow-heif"):
        ImageFolder(pictures)[0]


@pytest.mark.parametrize(
    ("mode", "clear", "ink", "options"),
    [
        ("RGBA", (9, 9, 9, 0), (0, 0, 0, 255), {}),
        ("LA", (9, 0), (0, 255), {}),
        ("RGB", (9, 9, 9), (0, 0, 0), {"transparency": (9, 9, 9)}),
        ("L", 9, 0, {"transparency": 9}),
        ("P", (9, 9, 9), (0, 0, 0), {"transparency": 0}),
        ("I;16", 900, 0, {"transparency": 900}),
    ],
)
def test_what_is_transparent_is_white(pictures, mode, clear, ink, options):
    image = Image.new(mode, (2, 1), clear)
    image.putpixel((1, 0), ink)
    image.save(pictures / "cat/a.png", **options)
    assert np.array(ImageFolder(pictures)[0][0]).tolist() == [[[255] * 3, [0] * 3]]


def test_a_16_bit_pgm_is_scaled(pictures):
    (pictures / "cat/a.pgm").write_bytes(b"P5 1 1 65535 \x80\x00")
    assert ImageFolder(pictures)[0][0].getpixel((0, 0)) == (128, 128, 128)


def test_links_that_lead_to_each_other_repeat_no_file(tmp_path):
    for name, other in ("ab", "ba"):
        (tmp_path / name).mkdir()
        (tmp_path / name / f"{name}.txt").touch()
        (tmp_path / name / "link").symlink_to(tmp_path / other)
    found = DatasetFolder(tmp_path, lambda path: path[-5], ".txt")
    assert list(found) == [("a", 0), ("b", 0), ("b", 1), ("a", 1)]


def test_a_link_back_up_repeats_no_file(pictures):
    (pictures / "dog/puppies/up").symlink_to(pictures / "dog")
    assert ImageFolder(pictures).targets == [0, 1, 1]
