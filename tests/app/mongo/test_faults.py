"""A bad message harms only its own connection, and a dead worker is replaced."""

import os
import random
import re
import signal
import socket
import struct

import bson
import pytest
from bson import Int64

from tests.app.mongo.driver import (
    CHECKSUM,
    HEADER,
    OP_MSG,
    OP_QUERY,
    Link,
    body,
    connect,
    frame,
    new_session,
    numbered,
    op_msg,
    op_query,
    sequence,
    stored,
)
from tests.support.mutation import rounds
from tests.support.server import Server, wait_until

ROUNDS = int(os.environ.get("LODESTORE_FUZZ", "1"))
PING = body({"ping": 1, "$db": "admin"})
INSERT = body({"insert": "untouched", "$db": "test"})

MALFORMED = {
    "negative length": HEADER.pack(-1, 1, 0, OP_MSG),
    "length within the header": HEADER.pack(15, 1, 0, OP_MSG),
    "oversized": HEADER.pack(2**31 - 1, 1, 0, OP_MSG),
    "http": b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\n",
    "unknown opcode": frame(bytes(4) + PING, opcode=9999),
    "no flags": frame(b""),
    "no sections": op_msg(),
    "unknown required flag": op_msg(PING, flags=1 << 5),
    "no room for a checksum": op_msg(flags=CHECKSUM),
    "unknown section": op_msg(PING, b"\7" + bson.encode({})),
    "two bodies": op_msg(PING, PING),
    "no body": op_msg(sequence("documents", [{}])),
    "short body": op_msg(PING[:-3]),
    "unended body": op_msg(PING[:-1] + b"\1"),
    "unknown type": op_msg(PING.replace(b"\x10ping", b"\x55ping")),
    "short sequence": op_msg(INSERT, sequence("documents", [{}, {}])[:-2]),
    "empty sequence": op_msg(INSERT, b"\1" + bytes(4)),
    "negative sequence": op_msg(INSERT, b"\1" + struct.pack("<i", -1) + b"documents\0"),
    "document of no length": op_msg(INSERT, sequence("documents", [{}])[:-5] + bytes(5)),
    "short legacy query": frame(bytes(4) + b"admin.$cmd", OP_QUERY),
}

COMMANDS = [
    {"hello": 1, "client": {"driver": {"name": "d"}}, "saslSupportedMechs": "admin.read"},
    {
        "insert": "c",
        "documents": [{"a": [1, {"b": "x"}]}],
        "ordered": True,
        "writeConcern": {"w": 1},
    },
    {"insert": "c", "documents": [{"a": 1.5}], "lsid": new_session(), "txnNumber": Int64(1)},
    {"find": "c", "filter": {"a": {"$gt": 0}}, "sort": {"a": 1}, "skip": 1, "limit": 5, "hint": {}},
    {"find": "c", "projection": {"a": 1}, "batchSize": 1, "maxTimeMS": 999, "readConcern": {}},
    {"find": "c", "lsid": new_session(), "txnNumber": Int64(1), "autocommit": False},
    {"getMore": Int64(1), "collection": "c", "batchSize": 1},
    {"killCursors": "c", "cursors": [Int64(1)]},
    {"update": "c", "updates": [{"q": {}, "u": {"$inc": {"n": 1}}, "multi": True, "upsert": True}]},
    {"delete": "c", "deletes": [{"q": {"a": 2}, "limit": 1}]},
    {"findAndModify": "c", "query": {}, "sort": {"a": 1}, "update": {"a": 1}, "fields": {"a": 1}},
    {"count": "c", "query": {}, "skip": 1, "limit": 1},
    {"distinct": "c", "key": "a", "query": {}},
    {"aggregate": "c", "pipeline": [{"$match": {}}, {"$limit": 2}], "cursor": {"batchSize": 1}},
    {
        "aggregate": "c",
        "pipeline": [{"$changeStream": {"resumeAfter": {"_data": "0"}}}],
        "cursor": {},
    },
    {"explain": {"find": "c", "filter": {}}, "verbosity": "queryPlanner"},
    {"createIndexes": "d", "indexes": [{"key": {"a": 1}, "name": "a", "expireAfterSeconds": 9}]},
    {"dropIndexes": "d", "index": "a"},
    {"listCollections": 1, "filter": {"name": "c"}, "cursor": {}},
    {"renameCollection": "fuzz.e", "to": "fuzz.f", "dropTarget": True},
    {"collStats": "c", "scale": 1},
    {"endSessions": [new_session()]},
    {"saslStart": 1, "mechanism": "SCRAM-SHA-256", "payload": b"n,,n=read,r=abc"},
]
ODD = [None, True, 0, -1, Int64(2**63 - 1), float("nan"), "", "$", b"\xff", [], [[]], {}, {"": {}}]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("faults"), "--mongo-port", 0, workers=1) as running:
        yield running


