"""Each kind of file, as people really save it."""

import gzip
import ipaddress
import os
import random
import struct
from pathlib import Path

import maxminddb
import numpy as np
import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from tests.support.importing import counts, refusal, send, stored

FEED = "192.0.2.0/24,NA,NA-KH,Windhoek,01234\n2001:db8::/32,BR,BR-SP,São Paulo,\n"
FEED_RECORDS = [
    {
        "_id": "192.0.2.0/24",
        "country_code": "NA",
        "nearest_city": "Windhoek",
        "postal_code": "01234",
        "region": "NA-KH",
    },
    {"_id": "2001:db8::/32", "country_code": "BR", "nearest_city": "São Paulo", "region": "BR-SP"},
]


def places(client, path):
    common = ("cidr", "db_version")
    return [{k: v for k, v in found.items() if k not in common} for found in stored(client, path)]


def sample(name):
    folder = os.environ.get("LODESTORE_SAMPLES")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"LODESTORE_SAMPLES names no folder that holds {name}")
    return Path(folder, name)


def mmdb_value(value):
    match value:
        case dict():
            pairs = (mmdb_value(name) + mmdb_value(child) for name, child in value.items())
            return bytes([7 << 5 | len(value)]) + b"".join(pairs)
        case list():
            return bytes([len(value), 4]) + b"".join(map(mmdb_value, value))
        case str():
            return bytes([2 << 5 | len(value.encode())]) + value.encode()
        case float():
            return bytes([3 << 5 | 8]) + struct.pack(">d", value)
        case bytes():  # Encoded already.
            return value
    return bytes([5 << 5 | 2]) + value.to_bytes(2)


def mmdb(*records):
    """Return a database of 0.0.0.0/1, 128.0.0.0/2, 192.0.0.0/3 and so on, one for each record."""
    count, tree, data = len(records), b"", b""
    for node, record in enumerate(records):
        tree += (count + 16 + len(data)).to_bytes(3) + (node + 1).to_bytes(3)
        data += mmdb_value(record)
    metadata = {
        "binary_format_major_version": 2,
        "binary_format_minor_version": 0,
        "build_epoch": b"\x01\x02\x01",
        "database_type": "test",
        "description": {},
        "ip_version": 4,
        "languages": [],
        "node_count": bytes([6 << 5 | 1, count]),
        "record_size": 24,
    }
    return tree + bytes(16) + data + b"\xab\xcd\xefMaxMind.com" + mmdb_value(metadata)


@pytest.mark.parametrize(
    "text",
    [
        FEED,
        "\ufeff" + FEED.replace("\n", "\r\n").rstrip(),
        FEED.replace("\n", "\r"),
        FEED.replace(",", " , ").replace("NA", "na"),
        "# A comment\n\n,,,,\n" + FEED.replace("\n", " # it's 5\" wide\n"),
        '"# Saved, by a spreadsheet",,\n"192.0.2.0/24", "NA","NA-KH",Windhoek,"01234"\n'
        "2001:DB8::/32,BR,BR-SP,São Paulo",
        "IP Prefix,Country,Region,City,Postal Code\n" + FEED,
        "city,zip,country,network,region\nWindhoek,01234,NA,192.0.2.0/24,NA-KH\n"
        "São Paulo,,BR,2001:db8::/32,BR-SP",
    ],
)
def test_a_geofeed_reads_the_same_however_it_was_saved(client, geo, text):
    assert counts(send(client, geo, text).json()) == {"imported": 2, "skipped": 0, "errors": []}
    assert places(client, geo) == FEED_RECORDS


def test_geofeed_unknowns_bare_addresses_and_extra_columns(client, geo):
    text = '192.0.2.5\n10.0.0.0/8,zz,,,\n::ffff:198.51.100.0/120,US,,"Washington, #1",,note\n'
    assert send(client, geo, text).json()["dropped"] == ["column 6"]
    assert places(client, geo) == [
        {"_id": "10.0.0.0/8"},
        {"_id": "192.0.2.5/32"},
        {"_id": "198.51.100.0/24", "country_code": "US", "nearest_city": "Washington, #1"},
    ]


