"""This module defines the records of the log, and the submissions that nodes send each other.

A record is stored as a SHA-256 hash followed by the MessagePack body that was hashed. The body
holds the previous record's hash, so a record that was changed, left out or reordered is detected.
The body starts with the number of the data's format, so that an older release refuses it.
Records outlive a release, so a field may only be added, at the end and with a default.
"""

from hashlib import sha256

import msgspec
from msgspec import Struct

from storage.engine.effects import Effect
from storage.engine.environment import FORMAT
from storage.write.batch import WriteRequest

_HASH_BYTES = 32


class LogRecord(Struct, array_like=True, gc=False, tag=FORMAT):
    """One entry of the log, which holds the effects and the outcomes of a batch of requests."""

    previous: bytes
    #: This is the revision of the data on which the effects were computed.
    revision: int
    #: The time of the write transaction is in milliseconds since 1970.
    time: int
    effects: list[Effect]
    #: This maps a submission's id to the encoded outcomes of its first one or more requests. The
    #: node that sent the submission reads its answer from here.
    answers: dict[bytes, bytes]


class _FirstLogRecord(LogRecord, tag=False):
    """A record of format 1, which did not begin with the format's number."""


class Submission(Struct, array_like=True, gc=False):
    """A batch of requests that a node offers to the leader, and perhaps to later leaders too."""

    id: bytes
    #: The origin is the name of the member that is waiting for the outcomes.
    origin: str
    #: No record up to this position answers the submission.
    since: int
    requests: list[WriteRequest]


class Damaged(Exception):
    """The log cannot be applied to this node's copy. The message says why."""


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(LogRecord).decode
_decode_first = msgspec.msgpack.Decoder(_FirstLogRecord).decode


def seal(record: LogRecord) -> bytes:
    body = encode(record)
    return sha256(body).digest() + body


def hash_of(sealed: bytes) -> bytes:
    return sealed[:_HASH_BYTES]


def unseal(sealed: bytes, sequence: int) -> LogRecord:
    body = memoryview(sealed)[_HASH_BYTES:]
    if sha256(body).digest() != hash_of(sealed):
        raise Damaged(f"The log's record {sequence} fails its checksum.")
    try:
        return (_decode if body[1] < 0x80 else _decode_first)(body)
    except msgspec.MsgspecError:
        raise Damaged(f"The log's record {sequence} is from a later Lodestore.") from None
