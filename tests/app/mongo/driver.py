"""Speaking MongoDB's protocol, through pymongo or a bare socket."""

import socket
import struct
import uuid
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import urlsplit

import bson
import pytest
from pymongo import MongoClient
from pymongo.errors import BulkWriteError, OperationFailure

from tests.support.server import wait_until

OP_REPLY, OP_QUERY, OP_MSG = 1, 2004, 2013
CHECKSUM, MORE_TO_COME = 1, 2
HEADER = struct.Struct("<iiii")


def connect(url, **options):
    return MongoClient(url, serverSelectionTimeoutMS=20_000, socketTimeoutMS=60_000, **options)


@contextmanager
def fails(code):
    """Expect a command, or the first failed write of a bulk, to have this code."""
    with pytest.raises(OperationFailure) as caught:
        yield caught
    error = caught.value
    details = error.details["writeErrors"][0] if type(error) is BulkWriteError else error.details
    assert details["code"] == code, details
    assert details["errmsg"]


def numbered(count, **fields):
    return [{"_id": number, **fields} for number in range(count)]


def ids(documents):
    return [document["_id"] for document in documents]


def stored(collection, **options):
    return list(collection.find(sort=[("_id", 1)], **options))


def watch(collection, pipeline=None, **options):
    return collection.watch(pipeline, max_await_time_ms=50, **options)


def take(stream, count):
    return [wait_until(stream.try_next) for _ in range(count)]


def summary(events):
    return [(event["operationType"], event["documentKey"]["_id"]) for event in events]


def new_session():
    return {"id": bson.Binary.from_uuid(uuid.uuid4())}


def frame(payload, opcode=OP_MSG, request=1):
    return HEADER.pack(HEADER.size + len(payload), request, 0, opcode) + payload


def body(document):
    return b"\0" + bson.encode(document)


def sequence(name, documents):
    content = name.encode() + b"\0" + b"".join(map(bson.encode, documents))
    return b"\1" + struct.pack("<i", 4 + len(content)) + content


def op_msg(*sections, flags=0, request=1):
    return frame(struct.pack("<I", flags) + b"".join(sections), request=request)


def op_query(namespace, document, request=1):
    payload = bytes(4) + namespace.encode() + b"\0" + struct.pack("<ii", 0, -1)
    return frame(payload + bson.encode(document), OP_QUERY, request)


class Reply(NamedTuple):
    opcode: int
    answers: int
    document: dict


class Link:
    """One connection, with nothing added to what is sent and nothing retried."""

    def __init__(self, url):
        address = urlsplit(url)
        self.socket = socket.create_connection((address.hostname, address.port), timeout=30)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream = self.socket.makefile("rb")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stream.close()
        self.socket.close()

    def send(self, data):
        self.socket.sendall(data)

    def receive(self):
        """Return the next reply, or None if the server has closed the connection."""
        try:
            header = self._stream.read(HEADER.size)
        except ConnectionResetError:
            return None
        if not header:
            return None
        length, _, answers, opcode = HEADER.unpack(header)
        payload = self._stream.read(length - HEADER.size)
        return Reply(opcode, answers, bson.decode(payload[20 if opcode == OP_REPLY else 5 :]))

    def drain(self):
        """Return all that arrives until the server closes the connection."""
        try:
            return self._stream.read()
        except ConnectionResetError:
            return b""

    def run(self, command, database="test"):
        self.send(op_msg(body(command | {"$db": database})))
        return self.receive().document

    def ok(self, command, database="test"):
        reply = self.run(command, database)
        assert reply["ok"] == 1 and "writeErrors" not in reply, reply
        return reply
