import time

import psutil
import pytest

from tests.support.answers import head, ok, refused, send
from tests.support.feeds import caught_up, events
from tests.support.server import wait_until

C = "/v1/collections/c"


def test_a_listener_gets_committed_changes_in_order(server, client, create, docs):
    ok(client.post(f"{docs}/documents", json={"_id": "before"}), 201)
    with server.connect() as listener, listener.stream("GET", f"{docs}/changes") as response:
        assert response.headers["content-type"] == "text/event-stream"
        ok(client.post(f"{docs}/documents", json=[{"_id": 1}, {"_id": 2}]), 201)
        refused(
            client.post(f"{docs}/documents", json=[{"_id": 3}, {"_id": 1}]), 409, "duplicate_key"
        )
        ok(client.post(f"{create()}/documents", json={"_id": "elsewhere"}), 201)
        ok(client.patch(f"{docs}/documents/1", json={"a": 1}))
        ok(client.delete(f"{docs}/documents/2"), 204)
        ok(client.delete(docs), 204)
        found = [event for event in events(response.iter_lines()) if event[1]]
    changes = [
        {"op": "insert", "_id": 1, "document": {"_id": 1}},
        {"op": "insert", "_id": 2, "document": {"_id": 2}},
        {"op": "update", "_id": 1, "document": {"_id": 1, "a": 1}},
        {"op": "delete", "_id": 2},
        {"op": "invalidate"},
    ]
    assert [data for _, data in found] == changes
    for number, (token, _) in enumerate(found, 1):
        assert caught_up(client, docs, token)[0] == changes[number:]


@pytest.mark.slow
def test_a_token_outlives_a_restart_and_its_collection(start):
    server = start()
    ok(server.client.put(C, json={"schema": "geo"}), 201)
    _, token = caught_up(server.client, C)
    records = [{"cidr": f"10.0.{n // 256}.{n % 256}", "region": f"r{n}"} for n in range(3000)]
    ok(server.client.post(f"{C}/documents", json=records), 201)
    ok(server.client.post(f"{C}/import?mode=replace", content="11.0.0.0/8,US"))
    ok(server.client.delete(f"{C}/documents/11.0.0.0/8"), 204)
    server.kill()
    client = start().client
    time.sleep(
        0.3
    )  # For the replaced collection to leave the catalog; the answer is the same before.
    response = client.get(f"{C}/changes", headers={"Last-Event-ID": token})
    _, *inserts, (token, last) = events(response.text.splitlines())
    assert [data["document"]["region"] for _, data in inserts] == [r["region"] for r in records]
    assert last == {"op": "invalidate"}
    assert caught_up(client, C, token)[0] == [{"op": "delete", "_id": "11.0.0.0/8"}]


@pytest.mark.parametrize("limit", [("--log-bytes", "20000"), ("--log-seconds", "0.1")])
def test_a_token_expires_with_the_log(start, limit):
    client = start(*limit).client
    ok(client.put(C), 201)
    _, token = caught_up(client, C)
    for _ in range(5):
        ok(client.post(f"{C}/documents", json={"t": "x" * 9000}), 201)
    wait_until(lambda: client.get(f"{C}/changes?follow=false&after={token}").status_code != 200)
    refused(client.get(f"{C}/changes?after={token}"), 410, "token_expired")


def test_a_token_that_is_not_this_collections(client, docs, geo):
    for token in ("nonsense", caught_up(client, geo)[1]):
        refused(client.get(f"{docs}/changes?after={token}"), 400, "bad_parameter")


@pytest.mark.slow
def test_a_stalled_listener_holds_no_memory_and_no_drain(start):
    server = start("--drain-seconds", "60", workers=1)
    client, worker = server.client, psutil.Process(*server.pids("worker"))

    def private_after(rounds):
        for _ in range(rounds):
            assert client.put(f"{C}/documents/1", json={"t": "x" * 500_000}).is_success
        memory = worker.memory_info()
        return memory.rss - getattr(memory, "shared", 0)

    before = private_after(10)
    with send(server, head("GET", f"{C}/changes")) as stalled:
        assert stalled.recv(12) == b"HTTP/1.1 200"
        assert private_after(120) - before < 25 << 20
    with server.connect() as idle, idle.stream("GET", f"{C}/changes") as response:
        server.process.terminate()
        assert [data for _, data in events(response.iter_lines())] == [None]
    assert server.process.wait(30) == 0
