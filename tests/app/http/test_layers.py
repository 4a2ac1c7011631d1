"""Lookups and exports over several collections, and networks in any document."""

import io
import json
import os
import random
import threading
from ipaddress import collapse_addresses, ip_address, ip_network
from itertools import pairwise

import maxminddb
import pytest

from tests.support.answers import refused
from tests.support.layers import KINDS, Layer, edges, longest, merged, random_network

SEEDS = range(int(os.environ.get("LODESTORE_SEEDS", 12)))
EMBEDDED = ip_network("::/96")


def name_of(path):
    return path.rpartition("/")[2]


def view(client, names, **options):
    response = client.get("/v1/export", params={"collections": names, **options})
    assert response.status_code == 200, response.text
    return response


def networks_in(response):
    rows = list(map(json.loads, response.text.splitlines()))
    return [(ip_network(row.pop("cidr")), row) for row in rows]


@pytest.mark.parametrize("seed", SEEDS)
def test_lookups_and_exports_agree_with_a_model(client, create, seed):
    dice = random.Random(seed)
    layers = [
        Layer(client, create, dice, kind) for kind in dice.choices(list(KINDS), k=1 + seed % 4)
    ]
    names = ",".join(layer.name for layer in layers)
    flat, joined = (networks_in(view(client, names, collapse=it)) for it in (False, True))
    stored = [network for layer in layers for network in layer.fields]
    addresses = edges([*stored, *dict(joined)])
    expected = [merged(layers, address) for address in addresses]

    body = {"ips": list(map(str, addresses)), "collections": names, "merge": True}
    assert [
        it["document"] for it in client.post("/v1/lookup", json=body).json()["results"]
    ] == expected
    for address in dice.sample(addresses, min(5, len(addresses))):
        matches = client.get(f"/v1/lookup/{address}", params={"collections": names}).json()[
            "matches"
        ]
        found = [it and {n: it[n] for n in it.keys() - {"_id", "net"}} for it in matches.values()]
        assert found == [layer.at(address) for layer in layers]

    for rows in (flat, joined):
        for (one, _), (other, _) in pairwise(rows):
            assert (one.version, int(one[-1])) < (other.version, int(other[0]))
        assert [longest(dict(rows), address) for address in addresses] == expected
    for version, fields in {(it.version, json.dumps(row, sort_keys=True)) for it, row in joined}:
        alike = [it for it, row in joined if it.version == version and row == json.loads(fields)]
        assert list(collapse_addresses(alike)) == alike

    content = io.BytesIO(view(client, names, format="mmdb").content)
    with maxminddb.open_database(content, maxminddb.MODE_FD) as database:
        for address, fields in zip(addresses, expected, strict=True):
            assert address in EMBEDDED or database.get(address) == fields
            assert address.version == 6 or database.get(f"::ffff:{address}") == fields


@pytest.mark.parametrize("seed", SEEDS)
def test_the_network_operators_agree_with_a_model_under_any_index(client, docs, seed):
    dice = random.Random(seed)
    held = [[random_network(dice) for _ in range(dice.choice([1, 1, 0, 3, 99]))] for _ in range(30)]
    documents = [
        {"_id": n, "kind": n % 2, "at": [{"net": str(it)} for it in each] + [{"net": "nonsense"}]}
        for n, each in enumerate(held)
    ]
    client.post(f"{docs}/documents", json=documents)
    indexes = [{"at.net": "cidr"}, {"kind": -1, "at.net": "cidr", "_id": 1}, {"at.net": 1}]
    for keys in indexes:
        assert client.post(f"{docs}/indexes", json={"keys": keys}).status_code == 201
    for _ in range(6):
        given, op = random_network(dice), dice.choice(["$contains", "$within", "$overlaps"])

        def passes(own, given=given, op=op):
            test = {"$contains": own.supernet_of, "$within": own.subnet_of}.get(op, own.overlaps)
            return own.version == given.version and test(given)

        expected = [n for n, each in enumerate(held) if n % 2 and any(map(passes, each))]
        test = {op: str(given)}
        for clause in ({"at.net": test}, {"at": {"$elemMatch": {"net": test}}}):
            for hint in [{"$natural": 1}, *indexes]:
                body = {"filter": {"kind": 1, **clause}, "hint": hint}
                found = client.post(f"{docs}/find", json=body).json()["documents"]
                assert sorted(it["_id"] for it in found) == expected, (body, seed)
            count = client.post(f"{docs}/count", json={"filter": {"kind": 1, **clause}})
            assert count.json()["count"] == len(expected)


