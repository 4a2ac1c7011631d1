"""/export and `lodestore export`."""

import csv
import io
import os
import secrets
from pathlib import Path

import httpx
import pytest

from tests.support.answers import find, ok, refused
from tests.support.exporting import TYPES, export
from tests.support.importing import counts
from tests.support.server import lodestore

RECORD = {
    "cidr": "2001:db8::/32",
    "country_code": "PT",
    "nearest_city": '=Porto, "#1"',
    "postal_code": "0123",
    "position": {"lat": -41.5, "lon": 1e-7},
    "software_source_version": "1.10.0",
    "timestamp": -5,
}


def test_ndjson_keeps_every_type(client, create, docs):
    ok(client.post(f"{docs}/import", content=TYPES))
    assert export(client, docs) == TYPES
    again = create()
    ok(client.post(f"{again}/import", content=export(client, docs, format="json")))
    assert export(client, again) == TYPES


@pytest.mark.parametrize("format", ["ndjson", "json", "csv", "geofeed"])
def test_geo_imports_again(client, create, geo, format):
    others = [{"cidr": f"10.{n // 256}.{n % 256}.0/24"} for n in range(1200)]
    ok(client.post(f"{geo}/documents", json=[RECORD, *others]), 201)
    again = create("geo")
    answer = ok(client.post(f"{again}/import", content=export(client, geo, format=format)))
    assert counts(answer) == {"imported": 1201, "skipped": 0, "errors": []}
    lost = dict.fromkeys(("position", "software_source_version", "timestamp"), 0)
    assert find(client, again) == find(
        client, geo, projection=lost if format == "geofeed" else None
    )


def test_csv_keeps_formulas_text_and_numbers_numbers(client, create, docs):
    documents = [{"_id": 1, "=h": "@x", "n": -3, "o": {"t": "-3"}}, {"_id": 2, "late": "'+1"}]
    ok(client.post(f"{docs}/documents", json=documents), 201)
    text = export(client, docs, format="csv")
    assert list(csv.reader(io.StringIO(text))) == [
        ["_id", "'=h", "n", "o.t", "late"],
        ["1", "'@x", "-3", "'-3", ""],
        ["2", "", "", "", "''+1"],
    ]
    again = create()
    ok(client.post(f"{again}/import", content=text))
    assert find(client, again) == documents


def test_faults_come_before_the_stream(client, docs):
    refused(client.get(f"{docs}/export", params={"filter": '{"$x": 1}'}), 400, "bad_filter")
    refused(client.get(f"{docs}/export?format=geofeed"), 400, "bad_parameter")
    refused(client.get(f"{docs}x/export"), 404, "collection_not_found")


def test_the_command(server, client, docs):
    ok(client.post(f"{docs}/import", content=TYPES))
    done = lodestore(
        "export", docs.rpartition("/")[2], "--url", server.url, "--filter", '{"_id": 1}'
    )
    assert (done.returncode, done.stdout) == (0, TYPES.splitlines(keepends=True)[0])
    assert lodestore("export", "missing", "--url", server.url).returncode == 1


def test_a_stalled_client_pins_nothing_and_is_told_of_a_drop(start):
    server, path = start(), "/v1/collections/c"
    client, file = server.client, server.data / "data.mdb"
    ok(client.post(f"{path}/documents", json=[{"t": "x" * 10_000}] * 3000), 201)
    with server.connect() as slow, slow.stream("GET", f"{path}/export") as response:
        parts = response.iter_raw()
        next(parts)
        before = file.stat().st_size
        for n in range(200):
            document = {"n": n, "t": secrets.token_hex(500_000)}
            assert client.put("/v1/collections/other/documents/1", json=document).is_success
        # Under a pinned snapshot, the file would grow by all 200 MB that were written.
        assert file.stat().st_size - before < 100 << 20
        ok(client.delete(path), 204)
        with pytest.raises(httpx.RemoteProtocolError):
            list(parts)


SAMPLES = Path(os.environ.get("LODESTORE_SAMPLES", "/nonexistent"))


@pytest.mark.parametrize(
    ("name", "schema", "size"),
    [
        ("aws-geofeed.csv", "geo", 10_661),
        ("ripplefiber-geofeed.csv", "geo", 29),
        ("GeoLite2-City-Test.mmdb", "geo", 242),
        ("restaurants.json", None, 2548),
        ("products.json", None, 11),
    ],
)
def test_a_real_file_goes_in_out_and_in_again(client, create, name, schema, size):
    if not (SAMPLES / name).exists():
        pytest.skip(f"LODESTORE_SAMPLES names no folder that holds {name}")
    first = create(schema)
    assert (
        ok(client.post(f"{first}/import", content=(SAMPLES / name).read_bytes()))["imported"]
        == size
    )
    for format in ("ndjson", "json", "csv")[: 3 if schema else 2]:
        again = create(schema)
        ok(client.post(f"{again}/import", content=export(client, first, format=format)))
        assert export(client, again) == export(client, first)
