"""The `geo` collection, and longest-prefix lookups."""

import json
import random
from ipaddress import IPv4Network, IPv6Network, ip_address

import pytest

from tests.support.answers import find, ids, ok, refused

SENT = """{"position": {"lat": 40.5340, "lon": -74.3778}, "radius": 39.66365, "cidr": "192.0.2.0/24",
    "country_code": "US", "nearest_city": "Edison", "timestamp": 1623773290,
    "software_source_version": "0.0.1"}"""
RETURNED = """{"_id": "192.0.2.0/24",
    "cidr": {"bitmask": 24, "net_addr":
        {"ipv4": "192.0.2.0", "ipv6": "ffff:ffff:ffff:ffff:ffff:ffff:ffff:ffff", "version": 4}},
    "country_code": "US", "db_version": {"major": 0, "minor": 1, "patch": 0}, "nearest_city": "Edison",
    "position": {"lat": 40.534, "lon": -74.3778}, "radius": 39.66365,
    "software_source_version": {"major": 0, "minor": 0, "patch": 1}, "timestamp": 1623773290}"""


def store(client, geo, *networks):
    ok(client.post(f"{geo}/documents", json=[{"cidr": str(network)} for network in networks]), 201)


def look_up(client, geo, ips):
    found = ok(client.post(f"{geo}/lookup", json={"ips": ips}))["documents"]
    return [record and record["_id"] for record in found]


def test_the_example_round_trips_exactly(client, geo):
    created = client.post(f"{geo}/documents", content=SENT)
    assert created.status_code == 201
    assert created.headers["location"] == f"{geo}/documents/192.0.2.0/24"
    read = client.get(created.headers["location"])
    assert read.text == created.text == "".join(RETURNED.split())
    assert ok(client.put(created.headers["location"], content=read.text)) == json.loads(RETURNED)


def test_a_new_folder_has_geo(client, geo):
    assert ok(client.get("/v1/collections/geo"))["schema"] == ok(client.get(geo))["schema"]
    ok(client.put("/v1/collections/geo", json={"schema": "geo"}))


def test_only_the_network_is_required(client, geo):
    record = ok(client.post(f"{geo}/documents", json={"cidr": "::1"}), 201)
    assert list(record) == ["_id", "cidr", "db_version"]


@pytest.mark.parametrize(
    "fields", [{"radius": "NaN"}, {"radius": -1}, {"country_code": "USA"}, {"country_code": "1A"}]
)
def test_a_bad_record_leaves_listing_working(client, geo, fields):
    response = client.post(f"{geo}/documents", json={"cidr": "10.0.0.0/8", **fields})
    refused(response, 422, "invalid_document")
    assert find(client, geo) == []


def test_host_bits_name_the_network_meant(client, geo):
    response = client.post(f"{geo}/documents", json={"cidr": "192.168.1.67/24"})
    assert "192.168.1.0/24" in refused(response, 422, "invalid_document")["detail"]
    response = client.get(f"{geo}/documents/192.168.1.67/24")
    assert "192.168.1.0/24" in refused(response, 422, "invalid_network")["detail"]


def test_any_spelling_of_a_network_finds_it(client, geo):
    store(client, geo, "192.0.2.5", "2001:db8::/32")
    for spelling in ("192.0.2.5", "192.0.2.5/32", "192.0.2.5%2F32", "::ffff:192.0.2.5"):
        assert ok(client.get(f"{geo}/documents/{spelling}"))["_id"] == "192.0.2.5/32"
    assert ok(client.get(f"{geo}/documents/2001:0DB8:0::/32"))["_id"] == "2001:db8::/32"
    refused(client.get(f"{geo}/documents/nowhere"), 404, "document_not_found")


def test_a_record_cannot_move_to_another_network(client, geo):
    store(client, geo, "10.0.0.0/8")
    for write in (client.put, client.patch):
        response = write(f"{geo}/documents/10.0.0.0/8", json={"cidr": "11.0.0.0/8"})
        refused(response, 422, "invalid_document")
    assert ids(client, geo) == ["10.0.0.0/8"]