def test_a_cidr_index_serves_the_operators_and_follows_writes(client, docs):
    client.post(f"{docs}/documents", json=[{"_id": n, "net": f"10.{n}.0.0/16"} for n in range(200)])
    assert (
        '{"net":"cidr"}'
        in refused(client.get(f"{docs}/lookup/10.1.0.1"), 400, "bad_parameter")["detail"]
    )
    client.post(f"{docs}/indexes", json={"keys": {"net": "cidr"}, "unique": True})
    plan = client.post(
        f"{docs}/explain", json={"filter": {"net": {"$contains": "10.7.0.1"}}}
    ).json()
    assert (plan["index"], plan["keys_examined"], plan["returned"]) == ("net_cidr", 1, 1)
    client.patch(f"{docs}/documents/7", json={"net": ["::ffff:10.7.0.1", "10.7.0.1/8"]})
    assert client.get(f"{docs}/lookup/10.7.0.1").json()["_id"] == 7
    assert client.get(f"{docs}/lookup/10.7.0.2").status_code == 404
    refused(client.post(f"{docs}/documents", json={"net": "10.7.0.1/32"}), 409, "duplicate_key")


def test_a_partial_index_is_not_used_for_a_wider_network(client, docs):
    client.post(f"{docs}/documents", json=[{"n": 1, "net": it} for it in ("10.0.0.1", "11.0.0.1")])
    partial = {"keys": {"n": 1}, "partial_filter": {"net": {"$within": "10.0.0.0/8"}}}
    client.post(f"{docs}/indexes", json=partial)
    for network, status in [("10.0.0.0/9", 200), ("0.0.0.0/0", 400)]:
        body = {"filter": {"n": 1, "net": {"$within": network}}, "hint": "n_1"}
        assert client.post(f"{docs}/find", json=body).status_code == status


def test_a_document_with_many_networks_is_read_once(client, docs):
    networks = [str(ip_address(0x0A000000 + 2 * n)) for n in range(20_000)]
    client.post(f"{docs}/documents", json={"net": networks, "label": "x"})
    client.post(f"{docs}/indexes", json={"keys": {"net": "cidr"}})
    body = {"filter": {"net": {"$within": "10.0.0.0/8"}}, "hint": "net_cidr"}
    plan = client.post(f"{docs}/explain", json=body).json()
    assert (plan["returned"], plan["documents_examined"]) == (1, 1)
    assert view(client, name_of(docs), format="cidr").text.split() == [f"{n}/32" for n in networks]


@pytest.fixture
def stack(client, create):
    mine, city = create(), create("geo")
    client.post(f"{mine}/indexes", json={"keys": {"net": "cidr"}})
    own = {"_id": "office", "net": "10.0.0.0/8", "nearest_city": "Ours", "tags": ["a", "b"]}
    client.post(f"{mine}/documents", json=own)
    vendor = {"cidr": "10.1.0.0/16", "nearest_city": "Porto", "country_code": "PT"}
    client.post(f"{city}/documents", json=vendor)
    return name_of(mine), name_of(city)


def test_a_correction_wins_field_by_field_and_outlives_a_refresh(client, stack):
    options = {"collections": ",".join(stack), "merge": True, "projection": '{"db_version": 0}'}
    ours = {"nearest_city": "Ours", "tags": ["a", "b"]}
    answer = client.get("/v1/lookup/10.1.2.3", params=options).json()
    assert answer == {"ip": "10.1.2.3", "document": ours | {"country_code": "PT"}}
    refresh = "network,country,city\n10.1.2.0/24,ES,Vigo\n"
    client.post(f"/v1/collections/{stack[1]}/import?mode=replace", content=refresh)
    answer = client.get("/v1/lookup/10.1.2.3", params=options).json()
    assert answer["document"] == ours | {"country_code": "ES"}
    assert client.get("/v1/lookup/11.0.0.1", params=options).json()["document"] is None


