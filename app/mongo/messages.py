"""This module parses and builds messages: OP_MSG, and the OP_QUERY that opens a connection."""

import struct
from collections.abc import Iterator

import msgspec

from app.mongo.errors import Refused
from native import kernels
from schemas.error_numbers import Mongo
from schemas.errors import Code, Problem
from schemas.values import MAX_REQUEST_DEPTH, Document
from storage.codec.record import Record

MAX_MESSAGE_BYTES = 48_000_000
MAX_BSON_BYTES = 16 << 20

#: A header holds the message's length, its id, the id of the message it answers, and its opcode.
HEADER = struct.Struct("<iiii")
_OP_REPLY, _OP_QUERY, _OP_MSG = 1, 2004, 2013
_CHECKSUM, _MORE_TO_COME, _EXHAUST_ALLOWED = 1, 2, 1 << 16
#: The protocol requires a receiver to refuse a message with an unknown flag in its low 16 bits.
_UNKNOWN_FLAGS = 0xFFFC
_REPLY_HEAD = struct.pack("<iqii", 0, 0, 0, 1)
_int = struct.Struct("<i").unpack_from


class Malformed(Exception):
    """A message breaks the protocol, so the connection must be closed."""


class Message(msgspec.Struct):
    #: Most documents that are to be stored are not decoded, and appear here as a schemaless `Record`.
    #: One that cannot be read appears as its `Problem`.
    command: Document
    #: These are the bytes of an OP_MSG after its header.
    body: bytes = b""
    wants_reply: bool = True
    #: This is set if the message is well formed, but holds what no document can.
    unreadable: Exception | None = None
    legacy: bool = False

    @property
    def is_exhaust(self) -> bool:
        """Whether this is a `getMore` whose client takes all the later batches without asking."""
        return (
            "getMore" in self.command
            and not self.legacy
            and bool(_int(self.body)[0] & _EXHAUST_ALLOWED)
        )


def body_length(header: bytes, limit: int) -> int:
    length, _, _, operation = HEADER.unpack(header)
    if operation not in (_OP_MSG, _OP_QUERY) or not HEADER.size < length <= limit:
        raise Malformed
    return int(length) - HEADER.size


def is_legacy(header: bytes) -> bool:
    return bool(HEADER.unpack(header)[3] == _OP_QUERY)


def body_of(command: bytes) -> bytes:
    """Return the body of an OP_MSG that holds one document of BSON."""
    return bytes(5) + command


def parse(body: bytes, legacy: bool = False) -> Message:
    wants_reply = legacy or not body[0] & _MORE_TO_COME
    try:
        command = _query(body) if legacy else _sections(body)
        return Message(command, body, wants_reply, legacy=legacy)
    except kernels.Unsupported as type:
        detail = f"A BSON type that MongoDB has deprecated is not supported: {type}."
        return Message({}, body, wants_reply, Refused(Mongo.CommandNotSupported, detail))
    except kernels.NotUtf8:
        return Message({}, body, wants_reply, _not_utf8())
    except Problem as problem:
        return Message({}, body, wants_reply, problem)
    except (IndexError, ValueError, struct.error):
        raise Malformed from None


def reply(header: bytes, document: bytes, has_more: bool = False) -> tuple[bytes, bytes]:
    _, id, _, operation = HEADER.unpack(header)
    flags = (_MORE_TO_COME * has_more).to_bytes(4, "little")
    operation, head = (_OP_MSG, flags + b"\0") if operation == _OP_MSG else (_OP_REPLY, _REPLY_HEAD)
    return HEADER.pack(HEADER.size + len(head) + len(document), id, id, operation) + head, document


def _sections(body: bytes) -> Document:
    [flags] = _int(body)
    if flags & _UNKNOWN_FLAGS:
        raise Malformed
    commands: list[Document] = []
    sequences: Document = {}
    at, end = 4, len(body) - 4 * (flags & _CHECKSUM)
    while at < end:
        kind, start = body[at], at + 1
        at = start + _int(body, start)[0]
        if kind > 1 or not start + 4 < at <= end:
            raise Malformed
        if kind == 0:
            commands.append(_decode(body[start:at]))
        else:
            split = body.index(0, start + 4, at)
            if (name := body[start + 4 : split].decode()) in sequences:
                raise Malformed
            sequences[name] = list(
                map(_READERS.get(name, _decode), _documents(body, split + 1, at))
            )
    [command] = commands
    if not command or not command.keys().isdisjoint(sequences):
        raise Malformed
    return command | sequences


def _documents(body: bytes, at: int, end: int) -> Iterator[bytes]:
    while at < end:
        start, at = at, at + _int(body, at)[0]
        if not start < at <= end:
            raise Malformed
        yield body[start:at]


def _decode(document: bytes) -> Document:
    return kernels.load_bson(document, MAX_REQUEST_DEPTH)


def _not_utf8() -> Problem:
    return Problem(Code.BAD_PARAMETER, "A string or a field's name is not valid UTF-8.")


def _read_insert(document: bytes) -> Document | Record | Problem:
    try:
        taken = kernels.take_in_bson(document)
        return Record(taken[0], taken[1]) if taken else _decode(document)
    except kernels.NotUtf8:
        return _not_utf8()


def _read_update(statement: bytes) -> Document:
    taken = kernels.take_in_bson(statement, "u")
    return _decode(taken[2]) | {"u": Record(taken[0], taken[1])} if taken else _decode(statement)


_READERS = {"documents": _read_insert, "updates": _read_update}


def _query(body: bytes) -> Document:
    split = body.index(0, 4)
    database, _, collection = body[4:split].decode().partition(".")
    command, *_ = map(_decode, _documents(body, split + 9, len(body)))
    command = command.get("$query", command)
    if collection != "$cmd" or type(command) is not dict or not command:
        raise Malformed
    return command | {"$db": database}