@pytest.fixture
def url(server):
    """The server's address. A connection that was open before the test must still work after it."""
    logged = len(server.log())
    with Link(server.mongo_url) as bystander:
        bystander.ok({"ping": 1})
        yield server.mongo_url
        assert bystander.ok({"count": "untouched"})["n"] == 0
    assert "Traceback" not in server.log()[logged:]


@pytest.mark.parametrize("fault", MALFORMED)
def test_a_malformed_message_closes_its_connection(link, fault):
    link.send(MALFORMED[fault])
    assert link.receive() is None


def test_the_announced_size_is_the_limit(link):
    limit = link.ok({"hello": 1})["maxMessageSizeBytes"]
    link.send(HEADER.pack(limit + 1, 1, 0, OP_MSG))
    assert link.receive() is None


def test_a_half_sent_message_delays_nobody_and_writes_nothing(url, link):
    link.send(op_msg(INSERT, sequence("documents", numbered(9)))[:-14])
    with Link(url) as other:
        other.ok({"ping": 1})
    link.socket.shutdown(socket.SHUT_WR)
    assert link.receive() is None


def test_a_client_may_leave_before_its_answer(url):
    for _ in range(10):
        with Link(url) as link:
            link.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            link.send(op_msg(body({"insert": "left", "documents": [{}], "$db": "test"})) * 5)
    with Link(url) as link:
        assert link.ok({"insert": "left", "documents": [{}]})["n"] == 1


@pytest.mark.parametrize("depth", [300, 20_000])
def test_a_document_nested_too_deeply_is_not_stored(link, depth):
    document = bson.encode({})
    for _ in range(depth):
        document = struct.pack("<i", len(document) + 8) + b"\3a\0" + document + b"\0"
    content = b"documents\0" + document
    link.send(op_msg(INSERT, b"\1" + struct.pack("<i", len(content) + 4) + content))
    reply = link.receive()
    assert reply is None or not reply.document.get("n")


def mutated(draw, message):
    data = bytearray(message)
    for _ in range(draw.randint(1, 3)):
        at = draw.randrange(4, len(data))
        data[at : at + draw.choice([0, 1, 1, 1, 4])] = draw.randbytes(draw.choice([0, 1, 1, 1, 4]))
    return struct.pack("<i", len(data)) + data[4:]


@pytest.mark.parser
def test_mutated_messages_are_answered_or_dropped(url, server):
    draw = random.Random(7)
    messages = [op_msg(body(command | {"$db": "fuzz"})) for command in COMMANDS]
    messages.append(op_msg(body({"insert": "c", "$db": "fuzz"}), sequence("documents", [{}, {}])))
    messages.append(op_query("admin.$cmd", {"isMaster": 1}))
    for _ in rounds(500 * ROUNDS):
        with Link(url) as link:
            link.send(mutated(draw, draw.choice(messages)) + MALFORMED["negative length"])
            link.drain()
    assert not re.search("replacing it|failed: ", server.log())


def variants(value):
    """Yield copies of a value, each with one part missing or of another type."""
    if type(value) is dict:
        for key, part in value.items():
            yield {other: kept for other, kept in value.items() if other != key}
            yield from (value | {key: changed} for changed in (*ODD, *variants(part)))
    elif type(value) is list and value:
        yield from ([changed, *value[1:]] for changed in (*ODD, *variants(value[0])))


@pytest.mark.parametrize("command", COMMANDS, ids=lambda command: next(iter(command)))
def test_an_odd_argument_is_never_an_internal_error(link, command):
    for variant in variants(command):
        link.send(op_msg(body(variant | {"$db": "fuzz"})))
        reply = link.receive()
        assert reply, variant
        errors = [reply.document, *reply.document.get("writeErrors", [])]
        assert all(error.get("code") != 1 for error in errors), (variant, reply.document)


def test_a_dead_worker_is_replaced_and_drivers_carry_on(start):
    server = start("--mongo-port", 0, workers=1)
    (dead,) = server.pids("worker")

    def insert(session):
        c.insert_one({"_id": 0}, session=session)
        if server.pids("worker") == [dead]:
            os.kill(dead, signal.SIGKILL)
            wait_until(lambda: server.pids("worker") not in ([], [dead]))

    with connect(server.mongo_url) as mongo:
        c = mongo.test.c
        with c.watch() as stream, mongo.start_session() as session:
            session.with_transaction(insert)
            assert wait_until(stream.try_next)["fullDocument"] == {"_id": 0}
        assert stored(c) == [{"_id": 0}]
