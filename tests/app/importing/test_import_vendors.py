"""Vendors' files, as they are downloaded. Each arrives right, or is refused with the cause."""

import gzip
import io
import json
import tarfile

import maxminddb
import pytest

from tests.app.importing.test_import_formats import mmdb, places, sample
from tests.support.answers import count, find, ok, refused
from tests.support.csv_files import zipped
from tests.support.importing import send, stored

NET, NET6 = "198.51.100.0/24", "2001:db8::/32"
RANGE, NUMBERS = "198.51.100.0,198.51.100.255", '"3325256704","3325256959"'
AS = {"_id": NET, "asn": 64500, "name": "Example, Inc."}
DAYTON = {
    "_id": NET,
    "country_code": "US",
    "region": "Ohio",
    "nearest_city": "Dayton",
    "postal_code": "45402",
    "position": {"lat": 39.75, "lon": -84.19},
}
DELEGATED = """2|ripencc|1700000000|3|19830705|20231114|+0100
ripencc|*|ipv4|*|1|summary
ripencc|NL|asn|64500|1|20210930|allocated|x
ripencc|NL|ipv4|198.51.100.0|768|20210930|allocated|x
ripencc|DE|ipv6|2001:db8::|32|20210930|assigned|y
"""
AWS = {
    "syncToken": "1",
    "prefixes": [
        {"ip_prefix": NET, "region": "us-east-1", "service": "AMAZON"},
        {"ip_prefix": NET, "region": "us-east-1", "service": "EC2"},
    ],
    "ipv6_prefixes": [{"ipv6_prefix": NET6, "region": "GLOBAL", "service": "S3"}],
}
AZURE = {
    "values": [
        {"name": "Storage.EastUS", "properties": {"region": "eastus", "addressPrefixes": [NET]}},
        {"name": "AzureCloud", "properties": {"region": "", "addressPrefixes": [NET, NET6]}},
    ]
}


def labelled(source, *labels):
    ids = (NET, NET6)
    return [
        {"_id": i, **({"label": it} if it else {}), "source": source}
        for i, it in zip(ids, labels, strict=False)
    ]


