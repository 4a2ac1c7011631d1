"""A write with an Idempotency-Key is applied once, and its repeats get the first answer."""

import uuid

import pytest

from tests.support.answers import count, metric, ok, receive, refused, request_bytes, send, transact
from tests.support.stores import incompressible


@pytest.fixture
def idempotency_key():
    return {"Idempotency-Key": str(uuid.uuid4())}


def answer(response):
    return response.status_code, response.text, *map(response.headers.get, ("etag", "location"))


@pytest.mark.parametrize(
    ("method", "route", "body"),
    [
        ("POST", "/documents", {"when": {"$date": "2020-01-01T00:00:00Z"}}),
        ("POST", "/documents", [{}, {}]),
        ("POST", "/documents", {"_id": "a"}),
        ("PUT", "/documents/b", {"n": 1}),
        ("PATCH", "/documents/a", {"n": 1}),
        ("DELETE", "/documents/a", None),
        ("DELETE", "", None),
    ],
)
def test_a_repeat_gets_the_first_answer_and_changes_nothing(
    client, docs, idempotency_key, method, route, body
):
    ok(client.put(f"{docs}/documents/a", json={}), 201)
    first = client.request(method, docs + route, json=body, headers=idempotency_key)
    client.delete(docs)
    assert answer(
        client.request(method, docs + route, json=body, headers=idempotency_key)
    ) == answer(first)
    refused(client.get(docs), 404, "collection_not_found")


def test_a_repeated_definition_gets_the_first_answer(client, docs, idempotency_key):
    first = client.put(f"{docs}_a", headers=idempotency_key)
    rename = {"json": {"to": docs.rpartition("/")[2] + "_b"}, "headers": {"Idempotency-Key": docs}}
    ok(client.post(f"{docs}_a/documents", json={}), 201)
    renamed = client.post(f"{docs}_a/rename", **rename)
    assert ok(renamed)["count"] == 1
    ok(client.delete(f"{docs}_b"), 204)
    assert answer(client.put(f"{docs}_a", headers=idempotency_key)) == answer(first)
    assert answer(client.post(f"{docs}_a/rename", **rename)) == answer(renamed)


def test_the_key_does_not_change_the_answer(client, geo, idempotency_key):
    created = client.post(
        f"{geo}/documents", json={"cidr": "2001:db8::/32"}, headers=idempotency_key
    )
    assert created.headers["location"] == f"{geo}/documents/2001:db8::/32"
    assert created.text == client.get(created.headers["location"]).text


def test_a_key_belongs_to_one_request(client, docs, idempotency_key):
    ok(client.put(f"{docs}/documents/a", json={"n": 1}, headers=idempotency_key), 201)
    for method, id, n in (("PATCH", "a", 1), ("PUT", "b", 1), ("PUT", "a", 2)):
        response = client.request(
            method, f"{docs}/documents/{id}", json={"n": n}, headers=idempotency_key
        )
        refused(response, 422, "idempotency_mismatch")
    assert count(client, docs) == count(client, docs, {"n": 1}) == 1


@pytest.mark.parametrize("key", ["", "k" * 256], ids=len)
def test_a_bad_key_is_refused(client, docs, key):
    response = client.post(f"{docs}/documents", json={}, headers={"Idempotency-Key": key})
    refused(response, 400, "bad_parameter")


def test_concurrent_repeats_on_every_worker_are_applied_once(server, client, docs):
    request = request_bytes("POST", f"{docs}/documents", b"{}", f"Idempotency-Key: {docs}")
    connections = [send(server, request[:-1]) for _ in range(30)]
    for connection in connections:
        connection.sendall(request[-1:])
    answers = set()
    for connection in connections:
        with connection:
            answers.add(answer(receive(connection)))
    assert [status for status, *_ in answers] == [201]
    assert count(client, docs) == 1


def test_large_answers_are_kept_only_up_to_a_size(start):
    def post(number):
        read = {"op": "find", "collection": "c"}
        write = {"op": "insert", "collection": "log", "document": {}}
        return transact(client, read, write, headers={"Idempotency-Key": str(number)})

    client = start("--map-bytes", "64MB", workers=1).client
    ok(client.post("/v1/collections/c/documents", json=incompressible(1, 500_000)), 201)
    answers = [ok(post(number)) for number in range(200)]
    assert ok(post(199)) == answers[199]
    refused(post(0), 410, "answer_expired")
    assert count(client, "/v1/collections/log") == 200
    assert metric(client, "outcome_bytes") <= 4_000_000 > metric(client, "used_bytes") / 2
