"""Defining, building and keeping indexes."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import httpx
import pytest

from storage.engine import tables
from storage.engine.store import Store
from tests.support.answers import count, find, ids, ok, refused
from tests.support.server import wait_until


def index(client, collection, keys, status=201, **options):
    return ok(client.post(f"{collection}/indexes", json={"keys": keys, **options}), status)["name"]


def names(client, collection):
    return [index["name"] for index in ok(client.get(f"{collection}/indexes"))["indexes"]]


def insert(client, collection, documents):
    return client.post(f"{collection}/documents", json=documents)


def leftovers(server):
    """Return how many indexes a server's catalog has in any state, and how many blocks."""
    with closing(Store(server.data)) as store, store.snapshot() as snapshot:
        defined = sum(len(c.definition.indexes) for c in snapshot.catalog.by_id.values())
        return defined, len(list(snapshot.txn.scan(tables.INDEXES, b"", b"\xff")))


def test_an_index_is_created_listed_and_dropped(client, docs):
    keys = {"user_id": 1, "updated": -1}
    assert index(client, docs, keys, unique=True) == "user_id_1_updated_-1"
    assert index(client, docs, keys, 200, unique=True) == "user_id_1_updated_-1"
    assert index(client, docs, {"_id": 1}, 200) == "_id_"
    assert ok(client.get(docs))["indexes"] == [
        {"name": "_id_", "keys": {"_id": 1}},
        {"name": "user_id_1_updated_-1", "keys": keys, "unique": True},
    ]
    for conflicting in ({"keys": keys}, {"keys": keys, "unique": True, "name": "again"}):
        refused(client.post(f"{docs}/indexes", json=conflicting), 409, "index_conflict")
    ok(client.delete(f"{docs}/indexes/user_id_1_updated_-1"), 204)
    assert names(client, docs) == ["_id_"]
    refused(client.delete(f"{docs}/indexes/user_id_1_updated_-1"), 404, "index_not_found")
    refused(client.delete(f"{docs}/indexes/_id_"), 400, "bad_parameter")


@pytest.mark.parametrize(
    "definition",
    [
        {"keys": {}},
        {"keys": {"a": 2}},
        {"keys": {"a": True}},
        {"keys": {"a": "haystack"}},
        {"keys": {"a..b": 1}},
        {"keys": {"a": 1, "b": 1}, "expire_after_seconds": 1},
        {"keys": {"a": 1}, "sparse": True, "partial_filter": {"a": 1}},
        {"keys": {"a": 1}, "partial_filter": {"a": {"$nope": 1}}},
        {"keys": {"a": 1}, "partial_filter": {"a": {"$regex": "x"}}},
    ],
)
def test_a_bad_definition_is_refused(client, docs, definition):
    assert client.post(f"{docs}/indexes", json=definition).status_code == 400
    assert names(client, docs) == ["_id_"]


def test_a_unique_index_refuses_a_batch_whole(client, docs):
    index(client, docs, {"email": 1}, unique=True)
    batch = [{"email": "a"}, {"email": "b"}, {"email": "a"}]
    problem = refused(insert(client, docs, batch), 409, "duplicate_key")
    assert problem["index"] == 2 and "email_1" in problem["detail"]
    assert count(client, docs) == 0


@pytest.mark.parametrize(
    ("options", "first", "second", "status"),
    [
        ({}, {"a": 1}, {"a": 1.0}, 409),
        ({}, {"a": 1}, {"a": True}, 201),
        ({}, {}, {"a": None}, 409),
        ({}, {"a": [1, 2, 2]}, {"a": [3, 2]}, 409),
        ({}, {"a": "x" * 5000}, {"a": "x" * 5000}, 409),
        ({}, {"a": "x" * 5000}, {"a": "x" * 4999 + "y"}, 201),
        ({"sparse": True}, {}, {}, 201),
        ({"sparse": True}, {"a": None}, {"a": None}, 409),
        ({"partial_filter": {"on": True}}, {"a": 1, "on": True}, {"a": 1, "on": False}, 201),
        ({"partial_filter": {"on": True}}, {"a": 1, "on": True}, {"a": 1, "on": True}, 409),
    ],
)
def test_what_a_unique_index_takes_for_the_same(client, docs, options, first, second, status):
    index(client, docs, {"a": 1}, unique=True, **options)
    ok(insert(client, docs, {"_id": 1, **first}), 201)
    ok(insert(client, docs, {"_id": 2, **second}), status)
    ok(client.patch(f"{docs}/documents/1", json={"other": 1}))
    ok(client.delete(f"{docs}/documents/1"), 204)
    ok(client.put(f"{docs}/documents/2", json={"_id": 2, **second}), 201 if status == 409 else 200)


