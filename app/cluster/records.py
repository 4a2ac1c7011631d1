"""What the log holds, and what nodes send each other.

A record is a SHA-256 and the MessagePack that it is of. That holds the previous record's hash, so
one that was changed, left out or put out of order cannot pass. Records outlive a release, so fields
are only added, at the end and with a default.
"""

from hashlib import sha256

import msgspec
from msgspec import Struct

from storage.engine.effects import Effect
from storage.write.batch import WriteRequest

_HASH_BYTES = 32


class LogRecord(Struct, array_like=True, gc=False):
    previous: bytes
    #: That of the data on which the effects were computed.
    revision: int
    #: Milliseconds since 1970.
    time: int
    effects: list[Effect]
    #: By submission's id, the encoded outcomes of its leading requests. Its node reads them here.
    answers: dict[bytes, bytes]


class Submission(Struct, array_like=True, gc=False):
    """Requests on their way to be executed, perhaps by more than one node."""

    id: bytes
    #: The name of the member that is waiting for them.
    origin: str
    #: No record up to this position answers it.
    since: int
    requests: list[WriteRequest]


class Damaged(Exception):
    """The log does not continue this copy. The message says how."""


encode = msgspec.msgpack.Encoder().encode
_decode = msgspec.msgpack.Decoder(LogRecord).decode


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
        return _decode(body)
    except msgspec.MsgspecError:
        raise Damaged(f"The log's record {sequence} is from a later Lodestore.") from None
