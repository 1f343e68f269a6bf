import numpy as np
import pytest
from PIL import Image

from singe.data import (
    CSVDataset,
    DataLoader,
    DatasetFolder,
    ImageFolder,
    JSONLinesDataset,
    transforms,
)

ROWS = [
    {"name": "Café, Paris", "price": 1234.5, "count": 3},
    {"name": "NA", "price": -0.25, "count": 12000},
]
CLEAN = 'name,price,count\n"Café, Paris",1234.5,3\nNA,-0.25,12000\n'
EUROPEAN = "name;price;count\nCafé, Paris;1234,5;3\nNA;-0,25;12000\n"


@pytest.fixture
def read(tmp_path):
    def read(text, kind=CSVDataset, **options):
        path = tmp_path / "table"
        path.write_bytes(text.encode() if isinstance(text, str) else text)
        return list(kind(path, **options))

    return read


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n\n,,,\n"),
        "Prices,,\n,,\n" + CLEAN,
        "Prices, as of May\n\n" + EUROPEAN,
        "sep=;\n" + EUROPEAN,
        EUROPEAN.replace(";", "\t"),
        EUROPEAN.replace("1234,5", "1.234,5").replace("12000", "12.000"),
        CLEAN.replace("1234.5", '"1,234.50"').replace("12000", '"12,000"'),
        CLEAN.replace("name,price,count", "name, price , count"),
        CLEAN.replace("NA,", "name,price,count\nNA,"),
    ],
)
def test_csv_as_people_save_it(read, text):
    rows = read(text)
    assert rows == ROWS
    assert list(map(type, rows[0].values())) == [str, float, int]


def test_csv_types(read):
    first, second = read(',zip,ok,gap,note\n0,01234,TRUE,1,"two\nlines"\n1,75001,false,,\n')
    assert first == {"index": 0, "zip": "01234", "ok": True, "gap": 1, "note": "two\nlines"}
    assert np.isnan(second["gap"])
    assert read("text\nhello; you\nthere\nnow\n")[0] == {"text": "hello; you"}
    assert read("a,b\n") == []


def test_csv_options_settle_doubts(read):
    assert read("a;b\n1.234;2\n", decimal=",") == [{"a": 1234, "b": 2}]
    assert read("a;b\n1.234;2\n", decimal=".") == [{"a": 1.234, "b": 2}]
    assert read("1,2\n", columns=["a", "b"], types={"a": str}) == [{"a": "1", "b": 2}]
    assert read("made,today\na,b\n1,2\n", skip_rows=1) == [{"a": 1, "b": 2}]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == ROWS


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n1,234;2\n", {}, "line 2, column 'a', has '1,234'.*decimal="),
        ("a;b\n1,5;2.5\n", {}, "decimal marks are mixed"),
        ("a,b\n1,2\n3,4\n5,6,7\n", {}, "line 4 has 3 cells"),
        ("a,b,c\n1,2,3\n4,5\n6,7,8\n", {}, "line 3 has 2 cells"),
        ("a,,c\n1,2,3\n4,5,6\n", {}, "no name"),
        ("1,2\n3,4\n", {}, "only numbers"),
        ("a,a\n1,2\n", {}, "more than one column is named 'a'"),
        ('a,b\n1,2\n3,"4\n5,6\n', {}, "after line 2 .* quote"),
        ("a,b\nx,2\n", {"types": {"a": float}}, "line 2, column 'a', has 'x', not float"),
        ("a,b\n1,2\n", {"types": {"c": int}}, r"types names \['c'\]"),
        ("\n", {}, "empty"),
        (CLEAN.encode("cp1252"), {}, "not utf-8.*encoding="),
    ],
)
def test_csv_errors_name_the_cause(read, text, options, message):
    with pytest.raises(ValueError, match=f"table.*{message}"):
        read(text, **options)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,1\n2,2\n#DIV/0!,3\n", "line 4, column 'a', has '#DIV/0!'"),
        ("a,b\n5%,1\n7%,2\n", "read as text"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
    ],
)
def test_csv_oddities_are_pointed_out(read, text, message):
    with pytest.warns(UserWarning, match=message):
        read(text)


def test_a_late_fraction_makes_the_whole_column_float(read, monkeypatch):
    monkeypatch.setattr("singe.data._csv._CHUNK_BYTES", 200)
    assert [row["a"] for row in read("a,b\n" + "1,1\n" * 9 + "0.5,1\n")] == [1] * 9 + [0.5]


def test_json_lines(read):
    assert read('\ufeff{"a": [1]}\r\n\n"x\u2028y"', JSONLinesDataset) == [{"a": [1]}, "x\u2028y"]
    for bad in ('{"a": ', "[" * 100_000):
        with pytest.raises(ValueError, match="line 2 is not one whole JSON value"):
            read("1\n" + bad, JSONLinesDataset)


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
