"""Giving a typed collection a new schema while it serves. LODESTORE_RECORDS sets the size under load."""

import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx
import pymongo
import pytest

from tests.support.answers import refused
from tests.support.feeds import caught_up
from tests.support.importing import ndjson, send, stored
from tests.support.server import succeeds

RECORDS = int(os.environ.get("LODESTORE_RECORDS", 30_000))
PATH = "/v1/collections/parts"
OLD = {
    "key": "id",
    "fields": {
        "id": {"type": "int32"},
        "n": {"type": "int32"},
        "code": {"type": "string", "max_bytes": 12},
    },
}
TAGS = {"type": "array", "items": {"type": "symbol"}, "max_items": 2, "default": ["new"]}


def changed(**fields):
    return {**OLD, "fields": {n: f for n, f in (OLD["fields"] | fields).items() if f}}


NEW = changed(n={"type": "int64"}, code={"type": "symbol"}, tags=TAGS)


def fill(client, path, count):
    client.put(path, json={"schema": OLD})
    client.post(f"{path}/indexes", json={"keys": {"code": 1}, "unique": True})
    records = ({"id": n, "n": n, "code": f"c{n}"} for n in range(count))
    assert send(client, path, ndjson(records)).json()["imported"] == count
    return path


@pytest.fixture
def parts(client, create):
    return fill(client, create(OLD), 200)


def test_records_indexes_and_the_feed_are_kept(client, parts):
    before, token = client.get(parts).json(), caught_up(client, parts)[1]
    client.patch(f"{parts}/documents/1", json={"n": 8})
    answer = client.patch(parts, json={"schema": NEW}).json()
    assert answer == client.get(parts).json()
    assert (answer["schema"], answer["count"], answer["indexes"]) == (NEW, 200, before["indexes"])
    found = client.post(f"{parts}/find", json={"filter": {"code": "c7"}, "hint": "code_1"}).json()
    assert found["documents"] == [{"_id": 7, "id": 7, "n": 7, "code": "c7", "tags": ["new"]}]
    client.patch(f"{parts}/documents/1", json={"n": 2**40})
    assert [it["document"]["n"] for it in caught_up(client, parts, token)[0]] == [8, 2**40]


def test_a_field_goes_only_if_it_is_named(client, parts):
    body = {"schema": changed(n=None)}
    assert '"n"' in refused(client.patch(parts, json=body), 400, "bad_definition")["detail"]
    refused(client.patch(parts, json=body | {"drop": ["n", "m"]}), 400, "bad_definition")
    for _ in range(2):
        assert client.patch(parts, json=body | {"drop": ["n"]}).status_code == 200
    assert stored(client, parts)[3] == {"_id": 3, "id": 3, "code": "c3"}


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ({"schema": changed(n={"type": "int8"})}, "record 128 "),
        ({"schema": changed(more={"type": "bool"})}, "record 0 "),
        ({"schema": changed(code=None), "drop": ["code"]}, "record 1 "),
    ],
)
def test_a_record_that_does_not_fit_changes_nothing(client, parts, body, named):
    before = client.get(parts).json(), stored(client, parts)
    assert named in refused(client.patch(parts, json=body), 422, "invalid_document")["detail"]
    assert (client.get(parts).json(), stored(client, parts)) == before


def test_what_cannot_change_is_refused(client, parts, docs):
    refused(client.patch(parts, json={"schema": OLD | {"key": "n"}}), 400, "bad_definition")
    refused(client.patch(parts, json={}), 400, "bad_definition")
    refused(client.patch(docs, json={"schema": OLD}), 400, "bad_definition")
    refused(client.patch(f"{parts}x", json={"schema": OLD}), 404, "collection_not_found")


def test_a_drivers_cursor_goes_on(start):
    server = start("--mongo-port", 0)
    fill(server.client, PATH, 500)
    with pymongo.MongoClient(server.mongo_url) as driver:
        cursor = driver.default.parts.find(batch_size=10)
        first = next(cursor)
        server.client.patch(PATH, json={"schema": NEW}).raise_for_status()
        assert [it["id"] for it in (first, *cursor)] == list(range(500))


