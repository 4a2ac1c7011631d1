"""/update, /delete and PATCH, as routes. The operators themselves are judged in tests/compat."""

import os
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection

import pytest

from tests.support.answers import count, find, ids, ok, refused

PARTS = {
    "key": "sku",
    "fields": {
        "sku": {"type": "string", "max_bytes": 8},
        "stock": {"type": "int8", "min": 0, "default": 0},
        "price": {"type": "float64", "optional": True},
    },
}


@pytest.fixture
def three(client, docs):
    ok(client.post(f"{docs}/documents", json=[{"_id": n, "n": n} for n in (1, 2, 3)]), 201)
    return docs


@pytest.fixture
def parts(client, create):
    path = create(PARTS)
    records = [{"sku": "a", "stock": 1, "price": 3}, {"sku": "b", "stock": 127}]
    ok(client.post(f"{path}/documents", json=records), 201)
    return path


def update(client, collection, filter, update, **options):
    return client.post(f"{collection}/update", json={"filter": filter, "update": update, **options})


def test_one_match_is_updated_unless_many_are_asked_for(client, three):
    answer = ok(update(client, three, {"n": {"$gt": 1}}, {"$inc": {"n": 10}}))
    assert answer == {"matched": 1, "modified": 1, "upserted_id": None}
    answer = ok(update(client, three, {}, {"$max": {"n": 3}}, many=True))
    assert answer == {"matched": 3, "modified": 1, "upserted_id": None}
    assert [document["n"] for document in find(client, three)] == [3, 12, 3]


def test_an_update_that_changes_nothing_keeps_the_etag(client, three, parts):
    for path, same in ((f"{three}/documents/1", {"n": 1}), (f"{parts}/documents/a", {"price": 3})):
        etag = client.get(path).headers["etag"]
        assert client.patch(path, json={"$set": same}).headers["etag"] == etag
    assert ok(update(client, three, {"_id": 1}, {"$set": {"n": 1.0}}))["modified"] == 1


def test_a_failure_on_the_last_match_undoes_the_others(client, three, parts):
    ok(client.put(f"{three}/documents/3", json={"n": "three"}))
    problem = refused(
        update(client, three, {}, {"$inc": {"n": 1}}, many=True), 422, "update_failed"
    )
    assert "document 3" in problem["detail"]
    assert [document["n"] for document in find(client, three)] == [1, 2, "three"]

    refused(update(client, parts, {}, {"$inc": {"stock": 1}}, many=True), 422, "invalid_document")
    assert [record["stock"] for record in find(client, parts)] == [1, 127]


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"$set": {"colour": "red"}}, "invalid_document"),
        ({"$inc": {"stock": -2}}, "invalid_document"),
        ({"$div": {"stock": 1}}, "invalid_document"),
        ({"$set": {"sku": "z"}}, "invalid_document"),
        ({"$set": {"_id": "z"}}, "update_failed"),
    ],
)
def test_a_typed_result_is_validated(client, parts, change, code):
    before = find(client, parts)
    refused(client.patch(f"{parts}/documents/a", json=change), 422, code)
    assert find(client, parts) == before


def test_patch_takes_operators(client, parts):
    change = {"$div": {"price": 2}, "$unset": {"stock": 1}}
    answer = ok(client.patch(f"{parts}/documents/a", json=change))
    assert answer == {"_id": "a", "sku": "a", "stock": 0, "price": 1.5}
    refused(client.patch(f"{parts}/documents/a", json={"$set": {}, "a": 1}), 400, "bad_update")


def test_an_upsert_is_seeded_from_the_filter(client, geo):
    answer = ok(update(client, geo, {"cidr": "10.0.0.0/8"}, {"$set": {"radius": 2}}, upsert=True))
    assert answer == {"matched": 0, "modified": 0, "upserted_id": "10.0.0.0/8"}
    answer = ok(update(client, geo, {"cidr": "10.0.0.0/8"}, {"$mul": {"radius": 2}}, upsert=True))
    assert answer == {"matched": 1, "modified": 1, "upserted_id": None}
    assert ok(client.get(f"{geo}/lookup/10.1.1.1"))["radius"] == 4


def test_only_an_upsert_creates_the_collection(client):
    path = "/v1/collections/upserted"
    refused(update(client, path, {}, {"$set": {"a": 1}}), 404, "collection_not_found")
    ok(update(client, path, {}, {"$set": {"a": 1}}, upsert=True, dry_run=True))
    refused(client.get(path), 404, "collection_not_found")
    id = ok(update(client, path, {"b": 2}, {"$set": {"a": 1}}, upsert=True))["upserted_id"]
    assert find(client, path) == [{"_id": id, "b": 2, "a": 1}]


def test_a_dry_run_answers_and_changes_nothing(client, three):
    before = find(client, three)
    assert (
        ok(update(client, three, {}, {"$min": {"n": 2}}, many=True, dry_run=True))["modified"] == 1
    )
    request = {"filter": {}, "many": True, "dry_run": True}
    assert ok(client.post(f"{three}/delete", json=request)) == {"deleted": 3}
    assert find(client, three) == before


def test_delete(client, three):
    assert ok(client.post(f"{three}/delete", json={"filter": {"n": {"$gt": 1}}})) == {"deleted": 1}
    assert ids(client, three) == [1, 3]
    assert ok(client.post(f"{three}/delete", json={"filter": {}, "many": True})) == {"deleted": 2}
    assert count(client, three) == 0


def test_a_filter_is_required(client, three):
    refused(client.post(f"{three}/delete", json={"many": True}), 400, "bad_parameter")
    refused(client.post(f"{three}/update", json={"update": {"a": 1}}), 400, "bad_parameter")
    refused(update(client, three, {}, {"a": 1}, many=True), 400, "bad_update")


def test_a_repeated_update_is_applied_once(client, three):
    request = {"filter": {"_id": 1}, "update": {"$inc": {"n": 1}}}
    for _ in range(2):
        answer = client.post(f"{three}/update", json=request, headers={"Idempotency-Key": three})
        assert ok(answer)["modified"] == 1
    assert ok(client.get(f"{three}/documents/1"))["n"] == 2


def test_concurrent_increments_are_all_kept(server, client, docs):
    clients, each = 64, int(os.environ.get("LODESTORE_INCREMENTS", 25))
    ok(client.put(f"{docs}/documents/counter", json={"n": 0}), 201)

    def increment(_):
        connection = HTTPConnection("127.0.0.1", server.port, timeout=60)
        for _ in range(each):
            connection.request("PATCH", f"{docs}/documents/counter", b'{"$inc": {"n": 1}}')
            with connection.getresponse() as response:
                assert response.status == 200, response.read()
                response.read()
        connection.close()

    with ThreadPoolExecutor(clients) as pool:
        list(pool.map(increment, range(clients)))
    assert ok(client.get(f"{docs}/documents/counter"))["n"] == clients * each


def test_a_slow_pattern_ends_at_the_writers_budget(start):
    client, path = start("--write-seconds", "0.2").client, "/v1/collections/c"
    ok(client.post(f"{path}/documents", json={"_id": 1, "t": "a" * 60 + "!"}), 201)
    slow = {"t": {"$regex": "^(a|aa)+$"}}
    refused(update(client, path, slow, {"$set": {"b": 1}}), 422, "limit_exceeded")
    refused(update(client, path, slow, {"$set": {"b": 1}}, timeout_ms=20), 503, "timeout")
    assert ok(update(client, path, {}, {"$set": {"b": 1}}))["modified"] == 1
