"""No request can hurt the others. Each server here has one worker, and a cap on its memory.

With `-s`, each heavy request prints the longest wait of a point read beside it.
"""

import json
import select
import socket
import ssl
import time
from contextlib import ExitStack

import pytest

from tests.app.mongo.driver import Link, body, connect, op_msg
from tests.support.answers import head, metric, ok, receive, refused, request_bytes, send
from tests.support.server import Server, wait_until
from tests.support.stores import incompressible

pytestmark = pytest.mark.slow

#: The kernels' allocator reserves 1 GiB of this, without using it.
CAP = {"DATA": 3 << 30}
C, HUGE, INDEXED = (f"/v1/collections/{name}" for name in ("c", "huge", "indexed"))
RANGE = {"$range": [0, 500_000]}
ENDLESS = {"s": {"$regex": "^(a+)+$"}}
DAY_MS = 86_400_000


def prepare(client):
    ok(client.post(f"{C}/documents", json={"_id": 1, "s": "a" * 60 + "!"}), 201)


def post(server, path, content):
    return send(server, request_bytes("POST", path, json.dumps(content).encode()))


def peak(server):
    """Return the most memory that the worker has had."""
    with open(f"/proc/{server.pids('worker')[0]}/status") as status:  # noqa: PTH123
        return next(int(line.split()[1]) << 10 for line in status if line.startswith("VmHWM"))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("sharing"), workers=1, limits=CAP) as running:
        prepare(running.client)
        huge = b'{"a":[%b0]}' % (b"1000," * 6_000_000)
        ok(running.client.post(f"{HUGE}/documents", content=huge), 201)
        ok(running.client.post(f"{INDEXED}/indexes", json={"keys": {"a.b": 1}}), 201)
        yield running


def computing(expression):
    return f"{C}/aggregate", {"pipeline": [{"$project": {"n": expression}}]}


def scanning(filter):
    return f"{HUGE}/count", {"filter": filter, "timeout_ms": 200}


def repeating(expression):
    """Return an expression that computes another from `$$a`, a long array, many times."""
    path, request = computing(
        {
            "$let": {
                "vars": {"a": RANGE},
                "in": {"$map": {"input": "$$a", "in": {"$isArray": [expression]}}},
            }
        }
    )
    return path, request | {"timeout_ms": 1500}


DOUBLING = {"$reduce": {"input": RANGE, "initialValue": 0, "in": ["$$value", "$$value"]}}
TOO_MUCH, TOO_LONG = (422, "limit_exceeded"), (503, "timeout")
HEAVY = {
    "ranges in objects": (
        computing({"$size": {"$map": {"input": {"$range": [0, 1000]}, "in": {"a": RANGE}}}}),
        TOO_MUCH,
    ),
    "an array of ranges": (computing({"$size": [[RANGE] * 200]}), TOO_MUCH),
    "ranges as arguments": (computing({"$concatArrays": [RANGE] * 200}), TOO_MUCH),
    "a value that doubles": (computing({"$eq": [DOUBLING, 0]}), TOO_MUCH),
    "a huge array": (
        scanning({"$or": [{"a": {"$mod": [7 + n, 999]}} for n in range(50)]}),
        TOO_LONG,
    ),
    "a huge array in an expression": (scanning({"$expr": {"$in": [-1, "$a"]}}), TOO_LONG),
    "a set": (repeating({"$setUnion": ["$$a", {"$reverseArray": "$$a"}]}), TOO_LONG),
    "a sum": (repeating({"$sum": "$$a"}), TOO_LONG),
    "a pattern": ((f"{C}/count", {"filter": ENDLESS, "timeout_ms": 500}), TOO_LONG),
}


def meanwhile(server, heavy, name):
    """Read and write until a heavy request is answered. Return how often, and that answer."""
    waits = []
    with heavy:
        while not select.select([heavy], [], [], 0)[0]:
            started = time.monotonic()
            ok(server.client.get(f"{C}/documents/1"))
            waits.append(time.monotonic() - started)
            if len(waits) == 2:
                ok(server.client.post("/v1/collections/others/documents", json={}), 201)
        print(f"\n{name}: the longest of {len(waits)} reads took {1000 * max(waits):.0f} ms")
        return len(waits), receive(heavy)


@pytest.mark.parametrize("name", HEAVY)
def test_a_heavy_query_ends_at_its_limit_while_others_are_served(server, name):
    request, refusal = HEAVY[name]
    served, answer = meanwhile(server, post(server, *request), name)
    refused(answer, *refusal)
    assert served > 2


def test_a_document_with_many_index_entries_ends_at_the_writers_limit(start, server):
    content = json.dumps({"a": [{"b": n} for n in range(100_000)]}).encode()
    put = request_bytes("PUT", f"{INDEXED}/documents/1", content)
    ok(meanwhile(server, send(server, put), "100,000 entries")[1], 201)
    client = start("--write-seconds", 0.005, workers=1, limits=CAP).client
    ok(client.post(f"{INDEXED}/indexes", json={"keys": {"a.b": 1}}), 201)
    refused(client.put(f"{INDEXED}/documents/1", content=content), 422, "limit_exceeded")


