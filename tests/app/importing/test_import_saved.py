"""Text and workbooks as people save them: read as they were meant, or refused."""

import datetime
import io

import openpyxl
import pytest

from tests.support.answers import find, ok, refused
from tests.support.csv_files import PARTS, zipped
from tests.support.importing import send, stored

PRINTED = '[\n {\n  "_id": 1,\n  "a": 2\n },\n {\n  "_id": 2\n }\n]'


@pytest.mark.parametrize(
    "text",
    [
        f"// saved\n{PRINTED}",
        f"```json\n{PRINTED}\n```",
        '/* 1 */\n{\n "_id": 1,\n "a": 2\n}\n\n/* 2 */\n{\n "_id": 2\n}\n// The end',
    ],
)
def test_json_may_have_comments_and_a_fence(client, docs, text):
    assert ok(send(client, docs, text))["format"] == "json"
    assert stored(client, docs) == [{"_id": 1, "a": 2}, {"_id": 2}]


@pytest.mark.parametrize(
    "text",
    [
        f"Here it is:\n{PRINTED}",
        f"Output\n{PRINTED}",
        "Service Unavailable\nPlease try again later\n",
        "error code: 1020\n",
        "1,Ada,36\n2,Alan,41\n",
    ],
)
def test_other_text_is_not_taken_for_a_table(client, docs, text):
    ok(send(client, docs, "name\nAda Lovelace\n"))
    refused(send(client, docs, text, mode="replace"), 422, "unreadable_file")
    assert [each["name"] for each in stored(client, docs)] == ["Ada Lovelace"]


@pytest.mark.parametrize(
    ("names", "encoding", "found", "padding"),
    [
        (["Москва", "Казань"], "cp1251", "cp1251", 0),
        (["Москва", "Казань"], "cp1251", "cp1251", 20_000),
        (["Łódź"], "cp1250", "cp1250", 0),
        (["北京"], "gbk", "gb18030", 0),
        (["São Paulo"], "utf-8", "utf-8", 20_000),
        (["Plain"], "ascii", "utf-8", 0),
    ],
)
def test_the_encoding_is_found_however_late_it_shows(client, docs, names, encoding, found, padding):
    rows = [f"{n},{name}\n" for n, name in enumerate(["0"] * padding + names)]
    answer = ok(send(client, docs, "".join(["_id,city\n", *rows]).encode(encoding)))
    assert answer["encoding"] == found
    assert [each["city"] for each in find(client, docs, filter={"city": {"$ne": 0}})] == names


def test_a_column_of_numbers_and_text_is_named(client, docs):
    answer = ok(send(client, docs, '_id,amount,n\n1,"1,234.5",\N{MINUS SIGN}3\n2,19.99,4\n'))
    assert answer["mixed"] == ["amount"]
    assert [each["n"] for each in stored(client, docs)] == [-3, 4]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ('"Old" mill', '"Old" mill'),
        ('"a\r\nb"', "a\r\nb"),
        ('"a""\nb" ', 'a"\nb'),
        ('5" nail', '5" nail'),
    ],
)
def test_quotation_marks_and_line_ends_are_kept_as_written(client, docs, cell, value):
    ok(send(client, docs, f'_id,pad,v\r\n1,"x" ,{cell}\r\n2,y,z\r\n'))
    assert [each["v"] for each in stored(client, docs)] == [value, "z"]


def test_an_open_quotation_mark_does_not_end_at_a_later_row(client, docs):
    assert (
        refused(send(client, docs, 'a,b\n1,"x\n2,y\n3,"z"\n'), 422, "unreadable_file")["line"] == 2
    )


def workbook():
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for row in (
        ["Price list"],
        [],
        ["sku", "price", "in_stock"],
        [7, 1.5, True],
        ["b", 1200, "no"],
    ):
        book.active.append(row)
    book.active["A4"].number_format = "000"
    other = book.create_sheet("Visits")
    other.append(["_id", "zip", "at"])
    other.append([1, "12345", datetime.datetime(2021, 6, 15, 16, 8)])
    book.save(saved)
    return saved.getvalue()


def test_a_workbook_gives_its_first_sheet_or_one_that_is_named(client, create, docs):
    assert ok(send(client, parts := create(PARTS), workbook()))["format"] == "xlsx"
    assert find(client, parts, projection={"_id": 0}) == [
        {"sku": "007", "price": 1.5, "in_stock": True},
        {"sku": "b", "price": 1200, "in_stock": False},
    ]
    ok(send(client, docs, workbook(), sheet="Visits"))
    assert stored(client, docs) == [
        {"_id": 1, "zip": "12345", "at": {"$date": "2021-06-15T16:08:00Z"}}
    ]
    assert (
        "Visits"
        in refused(send(client, docs, workbook(), sheet="x"), 400, "bad_parameter")["detail"]
    )
    refused(send(client, docs, workbook()[:-30]), 422, "unreadable_file")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Hosts\nalpha\n10.0.0.1\n", [{"Hosts": "alpha"}, {"Hosts": "10.0.0.1"}]),
        (
            "Full name\nAda King\nAlan Turing\n",
            [{"Full name": n} for n in ("Ada King", "Alan Turing")],
        ),
        ("took\n100:20:30\n", [{"took": "100:20:30"}]),
        ("#src,dst\n1.1.1.1,2.2.2.2\n", [{"#src": "1.1.1.1", "dst": "2.2.2.2"}]),
        ("tag,_,$id\n<b>,1,2\n", [{"tag": "<b>", "_": 1, "$id": 2}]),
    ],
)
def test_an_ordinary_table_is_not_taken_for_anything_else(client, docs, text, expected):
    ok(send(client, docs, text))
    assert find(client, docs, projection={"_id": 0}) == expected


def test_one_stray_byte_does_not_spoil_a_file_of_utf8(client, docs):
    content = "city\nZürich\nSão Paulo\nŁódź\n".encode() + b"caf\xe9\n"
    assert (
        "--encoding utf-8" in refused(send(client, docs, content), 422, "unreadable_file")["detail"]
    )
    assert refused(send(client, docs, content, encoding="utf-8"), 422, "invalid_row")["line"] == 5


def test_only_papers_are_left_out_of_an_archive(client, docs):
    papers = dict.fromkeys(
        ("README_LITE.TXT", "DBIP-LICENSE", "COPYRIGHT.txt"), "Some words. More!"
    )
    data = dict.fromkeys(("driver_license.json", "notices.csv"), "{}")
    assert ok(send(client, docs, zipped(**papers, **data)))["imported"] == 2


def test_a_row_may_start_with_a_number_sign(client, create):
    table = "label,cidr\n# Offices\n#1 office,192.0.2.0/24\n"
    assert ok(send(client, create("networks"), table))["imported"] == 1