def test_each_bad_geofeed_row_is_named_with_its_line(client, geo):
    rows = {
        b"192.168.1.67/24,US": "192.168.1.0/24",
        b"10.0.0.0/8,USA": "USA",
        '10.0.0.0/8,US,,"Öpen'.encode(): "quotation mark",
        b"10.0.0.0/8,BR,,S\xe3o Paulo": "0xe3",
        b"nonsense,US": "nonsense",
    }
    text = b"\n".join([b"prefix,country,region,city", *rows, b"10.0.0.0/8,US"])
    answer = send(client, geo, text, on_error="skip", encoding="utf-8").json()
    assert (answer["imported"], answer["skipped"]) == (1, len(rows))
    for line, (error, said) in enumerate(zip(answer["errors"], rows.values(), strict=True), 2):
        assert (error["line"], said in error["message"]) == (line, True)


def test_networks_fill_the_fields_that_a_collection_has(client, create):
    fields = {"country_code": {"type": "symbol"}, "net": {"type": "cidr"}}
    path = create({"key": "net", "fields": fields})
    assert send(client, path, FEED).json()["dropped"] == ["nearest_city", "postal_code", "region"]
    found = client.get(f"{path}/lookup/2001:db8::1").json()
    assert (found["_id"], found["country_code"]) == ("2001:db8::/32", "BR")


def test_networks_go_into_any_collection_that_has_a_place_for_them(client, create, docs):
    send(client, docs, FEED)
    assert stored(client, docs) == [each | {"network": each["_id"]} for each in FEED_RECORDS]
    keyless = create({"fields": {"net": {"type": "cidr"}, "country_code": {"type": "symbol"}}})
    send(client, keyless, FEED)
    assert [each["country_code"] for each in stored(client, keyless)] == ["NA", "BR"]
    other = create({"fields": {"country_code": {"type": "symbol"}}})
    assert refusal(send(client, other, FEED, on_error="skip"))[:2] == (422, "unreadable_file")


def test_ndjson_keeps_types_and_counts_every_line(client, docs):
    text = (
        '\ufeff{"_id": {"$oid": "507d95d5719dbef170f15bf9"}, "at": {"$date": "2020-01-01T00:00:00Z"}}'
        '\r\n\r\n  {"_id": 1, "x": 1.0, "text": "a\u2028b"}  \n{"n": -80241446968629135069}\n{"a": }'
    )
    answer = send(client, docs, text, on_error="skip").json()
    assert [error["line"] for error in answer["errors"]] == [4, 5]
    assert "line 1" not in answer["errors"][1]["message"]
    assert stored(client, docs) == [
        {"_id": 1, "x": 1.0, "text": "a\u2028b"},
        {"_id": {"$oid": "507d95d5719dbef170f15bf9"}, "at": {"$date": "2020-01-01T00:00:00Z"}},
    ]


def test_ndjson_meets_the_schema(client, geo):
    response = send(client, geo, '{"cidr": "10.0.0.0/8"}\n{"cidr": "::/0", "radius": "NaN"}')
    assert refusal(response) == (422, "invalid_row", 2)
    assert response.json()["path"] == "radius"


def test_an_mmdb_record_for_all_of_ipv4_is_an_ipv4_network(client, geo, tmp_path):
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
    writer.insert_network(IPSet(["0.0.0.0/0"]), {"country_code": "NL"})
    writer.to_db_file(str(tmp_path / "all.mmdb"))
    send(client, geo, (tmp_path / "all.mmdb").read_bytes())
    assert [record["_id"] for record in stored(client, geo)] == ["0.0.0.0/0"]


def test_mmdb_in_both_layouts(client, geo):
    flat = {"country_code": "AU", "city": "Perth", "state1": "WA", "postcode": "", "timezone": "x"}
    nested = {
        "country": {"iso_code": "SE"},
        "city": {"names": {"de": "Göteborg", "en": "Gothenburg"}},
        "subdivisions": [{"names": {"en": "Västra Götaland"}}],
        "postal": {"code": "411"},
        "location": {"latitude": 57.7, "longitude": 12.0, "accuracy_radius": 20, "time_zone": "x"},
    }
    unknown = {"country_code": "ZZ", "latitude": 0.0, "longitude": 0.0}
    content = mmdb(flat | {"latitude": -31.9, "longitude": 115.8}, nested, unknown, {"lat": "x"})
    answer = send(client, geo, content, on_error="skip").json()
    assert answer["dropped"] == ["city.names.de", "location.time_zone", "timezone"]
    assert [(e["line"], "position" in e["message"]) for e in answer["errors"]] == [(4, True)]
    assert places(client, geo) == [
        {
            "_id": "0.0.0.0/1",
            "country_code": "AU",
            "nearest_city": "Perth",
            "position": {"lat": -31.9, "lon": 115.8},
            "region": "WA",
        },
        {
            "_id": "128.0.0.0/2",
            "country_code": "SE",
            "nearest_city": "Gothenburg",
            "position": {"lat": 57.7, "lon": 12.0},
            "postal_code": "411",
            "radius": 20.0,
            "region": "Västra Götaland",
        },
        {"_id": "192.0.0.0/3"},
    ]


