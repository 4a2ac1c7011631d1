"""The generated records have the shapes and the networks that the benchmarks rely on."""

import json
from ipaddress import ip_address, ip_network

import pytest

from loadtests.data import generated, geo


def test_generated_documents_have_the_stated_shapes():
    wide = generated.wide(1)
    assert len(wide) == 1 + 1_000
    assert len(json.dumps(wide, separators=(",", ":"))) == pytest.approx(16_000, rel=0.02)

    files = [generated.file(number) for number in range(10_000)]
    assert {len(file["path"]) for file in files} == set(range(32, 129))
    assert {file["server_id"] for file in files} == set(range(33))
    assert sum(file["deleted"] for file in files) == pytest.approx(100, rel=0.3)
    assert len({file["last_updated"] for file in files}) == len(files)


def test_each_generated_address_has_its_own_network_as_longest_prefix():
    spare = [geo.spare_network(lap * geo.BLOCKS + n) for lap in (0, 7) for n in range(200)]
    texts = [*map(geo.network, range(200)), *spare]
    networks = [ip_network(text) for text in texts]
    assert [str(network) for network in networks] == texts
    assert len(set(networks)) == len(networks)

    depths = set()
    for number in range(200):
        address = ip_address(geo.address(number))
        holders = [network for network in networks if address in network]
        assert max(holders, key=lambda network: network.prefixlen) == networks[number]
        depths.add(len(holders))
    assert depths == {1, 2}