def test_long_values_are_found_and_ordered(client, docs):
    index(client, docs, {"t": 1})
    texts = ["x" * 5000 + end for end in "dbeac"]
    ok(insert(client, docs, [{"_id": "i" * 399 + t[-1], "t": t} for t in texts]), 201)
    assert [d["t"] for d in find(client, docs, sort={"t": -1}, hint="t_1", limit=2)] == sorted(
        texts
    )[::-1]
    assert count(client, docs, {"t": texts[0]}) == 1
    assert count(client, docs, {"t": {"$gt": texts[1]}}) == 3


def test_parallel_arrays_are_refused(client, docs):
    index(client, docs, {"a": 1, "b": 1})
    refused(insert(client, docs, {"a": [1], "b": [2]}), 422, "invalid_document")


@pytest.mark.parametrize("direction", [1, -1])
def test_documents_expire(client, docs, direction):
    index(client, docs, {"at": direction}, expire_after_seconds=3600)
    now = int(time.time() * 1000)
    old, recent = {"$date": now - 3_700_000}, {"$date": now - 3_000_000}
    values = [old, [recent, old], recent, 5, "2001-01-01T00:00:00Z", None]
    ok(insert(client, docs, [{"_id": n, "at": at} for n, at in enumerate(values)]), 201)
    wait_until(lambda: count(client, docs) < 6)
    assert ids(client, docs) == [2, 3, 4, 5]


@pytest.mark.parametrize("direction", [1, -1])
def test_lookup_through_an_index(client, create, direction):
    path = create({"fields": {"src": {"type": "cidr"}, "dst": {"type": "cidr", "optional": True}}})
    rules = [{"_id": 8, "src": "10.0.0.0/8", "dst": "::/0"}, {"_id": 16, "src": "10.1.0.0/16"}]
    ok(insert(client, path, rules), 201)
    refused(client.get(f"{path}/lookup/10.1.2.3"), 400, "bad_parameter")
    index(client, path, {"src": direction})
    answer = ok(
        client.post(f"{path}/lookup", json={"ips": ["10.1.2.3", "10.2.0.1", "11.0.0.1", "::1"]})
    )
    assert [found and found["_id"] for found in answer["documents"]] == [16, 8, None, None]
    index(client, path, {"dst": direction})
    refused(client.get(f"{path}/lookup/::1"), 400, "bad_parameter")
    assert ok(client.get(f"{path}/lookup/::1?field=dst"))["_id"] == 8


def test_a_replacing_import_keeps_the_indexes(client, docs):
    index(client, docs, {"a": 1}, unique=True)
    ok(
        client.post(
            f"{docs}/import?mode=replace", content=b'{"_id": 1, "a": 2}\n{"_id": 2, "a": 1}\n'
        )
    )
    assert ids(client, docs, hint="a_1") == [2, 1]


@pytest.mark.slow
def test_writes_go_on_during_a_build(client, server, docs):
    ok(insert(client, docs, [{"_id": n, "a": n} for n in range(12_000)]), 201)
    with ThreadPoolExecutor(1) as pool, server.connect() as builder:
        building = pool.submit(index, builder, docs, {"a": -1}, clustering=True)
        step = 0
        while not building.done():
            ok(client.patch(f"{docs}/documents/{step * 37 % 6000}", json={"a": -step}))
            ok(client.delete(f"{docs}/documents/{11_999 - step}"), 204)
            ok(insert(client, docs, {"_id": -1 - step, "a": step}), 201)
            step += 1
        building.result()
    by_index = find(client, docs, sort={"a": 1}, hint="a_-1")
    assert by_index == find(client, docs, sort={"a": 1}, hint="_id_") and len(by_index) == 12_000


def test_a_duplicate_during_a_build_leaves_nothing(start):
    server, path = start(), "/v1/collections/c"
    ok(insert(server.client, path, [{"a": n} for n in [*range(3000), 2999]]), 201)
    answer = server.client.post(f"{path}/indexes", json={"keys": {"a": 1}, "unique": True})
    refused(answer, 409, "duplicate_key")
    assert names(server.client, path) == ["_id_"]
    ok(insert(server.client, path, {"a": 0}), 201)
    wait_until(lambda: leftovers(server) == (0, 0))


@pytest.mark.slow
def test_a_crash_during_a_build_leaves_nothing(start):
    server, path = start(), "/v1/collections/c"
    ok(insert(server.client, path, [{"a": n} for n in range(60_000)]), 201)

    def build():
        with suppress(httpx.TransportError):
            index(server.client, path, {"a": 1}, unique=True)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(build)
        wait_until(lambda: leftovers(server)[1])
        for pid in server.pids("worker"):
            os.kill(pid, signal.SIGSTOP)
        server.kill()
    server = start()
    assert names(server.client, path) == ["_id_"]
    ok(insert(server.client, path, {"a": 0}), 201)
    wait_until(lambda: leftovers(server) == (0, 0))
    assert index(server.client, path, {"a": 1}) == "a_1"