@pytest.mark.parametrize(
    ("content", "options", "said"),
    [
        (gzip.compress(FEED.encode(), mtime=0)[:-9], {}, "damaged"),
        (FEED.encode("utf-16")[:-1], {"format": "geofeed"}, "utf-16"),
        (b"name,age\nAda,36\n", {}, "--map"),
        (FEED.encode(), {"format": "mmdb"}, "not an .mmdb"),
        (mmdb({"country_code": "US"})[:-20], {}, "damaged"),
        (mmdb({"country_code": b"\x42\xff\xff"}), {}, "damaged"),
        (b"10.0.0.0/8,US,,," + b"x" * 70_000, {}, "at most 65536"),
    ],
    ids=["gzip", "utf-16", "csv", "misnamed", "cut", "garbled", "endless"],
)
def test_an_unreadable_file_is_refused_even_when_skipping(client, geo, content, options, said):
    response = send(client, geo, content, on_error="skip", **options)
    assert refusal(response)[:2] == (422, "unreadable_file")
    assert said in response.json()["detail"]


def look_up(client, path, addresses):
    return client.post(f"{path}/lookup", json={"ips": list(map(str, addresses))}).json()[
        "documents"
    ]


def test_a_real_geofeed_agrees_with_brute_force(client, geo):
    file = sample("aws-geofeed.csv")
    rows = [line.split(",") for line in file.read_text().splitlines() if line and line[0] != "#"]
    countries = {ipaddress.ip_network(row[0]): row[1] for row in rows}
    answer = send(client, geo, file.read_bytes()).json()
    assert counts(answer) == {"imported": 10_661, "skipped": 0, "errors": []}

    def point(address):
        """Enough of an address to narrow the search, and little enough for numpy."""
        return int(address) >> 64 if address.version == 6 else int(address)

    networks = sorted(countries, key=lambda network: -network.prefixlen)
    firsts, lasts = (np.array([point(n[end]) for n in networks], np.uint64) for end in (0, -1))
    chance = random.Random(0)
    addresses = [
        chance.choice([n[0] - 1, n[0], n[chance.randrange(n.num_addresses)], n[-1], n[-1] + 1])
        for n in chance.choices(networks, k=10_000)
    ]
    for address, found in zip(addresses, look_up(client, geo, addresses), strict=True):
        near = np.flatnonzero((firsts <= point(address)) & (point(address) <= lasts))
        best = next((networks[i] for i in near if address in networks[i]), None)
        assert (found and (found["_id"], found["country_code"])) == (
            best and (str(best), countries[best])
        )


def test_a_real_mmdb_agrees_with_maxminddb(client, geo):
    file = sample("GeoLite2-City-Test.mmdb")
    assert send(client, geo, file.read_bytes()).json()["imported"] == 242
    with maxminddb.open_database(file) as database:
        addresses = [a for n, _ in database for a in (n[0] - 1, n[0], n[-1], n[-1] + 1)]
        for address, found in zip(addresses, look_up(client, geo, addresses), strict=True):
            record, prefix = database.get_with_prefix_len(address)
            if record is None:
                assert found is None
                continue
            location = record["location"]
            assert found["_id"] == str(ipaddress.ip_network((address, prefix), strict=False))
            assert found["position"] == {"lat": location["latitude"], "lon": location["longitude"]}
            assert found["radius"] == location["accuracy_radius"]
            assert found.get("country_code") == record.get("country", {}).get("iso_code")
            assert found.get("nearest_city") == record.get("city", {}).get("names", {}).get("en")