def test_networks_order_by_value_and_take_text_as_operands(client, geo):
    ordered = ["9.0.0.0/8", "10.0.0.0/8", "10.0.0.0/16", "10.1.0.0/16", "100.0.0.0/8", "::/0"]
    store(client, geo, *reversed(ordered))
    assert ids(client, geo) == ids(client, geo, sort={"cidr": 1}) == ordered
    for field in ("cidr", "_id"):
        for condition, expected in [
            ("10.0.0.0/8", ordered[1:2]),
            ({"$gt": "10.0.0.0/16"}, ordered[3:]),
            ({"$in": ["::/0", "9.0.0.0/8", "x"]}, ordered[::5]),
            ({"$contains": "10.0.0.0/16"}, ordered[1:3]),
            ({"$contains": "10.1.2.3"}, ordered[1:4:2]),
            ({"$within": "10.0.0.0/8"}, ordered[1:4]),
            ({"$overlaps": "10.0.0.0/15"}, ordered[1:4]),
        ]:
            assert ids(client, geo, filter={field: condition}) == expected, condition


def test_versions_order_by_value(client, create):
    collection = create({"key": "v", "fields": {"v": {"type": "version"}}})
    ordered = ["0.9.0", "0.10.0", "2.0.0", "10.0.0"]
    ok(client.post(f"{collection}/documents", json=[{"v": v} for v in sorted(ordered)]), 201)
    for field in ("v", "_id"):
        assert ids(client, collection, sort={field: -1}, limit=1) == ordered[::-1]
        assert ids(client, collection, filter={field: {"$gte": "0.10.0"}}) == ordered[1:]


def test_lookup_finds_the_longest_prefix(client, geo):
    store(client, geo, "10.0.0.0/8", "10.1.0.0/16", "198.51.100.0/24")
    for ip, network in [
        ("10.1.2.3", "10.1.0.0/16"),
        ("10.2.0.1", "10.0.0.0/8"),
        ("::ffff:198.51.100.7", "198.51.100.0/24"),
    ]:
        assert ok(client.get(f"{geo}/lookup/{ip}"))["_id"] == network
    refused(client.get(f"{geo}/lookup/11.0.0.0"), 404, "document_not_found")
    ok(client.delete(f"{geo}/documents/10.1.0.0/16"), 204)
    assert ok(client.get(f"{geo}/lookup/10.1.2.3?field=cidr"))["_id"] == "10.0.0.0/8"


def test_lookup_keeps_families_and_collections_apart(client, create):
    four, empty, six = create("geo"), create("geo"), create("geo")
    store(client, four, "0.0.0.0/0")
    store(client, six, "::/0")
    ips = ["0.0.0.0", "255.255.255.255", "::", "ffff::"]
    assert look_up(client, four, ips) == ["0.0.0.0/0", "0.0.0.0/0", None, None]
    assert look_up(client, empty, ips) == [None] * 4
    assert look_up(client, six, ips) == [None, None, "::/0", "::/0"]


@pytest.mark.parametrize("seed", range(3))
def test_lookup_agrees_with_brute_force(client, geo, seed):
    rng = random.Random(seed)
    networks = set()
    for family, bits in ((IPv4Network, 32), (IPv6Network, 128)):
        # Addresses a few bits apart make networks that nest, and siblings that do not.
        address = rng.getrandbits(bits)
        for _ in range(120):
            address ^= 1 << rng.randrange(bits)
            networks.add(family((address, rng.randint(4, bits)), strict=False))
    store(client, geo, *networks)
    addresses = [
        type(edge)((int(edge) + step) % 2**network.max_prefixlen)
        for network in sorted(networks, key=str)
        for edge in (network[0], network[-1])
        for step in (-1, 0, 1)
    ]
    longest_first = sorted(networks, key=lambda network: -network.prefixlen)
    expected = [next((str(n) for n in longest_first if a in n), None) for a in addresses]
    assert look_up(client, geo, list(map(str, addresses))) == expected
    assert None in expected


def test_lookup_refuses_what_it_cannot_answer(client, geo, docs):
    for ip in ("nowhere", "10.0.0.0/8", "", "1.2.3.4?field=region", "1.2.3.4?x=1"):
        refused(client.get(f"{geo}/lookup/{ip}"), 400, "bad_parameter")
    refused(client.get(f"{geo}/lookup/010.0.0.1"), 422, "invalid_network")
    refused(client.get(f"{docs}/lookup/1.2.3.4"), 400, "bad_parameter")
    response = client.post(f"{geo}/lookup", json={"ips": ["::1", "x"]})
    assert refused(response, 400, "bad_parameter")["index"] == 1
    ips = [str(ip_address(number)) for number in range(10_001)]
    refused(client.post(f"{geo}/lookup", json={"ips": ips}), 400, "bad_parameter")
    assert look_up(client, geo, ips[1:]) == [None] * 10_000
    assert look_up(client, geo, []) == []
