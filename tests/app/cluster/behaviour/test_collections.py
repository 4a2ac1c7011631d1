"""A definition that one node has just changed is the one that the others use."""

import pytest

from tests.app.cluster.support.spread import pairs, race
from tests.support.answers import count, find, ok, refused

pytestmark = pytest.mark.cluster

NET = {"cidr": "10.0.0.0/8", "region": "north"}


def name(path):
    return path.rpartition("/")[2]


def schema(field, kind="int32"):
    return {"schema": {"fields": {field: {"type": kind}}}}


def test_a_new_typed_collection_judges_the_next_write(clients, docs):
    for n, (one, other) in enumerate(pairs(clients) * 2):
        ok(one.put(f"{docs}_{n}", json={"schema": "geo"}), 201)
        assert ok(other.post(f"{docs}_{n}/documents", json=NET), 201)["_id"] == NET["cidr"]
        assert ok(one.get(f"{docs}_{n}/lookup/10.1.2.3"))["region"] == "north"


def test_a_write_is_not_refused_by_a_schema_that_is_gone(clients, docs):
    for n, (one, other) in enumerate(pairs(clients) * 2):
        ok(one.delete(docs), 204)
        ok(one.put(docs, json=schema(f"f{n}")), 201)
        ok(other.put(f"{docs}/documents/a", json={f"f{n}": 1}), 201)


def test_a_dropped_schema_neither_judges_nor_encodes(clients, docs):
    for one, other in pairs(clients) * 2:
        ok(one.delete(docs), 204)
        ok(one.put(docs, json=schema("n")), 201)
        ok(other.get(docs))
        ok(one.delete(docs), 204)
        ok(other.post(f"{docs}/documents", json={"_id": 1, "free": True}), 201)
        assert find(one, docs) == [{"_id": 1, "free": True}]


@pytest.mark.parametrize(
    ("method", "route", "body", "status"),
    [
        ("PATCH", "/documents/a", {"n": 1}, 200),
        ("DELETE", "/documents/a", None, 204),
        ("POST", "/update", {"filter": {}, "update": {"$set": {"n": 1}}}, 200),
        ("POST", "/delete", {"filter": {}}, 200),
        ("POST", "/indexes", {"keys": {"n": 1}}, 201),
        ("GET", "/indexes", None, 200),
        ("GET", "/changes?follow=false", None, 200),
        ("DELETE", "", None, 204),
    ],
)
def test_a_collection_made_by_a_write_is_there(clients, docs, method, route, body, status):
    for n, (one, other) in enumerate(pairs(clients)):
        ok(one.put(f"{docs}_{n}/documents/a", json={}), 201)
        response = other.request(method, f"{docs}_{n}{route}", json=body)
        assert response.status_code == status, response.text


@pytest.mark.parametrize("definition", [None, "geo"])
def test_a_rename_is_seen_whole(clients, create, definition):
    path = create(definition)
    ok(clients[0].post(f"{path}/documents", json=NET | {"_id": NET["cidr"]}), 201)
    for one, other in pairs(clients):
        old, path = path, f"{path}x"
        ok(one.post(f"{old}/rename", json={"to": name(path)}))
        ok(other.patch(f"{path}/documents/10.0.0.0/8", json={"region": name(path)}))
        refused(other.get(old), 404, "collection_not_found")
        assert count(one, path, {"region": name(path)}) == 1


def test_a_drop_is_seen_at_once(clients, docs):
    for one, other in pairs(clients):
        ok(one.delete(docs), 204)
        assert name(docs) not in {
            c["name"] for c in ok(other.get("/v1/collections"))["collections"]
        }
        ok(other.put(docs), 201)


def test_one_of_rival_definitions_wins(clients, docs):
    def define(number, client):
        return client.put(f"{docs}_rival", json=schema(f"f{number}")).status_code

    statuses = race(clients, define)
    assert sorted(statuses) == [201, 409, 409]
    for client in clients:
        fields = ok(client.get(f"{docs}_rival"))["schema"]["fields"]
        assert list(fields) == [f"f{statuses.index(201)}"]


def test_first_writes_from_every_node_make_one_collection(clients, docs):
    race(clients * 2, lambda n, c: ok(c.post(f"{docs}_new/documents", json={"_id": n}), 201))
    assert [count(client, f"{docs}_new") for client in clients] == [6] * 3
