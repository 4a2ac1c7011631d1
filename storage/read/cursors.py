"""Pagination cursors: self-contained text that says where the previous page ended."""

import base64
from contextlib import suppress
from hashlib import blake2b

import msgspec

from schemas.errors import Code, Problem

_CHECK_BYTES = 6


class Bookmark(msgspec.Struct, array_like=True):
    """Where a page ended."""

    position: bytes
    #: The name of the index if `position` is an index entry, and otherwise empty.
    index: str = ""
    #: A checksum of that index's definition, since a different index may later take its name.
    shape: int = 0


def encode(query: bytes, bookmark: Bookmark) -> str:
    """Encode a cursor. It is tied to `query`, so that any other query refuses it."""
    position = msgspec.msgpack.encode(bookmark)
    return base64.urlsafe_b64encode(_check(query, position) + position).decode().rstrip("=")


def decode(query: bytes, cursor: str) -> Bookmark:
    try:
        data = base64.urlsafe_b64decode(cursor + "==")
    except ValueError:
        data = b""
    position = data[_CHECK_BYTES:]
    if data[:_CHECK_BYTES] == _check(query, position):
        with suppress(ValueError, msgspec.MsgspecError):
            return msgspec.msgpack.decode(position, type=Bookmark)
    raise foreign()


def foreign() -> Problem:
    detail = "The cursor is not a `next` that this collection, filter and sort gave."
    return Problem(Code.BAD_CURSOR, detail)


def _check(query: bytes, position: bytes) -> bytes:
    return blake2b(query + position, digest_size=_CHECK_BYTES).digest()