def keep_busy(server, own, change):
    """Read and write every fourth record until a change is done, and return what they must be."""
    dice, model, rounds = random.Random(own), {}, 0
    with server.connect() as client:
        while not change.done() or rounds < 3:
            id, other = (4 * it + own for it in dice.sample(range(RECORDS // 4 + 50), 2))
            one, two = (
                model.get(it, (it, f"c{it}") if it < RECORDS else None) for it in (id, other)
            )
            url = f"{PATH}/documents/{id}"
            read = client.get(url)
            assert (read.status_code, read.json().get("n")) == (
                (200, one[0]) if one else (404, None)
            )
            if not one:
                model[id] = 0, f"{own}-{rounds}"
                answers = [client.put(url, json={"id": id, "n": 0, "code": model[id][1]})]
            elif two and dice.random() < 0.5:  # A unique value moves to another record.
                model[id], model[other] = None, (two[0], one[1])
                moved = {"code": one[1]}
                answers = [
                    client.delete(url),
                    client.patch(f"{PATH}/documents/{other}", json=moved),
                ]
            else:
                model[id] = one[0] + 1, one[1]
                answers = [client.patch(url, json={"$inc": {"n": 1}})]
            assert all(answer.is_success for answer in answers), answers[-1].text
            rounds += 1
    return model


def contents(client):
    lines = client.get(f"{PATH}/export").text.splitlines()
    return {it["id"]: (it["n"], it["code"]) for it in map(json.loads, lines)}


def test_no_read_fails_and_no_write_is_lost(start):
    server = start()
    fill(server.client, PATH, RECORDS)
    expected = {n: (n, f"c{n}") for n in range(RECORDS)}
    with ThreadPoolExecutor(5) as pool:
        change = pool.submit(server.client.patch, PATH, json={"schema": NEW}, timeout=600)
        for busy in [pool.submit(keep_busy, server, own, change) for own in range(4)]:
            expected |= busy.result()
    assert change.result().json()["schema"] == NEW
    assert contents(server.client) == {id: it for id, it in expected.items() if it}
    server.stop()
    assert "sound" in succeeds("check", "--data", server.data)


@pytest.mark.slow
def test_a_kill_leaves_one_schema_or_the_other(start):
    server, dice = start(), random.Random(0)
    fill(server.client, PATH, 30_000)
    expected, started = contents(server.client), time.monotonic()
    server.client.patch(PATH, json={"schema": changed(n={"type": "int64"})}).raise_for_status()
    seconds = time.monotonic() - started
    for room in range(2, 2 + int(os.environ.get("LODESTORE_KILL_ROUNDS", 3))):
        before = server.client.get(PATH).json()["schema"]
        after = changed(n={"type": "int64"}, tags=TAGS | {"max_items": room})
        with suppress(httpx.TimeoutException):
            server.client.patch(
                PATH, json={"schema": after}, timeout=dice.uniform(0.01, 1.2) * seconds
            )
        server.kill()
        server = start()
        assert server.client.get(PATH).json()["schema"] in (before, after)
        assert contents(server.client) == expected
    assert server.client.patch(PATH, json={"schema": NEW}).json()["count"] == len(expected)
    server.stop()
    assert "sound" in succeeds("check", "--data", server.data)


def test_a_validator_that_is_set_meanwhile_is_not_lost(start):
    client = start().client
    fill(client, PATH, RECORDS)
    with ThreadPoolExecutor(1) as pool:
        changing = pool.submit(client.patch, PATH, json={"schema": NEW})
        time.sleep(0.2)
        assert client.patch(PATH, json={"validator": {"n": {"$gte": 0}}}).status_code == 200
        assert changing.result().status_code in (200, 409)
    refused(
        client.post(f"{PATH}/documents", json={"id": -1, "n": -1, "code": "x"}),
        422,
        "invalid_document",
    )