@pytest.mark.parametrize(
    ("projection", "expected"),
    [
        ({"tags": 1, "_id": 0}, {"tags": ["a", "b"]}),
        ({"tags": {"$slice": -1}, "_id": 0, "net": 0, "nearest_city": 0}, {"tags": ["b"]}),
        ({"n": {"$size": "$tags"}, "_id": 0}, {"n": 2}),
    ],
)
def test_every_lookup_takes_a_projection(client, stack, projection, expected):
    name, ip = stack[0], "10.9.9.9"
    path, query = f"/v1/collections/{name}/lookup", {"projection": json.dumps(projection)}
    body = {"ips": [ip], "projection": projection}
    assert client.get(f"{path}/{ip}", params=query).json() == expected
    assert client.post(path, json=body).json() == {"documents": [expected]}
    for merge, member in [(True, {"document": expected}), (False, {"matches": {name: expected}})]:
        options = {"collections": [name], "merge": merge}
        assert client.get(f"/v1/lookup/{ip}", params=query | options).json() == {"ip": ip, **member}
        assert client.post("/v1/lookup", json=body | options).json()["results"] == [
            {"ip": ip, **member}
        ]


def test_an_unreadable_address_spoils_only_its_own_place(client, stack):
    ips = ['"\n', "10.0.0.0/8", "10.1.2.3"]
    results = client.post("/v1/lookup", json={"ips": ips, "collections": stack}).json()["results"]
    assert [(it["ip"], "error" in it) for it in results] == list(
        zip(ips, [True, True, False], strict=True)
    )
    path = f"/v1/collections/{stack[1]}/lookup"
    assert refused(client.post(path, json={"ips": ips}), 400, "bad_parameter")["index"] == 0
    found = client.post(path, json={"ips": ips, "on_error": "null"}).json()["documents"]
    assert [it and it["_id"] for it in found] == [None, None, "10.1.0.0/16"]


def test_what_cannot_be_looked_up_is_refused(client, stack, docs):
    def look_up(ip="10.0.0.1", **options):
        return client.get(f"/v1/lookup/{ip}", params=options)

    refused(look_up(collections=f"{stack[0]},absent"), 404, "collection_not_found")
    refused(look_up(collections=stack[0], projection='{"a": 1, "b": 0}'), 400, "bad_projection")
    refused(look_up("nonsense", collections=stack[0]), 400, "bad_parameter")
    refused(look_up(collections=stack, field="nope"), 400, "bad_parameter")
    refused(look_up(), 400, "bad_parameter")
    for names in ("", name_of(docs), "geo,default.geo", ",".join(map(str, range(33)))):
        refused(look_up(collections=names), 400, "bad_parameter")


def test_all_the_layers_are_read_from_one_snapshot(server, client, create):
    paths = [create("asn"), create("asn")]
    names, done = list(map(name_of, paths)), threading.Event()

    def write():
        with server.connect() as writer:
            for asn in range(150):
                put = {
                    "op": "replace",
                    "id": "10.0.0.0/8",
                    "document": {"cidr": "10.0.0.0/8", "asn": asn},
                }
                operations = [{**put, "collection": name} for name in names]
                writer.post("/v1/transaction", json={"operations": operations})
        done.set()

    threading.Thread(target=write).start()
    seen = set()
    while not done.is_set():
        matches = client.get("/v1/lookup/10.0.0.1", params={"collections": names}).json()["matches"]
        [asn] = {it and it["asn"] for it in matches.values()}
        seen.add(asn)
    assert len(seen) > 2


def test_a_pipeline_groups_traffic_by_its_networks(client, stack, docs):
    ips = ["10.1.0.1", "10.1.0.2", "10.2.0.1", "8.8.8.8", "junk", None, ["10.1.0.1", "junk"]]
    client.post(
        f"{docs}/documents", json=[{"_id": n, "from": {"ip": it}} for n, it in enumerate(ips)]
    )

    def run(source, *stages):
        join = {"$lookupNetwork": {"from": source, "localField": "from.ip", "as": "geo"}}
        return client.post(f"{docs}/aggregate", json={"pipeline": [join, *stages]})

    counted = run(stack[1], {"$sortByCount": "$geo.country_code"}).json()["documents"]
    assert [(it["_id"], it["count"]) for it in counted] == [(None, 4), ("PT", 2), (["PT"], 1)]
    first = run(list(stack), {"$limit": 1}).json()["documents"][0]["geo"]
    assert (first["nearest_city"], first["country_code"], "_id" in first) == ("Ours", "PT", False)
    refused(run("absent"), 404, "collection_not_found")
    refused(run([]), 400, "bad_pipeline")
