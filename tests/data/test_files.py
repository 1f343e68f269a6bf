import csv
import io

import numpy as np
import pytest

from singe.data import CSVDataset, JSONLinesDataset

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
        "Prices\n" + EUROPEAN,
        "Prices\n" + CLEAN,
        EUROPEAN.replace("4,5", "4.5").replace("0,25", "0.25").replace(";", "\t"),
        EUROPEAN.replace("1234,5", "1.234,5").replace("12000", "12.000"),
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


@pytest.mark.filterwarnings("ignore:.*read as text")
@pytest.mark.parametrize("delimiter", [",", "\t"])
@pytest.mark.parametrize("others", [[], ["y"]])
@pytest.mark.parametrize(
    "cells",
    [
        ["3,20", "3,2", "4"],
        ["200,300", "400,500,600"],
        ["200 300", "400 500"],
        ["a | b", "c | 1", "e | 2"],
        ["a|b", "c|1", "e|2"],
        ["a;b", "c;d", "e;f"],
        ["a;b", "c;1", "e;2", "plain"],
        ["x", "", " padded ", 'a "word"', "two\nlines"],
        ["-007", "5"],
        ["0x1f", "0x20"],
        ["9007199254740993", "0.5"],
        ["1" * 30, "1"],
        ["2024-01-05", "2024-02-15"],
        ["NA", "None"],
    ],
)
def test_text_in_a_well_formed_file_comes_back_as_written(read, cells, others, delimiter):
    text = io.StringIO()
    rows = [[cell, *others] for cell in ["x", *cells]]
    csv.writer(text, delimiter=delimiter if others else ",").writerows(rows)
    assert [row["x"] for row in read(text.getvalue())] == cells


@pytest.mark.parametrize("cells", [['"So', "it", 'goes"'], ['"So" it', "goes"], ['"So', "it"]])
def test_unpaired_quotes_between_tabs_are_text(read, cells):
    rows = read("x\ty\n" + "".join(f"{cell}\t1\n" for cell in cells))
    assert rows == [{"x": cell, "y": 1} for cell in cells]


@pytest.mark.parametrize("title", ["Word list\na,b", "Words\n\na;b", "Words;\na;b", "Words\n\na,b"])
def test_a_title_above_a_table_of_text(read, title):
    assert read(f"{title}\nyes{title[-2]}oui\nno{title[-2]}non\n")[0] == {"a": "yes", "b": "oui"}


@pytest.mark.filterwarnings("error::UserWarning")
def test_dates_beside_decimal_commas_are_text(read):
    assert read("on;kg\n1.2.2024;3,5\n") == [{"on": "1.2.2024", "kg": 3.5}]


def test_csv_options_settle_doubts(read):
    assert read("a;b\n1.234;2\n", decimal=",") == [{"a": 1234, "b": 2}]
    assert read("a;b\n1.234;2\n", decimal=".") == [{"a": 1.234, "b": 2}]
    assert read('a,b\n"1,234.5","2,000"\n', decimal=".") == [{"a": 1234.5, "b": 2000}]
    assert read("a\tb\n1,5\t2\n", decimal=",") == [{"a": 1.5, "b": 2}]
    assert read("1,2\n", columns=["a", "b"], types={"a": str}) == [{"a": "1", "b": 2}]
    assert read("made,today\na,b\n1,2\n", skip_rows=1) == [{"a": 1, "b": 2}]
    assert read(CLEAN.encode("utf-16"), encoding="utf-16") == ROWS


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("a;b\n1,234;2\n", {}, "line 2, column 'a', has '1,234'.*decimal="),
        ("a;b\nx;1,1\ny;1,10\n", {}, "may hold lists.*decimal="),
        ("name;price, EUR\nx;1,5\n", {}, "delimiter="),
        ("text\nhi\nyes, you\nno, me\n", {}, "line 3 has 2 cells"),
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
        ("a;b\n1,5;2.5\n", "'1,5'.*decimal=','"),
        ("Film genres\nWar|Drama\nCrime|Noir\n", "skip_rows=1"),
        ("a,b\n5%,1\n7%,2\n", "read as text"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "line 4 looks like a row of totals"),
    ],
)
def test_csv_oddities_are_pointed_out(read, text, message):
    with pytest.warns(UserWarning, match=message):
        read(text)


def test_a_late_fraction_makes_the_whole_column_float(read):
    assert [row["a"] for row in read("a,b\n" + "1,1\n" * 2500 + "0.5,1\n")] == [1] * 2500 + [0.5]


def test_json_lines(read):
    assert read('\ufeff{"a": [1]}\r\n\n"x\u2028y"', JSONLinesDataset) == [{"a": [1]}, "x\u2028y"]
    for bad in ('{"a": ', "[" * 100_000):
        with pytest.raises(ValueError, match="line 2 is not one whole JSON value"):
            read("1\n" + bad, JSONLinesDataset)
