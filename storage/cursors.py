"""Cursors: where a page ended, as text that holds all that the next page needs."""

import base64
from hashlib import blake2b

from schemas.errors import Code, Problem

_CHECK_BYTES = 6


def encode(query: bytes, position: bytes) -> str:
    """`query` identifies the request, so that the cursor is refused by any other."""
    return base64.urlsafe_b64encode(_check(query, position) + position).decode().rstrip("=")


def decode(query: bytes, cursor: str) -> bytes:
    try:
        data = base64.urlsafe_b64decode(cursor + "==")
    except ValueError:
        data = b""
    position = data[_CHECK_BYTES:]
    if data[:_CHECK_BYTES] != _check(query, position):
        detail = "The cursor is not a `next` that this collection, filter and sort gave."
        raise Problem(Code.BAD_CURSOR, detail)
    return position


def _check(query: bytes, position: bytes) -> bytes:
    return blake2b(query + position, digest_size=_CHECK_BYTES).digest()
