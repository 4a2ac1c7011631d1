"""Tables, vendors' layouts and archives, as users have them."""

import gzip
import json

import pytest

from tests.support.answers import count, find, ids, ok, refused
from tests.support.csv_files import BLOCKS, LOCATIONS, PARTS, SAVINGS, VENDORS, zipped
from tests.support.importing import counts
from tests.support.server import lodestore


def load(client, collection, content, **options):
    return client.post(f"{collection}/import", content=content, params=options)


@pytest.mark.parametrize("saving", SAVINGS)
def test_a_table_gives_the_same_however_it_was_saved(client, create, saving):
    typed, plain = create(PARTS), create()
    for path in (typed, plain):
        assert counts(ok(load(client, path, SAVINGS[saving]))) == {
            "imported": 2,
            "skipped": 0,
            "errors": [],
        }
    maker = {"maker": {"name": "Müller"}}
    assert find(client, typed, projection={"_id": 0}) == [
        {"sku": "007", "price": 1.5, "in_stock": True, **maker},
        {"sku": "b", "price": 1200, "in_stock": False},
    ]
    assert find(client, plain, projection={"_id": 0}, sort={"sku": 1}) == [
        {"sku": "007", "price": 1.5, "in_stock": "true", **maker},
        {"sku": "b", "price": 1200, "in_stock": "false"},
    ]


def test_columns_are_matched_renamed_or_named_as_dropped(client, create):
    path, table = create(PARTS), "SKU,Cost,In Stock,Colour\na,2,YES,red\n"
    assert refused(load(client, path, table), 422, "invalid_row")["line"] == 2
    assert ok(load(client, path, table, map="cost=price"))["dropped"] == ["Colour"]
    assert find(client, path) == [{"_id": "a", "sku": "a", "price": 2, "in_stock": True}]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *(
            (text, text)
            for text in ("01234", "1e5", "+1", "-0", "NaN", "NA", "0.12345678901234567891")
        ),
        ("9223372036854775808", "9223372036854775808"),
        ("-12", -12),
        ("1.50", 1.5),
        ("'=1+1", "=1+1"),
        ('"a\nb"', "a\nb"),
    ],
)
def test_a_cell_is_a_number_only_if_that_loses_nothing(client, docs, cell, value):
    ok(load(client, docs, f"_id,v\n1,{cell}\n"))
    assert repr(find(client, docs)[0]["v"]) == repr(value)


@pytest.mark.parametrize(
    ("table", "flag", "option", "price"),
    [
        ("sku;price\na;1.234\n", "--decimal", {"decimal": ","}, 1234),
        ('sku,price\na,"1,234"\n', "--decimal", {"decimal": ","}, 1.234),
    ],
)
def test_an_ambiguous_number_names_the_flag_that_settles_it(
    client, create, table, flag, option, price
):
    path = create(PARTS)
    problem = refused(load(client, path, table), 422, "invalid_row")
    assert flag in problem["detail"] and problem["line"] == 2
    ok(load(client, path, table, **option))
    assert find(client, path)[0]["price"] == price


def test_an_unclosed_quotation_mark_swallows_nothing(client, docs):
    problem = refused(load(client, docs, 'a,b\n1,2\n3,"x\n5,6\n'), 422, "unreadable_file")
    assert problem["line"] == 3 and count(client, docs) == 0


PLACE = {
    "country_code": "NA",
    "region": "Khomas",
    "nearest_city": "Windhoek",
    "position": {"lat": -22.5, "lon": 17.1},
}


@pytest.mark.parametrize("vendor", VENDORS)
def test_a_vendors_file_needs_no_flags(client, geo, vendor):
    assert ok(load(client, geo, VENDORS[vendor]))["imported"] == 2
    records = find(client, geo, projection={"cidr": 0, "db_version": 0})
    assert records == [{"_id": "1.0.0.0/24", **PLACE}, {"_id": "1.0.1.0/24"}]


def test_ranges_split_into_exact_networks(client, geo):
    ranges = "198.51.100.0,198.51.100.254,SG\n198.51.100.255,198.51.101.255,HK\n"
    ranges += "2001:db8::,2001:db8::2,DE\n"
    assert ok(load(client, geo, ranges))["imported"] == 8 + 2 + 2
    ips = ["198.51.100.254", "198.51.100.255", "2001:db8::2", "2001:db8::3"]
    found = ok(client.post(f"{geo}/lookup", json={"ips": ips}))["documents"]
    assert [record and record["country_code"] for record in found] == ["SG", "HK", "DE", None]


def test_the_command_joins_geolite2s_files_and_reads_standard_input(server, client, geo, tmp_path):
    (tmp_path / "blocks.csv").write_text(BLOCKS)
    (tmp_path / "locations.csv").write_text(LOCATIONS)
    command = "import", geo.rpartition("/")[2], "--url", server.url
    assert lodestore(*command, *sorted(tmp_path.iterdir())).returncode == 0
    assert lodestore(*command, "-", input="2.0.0.0/8,FR\n").returncode == 0
    assert [record.get("country_code") for record in find(client, geo)] == ["NA", None, "FR"]


@pytest.mark.parametrize("layout", ["array", "pretty array", "pretty"])
def test_json_in_any_layout(client, docs, layout):
    documents = [{"_id": n, "text": "]}" * 300, "list": [{"a": n}]} for n in range(1000)]
    texts = {
        "array": json.dumps(documents),
        "pretty array": json.dumps(documents, indent=2),
        "pretty": "\n".join(json.dumps(document, indent="\t") for document in documents),
    }
    refused(load(client, docs, texts[layout][:-1]), 422, "unreadable_file")
    ok(load(client, docs, texts[layout]))
    assert find(client, docs) == documents


def test_abort_stores_nothing_when_a_unique_index_refuses_the_last_row(client, docs):
    ok(client.post(f"{docs}/indexes", json={"keys": {"u": 1}, "unique": True}), 201)
    ok(client.post(f"{docs}/documents", json={"_id": -1, "u": -1}), 201)
    table = "_id,u\n" + "".join(f"{n},{n}\n" for n in range(9000))
    for last in ("9000,0", "9000,-1"):
        assert refused(load(client, docs, table + last), 409, "duplicate_key")["line"] == 9002
        assert ids(client, docs) == [-1]
    assert ok(load(client, docs, table + "9000,0", on_error="skip"))["skipped"] == 1


@pytest.mark.parametrize("pack", [gzip.compress, lambda data: zipped(a=data)], ids=["gzip", "zip"])
def test_the_limit_counts_unpacked_bytes(start, pack):
    client = start("--import-bytes", "100000").client
    refused(load(client, "/v1/collections/c", pack(b"{}\n" * 50_000)), 413, "too_large")
