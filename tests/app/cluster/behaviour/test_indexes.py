"""Indexes that are built, enforced and expired from several nodes."""

import time

import pytest

from tests.app.cluster.support.spread import meanwhile, pairs, race
from tests.formats import LATER, check_searches
from tests.support.answers import count, find, ids, ok, refused
from tests.support.feeds import caught_up
from tests.support.server import wait_until

pytestmark = pytest.mark.cluster


def index(client, path, keys, **options):
    return client.post(f"{path}/indexes", json={"keys": keys, **options})


def test_a_unique_value_raced_from_every_node_is_stored_once(clients, docs):
    ok(index(clients[0], docs, {"email": 1}, unique=True), 201)

    def claim(number, client):
        sent = (
            client.post(f"{docs}/documents", json={"email": n, "by": number}) for n in range(25)
        )
        return [response.status_code for response in sent]

    claims = list(zip(*race(clients * 2, claim), strict=True))
    assert all(sorted(statuses) == [201] + [409] * 5 for statuses in claims)
    for client in clients:
        holders = [document["by"] for document in find(client, docs, sort={"email": 1})]
        assert holders == [statuses.index(201) for statuses in claims]


@pytest.mark.parametrize("builder", range(3))
def test_a_build_misses_no_write_of_another_node(clients, docs, builder):
    ok(clients[builder - 1].post(f"{docs}/documents", json=[{"n": n} for n in range(4000)]), 201)

    def write(name, client):
        ok(client.post(f"{docs}/documents", json={"_id": name, "n": -1}), 201)
        ok(client.post(f"{docs}/update", json={"filter": {}, "update": {"$inc": {"n": 1}}}))

    with meanwhile(clients, write) as written:
        ok(index(clients[builder], docs, {"n": 1}), 201)
    scanned = find(clients[0], docs, hint="_id_", sort={"_id": 1})
    assert len(scanned) == 4000 + len(written)
    expected = sorted(document["n"] for document in scanned)
    for client in clients:
        covered = find(client, docs, hint="n_1", sort={"n": 1}, projection={"n": 1, "_id": 0})
        assert [document["n"] for document in covered] == expected


def test_a_unique_build_sees_the_duplicate_just_written(clients, docs):
    for n, (one, other) in enumerate(pairs(clients)):
        ok(one.post(f"{docs}/documents", json=[{f"f{n}": 1}] * 2), 201)
        refused(index(other, docs, {f"f{n}": 1}, unique=True, sparse=True), 409, "duplicate_key")
        assert len(ok(one.get(f"{docs}/indexes"))["indexes"]) == 1


def test_an_index_is_dropped_and_made_anew_under_its_name(clients, docs):
    documents = [{"_id": n, "a": n, "b": -n} for n in range(1500)]
    ok(clients[0].post(f"{docs}/documents", json=documents), 201)
    for turn, (one, other) in enumerate(pairs(clients)):
        field = "ab"[turn % 2]
        ok(index(one, docs, {field: 1}, name="i", unique=True), 201)
        expected = list(range(1500))[:: 1 if field == "a" else -1]
        for client in clients:
            assert ids(client, docs, hint="i", sort={field: 1}, projection={"_id": 1}) == expected
        refused(other.post(f"{docs}/documents", json={"a": 1, "b": -1}), 409, "duplicate_key")
        ok(other.delete(f"{docs}/indexes/i"), 204)


def test_each_document_expires_once(clients, docs):
    now = int(time.time() * 1000)
    due = [{"_id": n, "at": {"$date": now - 7_200_000}} for n in range(300)]
    ok(clients[0].post(f"{docs}/documents", json=[*due, {"_id": "new", "at": {"$date": now}}]), 201)
    _, token = caught_up(clients[1], docs)
    ok(index(clients[2], docs, {"at": 1}, expire_after_seconds=3600), 201)
    wait_until(lambda: count(clients[0], docs) <= 1)
    for client in clients:
        assert ids(client, docs) == ["new"]
        changes = sorted(caught_up(client, docs, token)[0], key=lambda change: change["_id"])
        assert changes == [{"op": "delete", "_id": n} for n in range(300)]


@pytest.mark.parametrize("changer", range(3))
def test_a_change_of_schema_misses_no_write_of_another_node(clients, create, changer):
    path = create({"fields": {"n": {"type": "int16"}}})
    ok(clients[0].post(f"{path}/documents", json=[{"n": n} for n in range(8000)]), 201)
    tags = {"type": "array", "items": {"type": "symbol"}, "max_items": 1, "default": ["new"]}

    def write(name, client):
        ok(client.post(f"{path}/documents", json={"_id": f"-{name}", "n": -1}), 201)

    with meanwhile(clients, write) as written:
        schema = {"fields": {"n": {"type": "int64"}, "tags": tags}}
        ok(clients[changer].patch(path, json={"schema": schema}))
    for client in clients:
        assert count(client, path, {"tags": "new"}) == 8000 + len(written)


def test_every_kind_of_index_is_built_and_kept_on_every_node(clients, client):
    definition, (first, second), indexes = LATER["kinds"]
    ok(client.put("/v1/collections/kinds", json=definition), 201)
    ok(client.post("/v1/collections/kinds/documents", json=second), 201)
    for each in indexes:
        ok(client.post("/v1/collections/kinds/indexes", json=each), 201)
    ok(client.post("/v1/collections/kinds/documents", json=first), 201)
    for node in clients:
        check_searches(node)
        refused(
            node.post("/v1/collections/kinds/documents", json={"name": "ann"}), 409, "duplicate_key"
        )