FILES = {
    "iptoasn": (
        "asn",
        '198.51.100.0\t198.51.100.255\t64500\tUS\t"EXAMPLE" NET\n'
        '198.51.101.0\t198.51.101.255\t0\tNone\t"Not routed\n',
        [
            AS | {"name": '"EXAMPLE" NET', "country_code": "US"},
            {"_id": "198.51.101.0/24", "asn": 0, "name": '"Not routed'},
        ],
    ),
    "iptoasn into geo": (
        "geo",
        "198.51.100.0\t198.51.100.255\t64500\tUS\tEXAMPLE-NET\n",
        [{"_id": NET, "country_code": "US"}],
    ),
    "AS numbers": ("asn", f'{RANGE},64500,"Example, Inc."\n', [AS]),
    "AS numbers as integers": ("asn", '3325256704,3325256959,64500,"Example, Inc."\n', [AS]),
    "GeoLite2 ASN": (
        "asn",
        f'network,autonomous_system_number,autonomous_system_organization\n{NET},64500,"Example, Inc."',
        [AS],
    ),
    "ipinfo lite": (
        "asn",
        f'network,country,country_code,asn,as_name\n{NET},Brazil,BR,AS64500,"Example, Inc."',
        [AS | {"country_code": "BR"}],
    ),
    "ipinfo's JSON": (
        "asn",
        json.dumps(
            {"network": NET, "asn": "AS64500", "as_name": "Example, Inc.", "as_domain": "x"}
        ),
        [AS],
    ),
    "IP2Location ASN": ("asn", f'{NUMBERS},"{NET}","64500","Example, Inc."\n', [AS]),
    "IP2Location DB2": (
        "geo",
        f'{NUMBERS},"BR","Brazil","Example Telecom"\n',
        [{"_id": NET, "country_code": "BR"}],
    ),
    "IP2Location DB11": (
        "geo",
        f'{NUMBERS},"US","United States","Ohio","Dayton","39.75","-84.19","45402","-04:00"\n',
        [DAYTON],
    ),
    "IP2Proxy": (
        "networks",
        f'{NUMBERS},"VPN","US","United States"\n',
        [{"_id": NET, "label": "VPN"}],
    ),
    "ip-location-db": (
        "geo",
        f"{RANGE},US,Ohio,,Dayton,45402,39.75,-84.19,America/New_York\n",
        [DAYTON],
    ),
    "Spamhaus": ("networks", f"; a list\n{NET} ; SBL1\n", [{"_id": NET, "label": "SBL1"}]),
    "Spamhaus into geo": ("geo", f"; a list\n{NET} ; SBL1\n", [{"_id": NET}]),
    "Spamhaus's JSON": (
        "networks",
        json.dumps({"cidr": NET, "sblid": "SBL1", "rir": "arin"}) + '\n{"type": "metadata"}\n',
        labelled("Spamhaus", "SBL1"),
    ),
    "a list": (
        "networks",
        f"# Ours, all of them\n\n198.51.100.0-198.51.100.255\n{NET6}  # The lab, floor 2\n",
        [{"_id": NET}, {"_id": NET6, "label": "The lab, floor 2"}],
    ),
    "delegations": (
        "geo",
        DELEGATED,
        [
            {"_id": "198.51.100.0/23", "country_code": "NL"},
            {"_id": "198.51.102.0/24", "country_code": "NL"},
            {"_id": NET6, "country_code": "DE"},
        ],
    ),
    "AWS": ("networks", json.dumps(AWS, indent=2), labelled("AWS", "AMAZON,EC2", "S3")),
    "Google": (
        "networks",
        json.dumps({"prefixes": [{"ipv4Prefix": NET, "service": "Cloud"}, {"ipv6Prefix": NET6}]}),
        labelled("Google", "Cloud", None),
    ),
    "Azure": ("networks", json.dumps(AZURE), labelled("Azure", "Storage,AzureCloud", "AzureCloud")),
    "Cloudflare": (
        "networks",
        json.dumps({"result": {"ipv4_cidrs": [NET], "ipv6_cidrs": [NET6]}, "success": True}),
        labelled("Cloudflare", None, None),
    ),
    "Oracle": (
        "networks",
        json.dumps(
            {"regions": [{"region": "r", "cidrs": [{"cidr": NET, "tags": ["OCI", "OSN"]}]}]}
        ),
        labelled("Oracle", "OCI,OSN"),
    ),
}
SAVINGS = {
    "as it is": str.encode,
    "on Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "by PowerShell": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "packed": lambda text: gzip.compress(zipped(**{"data": text, "DBIP-LICENSE": "Words"})),
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("name", FILES)
def test_a_vendors_file_needs_no_flags(client, create, name, saving):
    schema, text, expected = FILES[name]
    ok(send(client, path := create(schema), SAVINGS[saving](text)))
    assert places(client, path) == expected


@pytest.mark.parametrize(
    "row",
    [f"{RANGE},Example Telecom", f"{RANGE},US,x,y,z", f"{NET},US,Example Telecom", f"{NET}\t7"],
)
def test_columns_that_nothing_proves_are_asked_for(client, create, row):
    detail = refused(send(client, create("geo"), row), 422, "unreadable_file")["detail"]
    assert "--columns" in detail and "198.51.100.0" in detail


def test_columns_name_a_file_with_no_header(client, create, docs):
    row, columns = f'{RANGE},64500,x,"Example, Inc."\n', "start_ip,end_ip,asn,_,name"
    answer = ok(send(client, path := create("asn"), row, columns=columns))
    assert places(client, path) == [AS] and "dropped" not in answer
    assert answer["fields"] == {"start_ip": "cidr", "end_ip": "cidr", "asn": "asn", "name": "name"}
    ok(send(client, docs, row, columns=columns))
    assert stored(client, docs) == [AS | {"network": NET}]
    refused(send(client, path, row, columns="start_ip,end_ip,asn"), 422, "invalid_row")


def test_an_error_names_the_column_that_was_taken_for_its_field(client, geo):
    table = f"network,country,city\n{NET},Brazil,Recife\n"
    assert 'from "country"' in refused(send(client, geo, table), 422, "invalid_row")["detail"]
    ok(send(client, geo, table, map="country=_"))
    assert places(client, geo) == [{"_id": NET, "nearest_city": "Recife"}]


def test_an_mmdb_fills_fields_by_name_or_by_map(client, create):
    flags = {"cidr": {"type": "cidr"}, "is_tor_exit_node": {"type": "bool", "default": False}}
    path = create(
        {"key": "cidr", "fields": flags | {"owner": {"type": "uint32", "optional": True}}}
    )
    content = mmdb({"is_tor_exit_node": b"\x01\x07", "as": [{"number": 7}]}, {"other": "x"})
    answer = ok(send(client, path, content, map="as.0.number=owner"))
    assert places(client, path) == [
        {"_id": "0.0.0.0/1", "is_tor_exit_node": True, "owner": 7},
        {"_id": "128.0.0.0/2", "is_tor_exit_node": False},
    ]
    assert (answer["format"], answer["dropped"]) == ("mmdb", ["other"])
    for wrong in ("nothing=owner", "other=nothing"):
        refused(send(client, path, content, map=wrong), 400, "bad_parameter")


def test_a_file_whose_fields_fill_nothing_replaces_nothing(client, geo):
    ok(send(client, geo, f"{NET},US"))
    for content in (
        mmdb({"autonomous_system_number": 7}),
        f"{RANGE},64500,Example",
        f"network,asn,region\n{NET},1,",
    ):
        detail = refused(send(client, geo, content, mode="replace"), 422, "unreadable_file")[
            "detail"
        ]
        assert "none is a field" in detail
    assert places(client, geo) == [{"_id": NET, "country_code": "US"}]


def test_a_flat_mmdb_in_a_tar_fills_what_a_table_would(client, geo):
    record = {
        "country": "US",
        "region": "Ohio",
        "postal_code": "45402",
        "lat": "39.75",
        "lng": "-84.19",
    }
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, content in (
            ("G/LICENSE.txt", b"Words"),
            ("G/G.mmdb", mmdb(record | {"city": "Dayton"})),
        ):
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    cut = gzip.decompress(packed.getvalue())[:1100]
    refused(send(client, geo, cut), 422, "unreadable_file")
    ok(send(client, geo, packed.getvalue()))
    assert places(client, geo) == [DAYTON | {"_id": "0.0.0.0/1"}]


def test_a_geofeed_has_a_regions_code_or_nothing(client, geo):
    ok(send(client, geo, f"{NET},GB,England,London,\n{NET6},GB,gb-eng,London,\n"))
    exported = client.get(f"{geo}/export?format=geofeed").text.splitlines()
    assert exported == [f"{NET},GB,,London,", f"{NET6},GB,GB-ENG,London,"]


def test_records_and_map_read_any_json(client, create, docs):
    options = {"records": "prefixes", "map": ["ip_prefix=cidr", "region=label", "service=source"]}
    answer = ok(send(client, path := create("networks"), json.dumps(AWS), **options))
    assert places(client, path) == [{"_id": NET, "label": "us-east-1", "source": "EC2"}]
    assert answer["superseded"] == 1
    ok(send(client, docs, json.dumps(AZURE), records="values", map="properties.region=_id"))
    assert [sorted(each["properties"]) for each in stored(client, docs)] == [
        ["addressPrefixes"]
    ] * 2
    refused(send(client, docs, json.dumps(AWS), records="syncToken"), 400, "bad_parameter")


def test_schema_creates_a_missing_collection(client):
    path, row = "/v1/collections/made.as.asn", f'{RANGE},64500,"Example, Inc."'
    assert ok(send(client, path, row, schema="asn", dry_run=True))["sample"][0]["asn"] == 64500
    refused(client.get(path), 404, "collection_not_found")
    ok(send(client, path, row, schema="asn"))
    assert ok(client.get(f"{path}/lookup/198.51.100.9"))["name"] == "Example, Inc."


@pytest.mark.parametrize("name", ["GeoLite2-City", "GeoLite2-ASN", "GeoIP2-Anonymous-IP"])
def test_every_field_of_a_real_mmdb_agrees_with_maxminddb(client, docs, name):
    file = sample(f"{name}-Test.mmdb")
    ok(send(client, docs, file.read_bytes()))
    with maxminddb.open_database(file) as database:
        expected = {str(network): record for network, record in database}
    found = {each.pop("_id"): each for each in find(client, docs, projection={"network": 0})}
    assert found == expected and count(client, docs) > 5


def test_an_alias_of_an_ipv4_network_is_not_stored(client, geo):
    ok(send(client, geo, sample("GeoLite2-City-Test.mmdb").read_bytes()))
    assert ok(client.get(f"{geo}/lookup/81.2.69.142"))["nearest_city"] == "London"
    refused(client.get(f"{geo}/lookup/2002:5102:458e::"), 404, "document_not_found")
