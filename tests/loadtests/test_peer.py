"""The MongoDB-backed peer validates geo records and finds the longest prefix."""

import json

import pytest
from pydantic import ValidationError

from loadtests.data import geo
from loadtests.harness import sides
from loadtests.peer.records import geo_document
from tests.support.loadtests import needs_mongodb


@pytest.mark.parametrize(
    "change",
    [
        {"cidr": "192.0.2.1/24"},
        {"position": {"lat": 91, "lon": 0}},
        {"radius": "1"},
        {"country_code": "USA"},
        {"software_source_version": "0.0.65536"},
        {"colour": "red"},
    ],
)
def test_the_peer_validates_records(change):
    record = geo.record("192.0.2.0/24")
    assert geo_document(json.dumps(record).encode())["_id"] == "192.0.2.0/24"
    with pytest.raises(ValidationError):
        geo_document(json.dumps(record | change).encode())


@pytest.mark.slow
@needs_mongodb
def test_the_peer_finds_the_longest_prefix(tmp_path):
    with sides.Peer(tmp_path) as peer:

        def post(cidr):
            return peer.http.post("/v1/collections/geo/documents", json={"cidr": cidr}).status_code

        def lookup(address):
            return peer.http.get(f"/v1/collections/geo/lookup/{address}").json().get("_id")

        networks = ["10.0.0.0/8", "10.1.2.0/23", "10.1.2.3/32", "2001:db8::/32"]
        assert [post(cidr) for cidr in [*networks, networks[0]]] == [201, 201, 201, 201, 409]
        addresses = ["10.9.9.9", "10.1.3.3", "10.1.2.3", "2001:db8::1", "11.0.0.0"]
        assert [lookup(address) for address in addresses] == [*networks, None]
