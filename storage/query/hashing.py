"""The hash that MongoDB keeps of a value in a hashed index."""

import hashlib
from collections.abc import Iterator
from typing import Any

from schemas.values import INT64
from storage.budget import check
from storage.codec.documents import dump_bson
from storage.query.arithmetic import NUMBERS
from storage.query.numbers import clamped
from storage.query.types import type_name

#: The number that stands for each type in the hash. Every type of number has 10.
_RANKS = {
    "minKey": -1, "null": 5, "string": 15, "object": 20, "array": 25, "binData": 30, "objectId": 35,
    "bool": 40, "date": 45, "timestamp": 47, "regex": 50, "javascript": 60, "maxKey": 127,
}  # fmt: skip


def hashed(value: Any) -> int:
    digest = hashlib.md5(bytes(4), usedforsecurity=False)
    for piece in _pieces(value, b""):
        digest.update(piece)
    return int.from_bytes(digest.digest()[:8], "little", signed=True)


def _pieces(value: Any, name: bytes) -> Iterator[bytes]:
    check()
    yield _RANKS.get(type_name(value), 10).to_bytes(4, "little", signed=True) + name
    if type(value) in NUMBERS:
        whole = INT64.start if value == 2.0**63 else clamped(value) or 0
        yield whole.to_bytes(8, "little", signed=True)
    elif isinstance(value, dict | list):
        for key, child in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _pieces(child, f"{key}\0".encode())
        yield bytes(4)
    else:
        yield dump_bson({"": value})[6:-1]
