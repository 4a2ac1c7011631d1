"""Limits on size and time, on a server with one worker and small settings."""

import json
import select

import pytest

from tests.support.answers import count, ok, pages, receive, refused, request_bytes, send
from tests.support.server import Server
from tests.support.stores import incompressible

WIDE = {
    "key": "cidr",
    "fields": {
        "cidr": {"type": "cidr"},
        "text": {"type": "string", "max_bytes": 60_000, "optional": True},
    },
}
MANY = "/v1/collections/many"


def slow_query(clauses, **options):
    return json.dumps(
        {"filter": {"$or": [{f"f{n}": 1} for n in range(clauses)]}, **options}
    ).encode()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    flags = ("--write-bytes", "1MB", "--answer-bytes", "100kB")
    with Server(tmp_path_factory.mktemp("limits"), *flags, workers=1) as running:
        ok(running.client.post(f"{MANY}/documents", json=[{}] * 5000), 201)
        yield running


def test_one_write_may_change_only_so_much(client, docs):
    for body in ([{"s": "x" * 1000}] * 1000, {"s": "x" * 1_000_000}):
        problem = refused(client.post(f"{docs}/documents", json=body), 422, "limit_exceeded")
        assert "1000000 bytes" in problem["detail"]
    assert count(client, docs) == 0


def test_small_records_with_wide_rows_are_refused_before_they_fill_memory(client, create):
    records = [{"cidr": "::1"}] * 100 + ["never reached"]
    refused(client.post(f"{create(WIDE)}/documents", json=records), 422, "limit_exceeded")


def test_a_page_ends_early_at_the_size_limit(client, docs):
    sizes = [40_000, 40_000, 40_000, 200_000, 1]
    ok(client.post(f"{docs}/documents", json=[{"s": "x" * size} for size in sizes]), 201)
    assert list(map(len, pages(client, docs))) == [2, 1, 1, 1]


def test_a_batch_of_lookups_has_a_size_limit(client, create):
    collection = create(WIDE)
    ok(client.post(f"{collection}/documents", json={"cidr": "::/0", "text": "x" * 60_000}), 201)
    ok(client.post(f"{collection}/lookup", json={"ips": ["::1"]}))
    refused(client.post(f"{collection}/lookup", json={"ips": ["::1"] * 2}), 422, "limit_exceeded")


@pytest.mark.parametrize("route", ["find", "count"])
def test_a_query_stops_at_its_timeout(client, route):
    response = client.post(f"{MANY}/{route}", content=slow_query(100, timeout_ms=1))
    refused(response, 503, "timeout")


def test_a_long_scan_lets_other_requests_through(start):
    server = start(workers=1)
    ok(server.client.post(f"{MANY}/documents", json=[{"_id": n} for n in range(20_000)]), 201)
    with send(server, request_bytes("POST", f"{MANY}/count", slow_query(3000))) as scan:
        try:
            for n in range(20):
                ok(server.client.get(f"{MANY}/documents/{n}"))
            ok(server.client.post(f"{MANY}/documents", json={}), 201)
            assert not select.select([scan], [], [], 0)[0]
        finally:
            server.kill()


def test_a_request_that_stops_arriving_is_refused_and_an_idle_connection_is_kept(start):
    server = start("--read-timeout", 0.5, workers=1)
    whole = request_bytes("POST", "/v1/collections/geo/count", b"{}")
    with send(server, whole) as idle:
        ok(receive(idle))
        silent, *stalled = (send(server, whole[:size]) for size in (0, 20, -1))
        for connection in stalled:
            with connection:
                refused(receive(connection), 408, "request_timeout")
        with silent:
            assert silent.recv(1) == b""
        idle.sendall(whole)
        ok(receive(idle))


def test_full_storage_refuses_writes_and_still_reads(start):
    client = start("--map-bytes", "4MiB", workers=1).client
    path = "/v1/collections/full"
    stored = 0
    while (response := client.post(f"{path}/documents", json=incompressible(10, 1000))).is_success:
        stored += 10
        assert stored < 5000
    refused(response, 507, "disk_full")
    assert count(client, path, {"s": {"$exists": True}}) == stored > 0


def test_a_transactions_answer_is_bounded_whatever_its_operations(start):
    client = start("--answer-bytes", 65_536, workers=1).client
    upsert = {"op": "update", "collection": "c", "update": {"$set": {"a": 1}}, "upsert": True}
    operations = [upsert | {"id": f"{number:0200}"} for number in range(400)]
    refused(client.post("/v1/transaction", json={"operations": operations}), 422, "limit_exceeded")