def test_an_update_cannot_fill_the_writers_memory(start):
    client = start("--write-seconds", 60, workers=1, limits=CAP).client
    prepare(client)
    update = [{"$set": {"n": {"$concatArrays": [RANGE] * 200}}}]
    response = client.post(f"{C}/update", json={"filter": {}, "update": update})
    assert "memory" in refused(response, 422, "limit_exceeded")["detail"]


def test_a_query_is_cancelled_when_its_client_leaves(start):
    server = start("--mongo-port", 0, workers=1, limits=CAP)
    prepare(server.client)
    with (
        post(server, f"{C}/find", {"filter": ENDLESS, "timeout_ms": DAY_MS}),
        post(server, f"{C}/aggregate", {"pipeline": [{"$match": ENDLESS}], "timeout_ms": DAY_MS}),
        Link(server.mongo_url) as link,
    ):
        link.send(op_msg(body({"find": "c", "filter": ENDLESS, "$db": "default"})))
        wait_until(lambda: metric(server.client, "long_queries") == 3)
        wait_until(lambda: metric(server.client, "snapshot_age_seconds"))
    wait_until(lambda: not metric(server.client, "long_queries"))
    wait_until(lambda: not metric(server.client, "snapshot_age_seconds"))


def test_a_snapshots_age_is_bounded(start):
    client = start("--snapshot-seconds", 0.3, workers=1, limits=CAP).client
    prepare(client)
    response = client.post(f"{C}/find", json={"filter": ENDLESS, "timeout_ms": DAY_MS})
    assert "snapshot_seconds" in refused(response, 503, "timeout")["detail"]


def test_a_query_that_pins_the_room_is_ended_and_writes_go_on(start):
    server = start("--map-bytes", "64MB", workers=1, limits=CAP)
    prepare(server.client)
    pinned = []
    with post(server, f"{C}/find", {"filter": ENDLESS, "timeout_ms": DAY_MS}) as query:
        for document in incompressible(120, 500_000):
            assert server.client.put(f"{HUGE}/documents/1", json=document).is_success
            pinned.append(metric(server.client, "pinned_bytes"))
        assert "room" in refused(receive(query), 503, "timeout")["detail"]
    assert 4e6 < max(pinned) < 40e6
    ok(server.client.delete(f"{HUGE}/documents/1"), 204)


def stalled(server, data, is_tls=False):
    connection = socket.socket()
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    connection.connect(("127.0.0.1", server.port))
    if is_tls:
        connection = ssl._create_unverified_context().wrap_socket(connection)
    connection.sendall(data)
    return connection


def test_stalled_listeners_hold_only_so_much(start):
    server = start("--unsent-bytes", "100MB", workers=1, limits=CAP)
    prepare(server.client)
    with ExitStack() as stack, server.connect() as client:
        for _ in range(300):
            assert stack.enter_context(stalled(server, head("GET", f"{C}/changes"))).recv(1)
        feed = stack.enter_context(client.stream("GET", f"{C}/changes"))
        before = peak(server)
        ok(server.client.post(f"{C}/documents", json=incompressible(1, 5_000_000)), 201)
        assert any(len(line) > 5_000_000 for line in feed.iter_lines())
        assert peak(server) - before < 600e6


@pytest.mark.parametrize("is_tls", [False, True], ids=["plain", "tls"])
def test_answers_that_are_never_read_are_let_go(start, certificate, is_tls):
    flags = ["--unsent-bytes", "40MB", "--send-timeout", 4, "--mongo-port", 0]
    flags += ["--tls-cert", certificate[0], "--tls-key", certificate[1]] * is_tls
    server = start(*flags, workers=1, limits=CAP)
    [document] = incompressible(1, 10_000_000)
    ok(server.client.put(f"{C}/documents/1", json=document), 201)
    with ExitStack() as stack:
        for _ in range(30):
            stack.enter_context(stalled(server, head("GET", f"{C}/documents/1"), is_tls))
        assert 0 < wait_until(lambda: metric(server.client, "unsent_bytes")) <= 80e6
        for headers in ({}, {"Connection": "close"}):
            assert ok(server.client.get(f"{C}/documents/1", headers=headers))["s"] == document["s"]
        options = {"tls": True, "tlsInsecure": True} if is_tls else {}
        with connect(server.mongo_url, **options) as mongo:
            assert mongo.default.c.find_one()["s"] == document["s"]
        wait_until(lambda: not metric(server.client, "unsent_bytes"))
        assert peak(server) < 400e6


def test_many_collections_and_many_terms_are_served_within_the_limits(server):
    for number in range(2000):
        ok(server.client.put(f"/v1/collections/many{number}", json={}), 201)
    filter = {"$and": [{"a.b": {"$ne": -1 - n}} for n in range(1000)]}
    ok(server.client.post("/v1/collections/many0/indexes", json={"keys": {"a.b": 1}}), 201)
    ok(
        server.client.post(
            "/v1/collections/many0/documents", json=[{"a": {"b": n}} for n in (-5, 5)]
        ),
        201,
    )
    assert ok(server.client.post("/v1/collections/many0/count", json={"filter": filter})) == {
        "count": 1
    }
