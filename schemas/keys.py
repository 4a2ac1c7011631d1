"""Decoding the order keys that `ordering` makes: where a key ends, and what value it holds."""

import struct
from typing import Any

from bson import ObjectId
from bson.datetime_ms import DatetimeMS

from native.kernels import Network
from schemas import ordering
from schemas.extjson import show
from schemas.networks import returned_form
from schemas.ordering import invert
from schemas.values import CidrText, VersionText

#: What `key_value` returns for a key that it cannot turn back into a value.
OPAQUE: Any = object()

_LOWER = bytes((byte - 1) % 256 for byte in range(256))
_FIXED = {
    ordering.MIN_KEY: 0,
    ordering.EMPTY_ARRAY: 0,
    ordering.NULL: 0,
    ordering.OBJECT_ID: 12,
    ordering.BOOL: 1,
    ordering.DATE: 8,
    ordering.TIMESTAMP: 8,
    ordering.MAX_KEY: 0,
}
_unpack_double = struct.Struct(">d").unpack


def split_keys(joined: bytes, descending: list[bool]) -> list[bytes]:
    """Split the first `len(descending)` keys off a run of joined keys.

    A key that is marked as descending is stored inverted, and is returned still inverted.
    """
    keys = []
    for inverted in descending:
        plain = invert(joined) if inverted else joined
        end = _end(plain, plain[:1], 1)
        keys.append(joined[:end])
        joined = joined[end:]
    return keys


def key_value(key: bytes) -> Any:
    """Return the value of a scalar's key. Every number comes back as a float."""
    tag = key[:1]
    if tag == ordering.STRING:
        if key[1] == 0xFE:
            return CidrText(Network.from_key(key[2:]))
        if key[1] == 0xFD:
            return VersionText("{}.{}.{}".format(*struct.unpack(">3H", key[2:])))
        return key[1:-1].translate(_LOWER).decode(errors="replace")
    if tag == ordering.NUMBER and len(key) == 10 and key != ordering.NAN:
        bits = key[1:9]
        return -_unpack_double(bits)[0] if bits[0] & 0x80 else _unpack_double(invert(bits))[0]
    if tag == ordering.DATE:
        return DatetimeMS(int.from_bytes(key[1:]) - (1 << 63))
    if tag == ordering.OBJECT_ID:
        return ObjectId(key[1:])
    if tag == ordering.BOOL:
        return bool(key[1])
    if key.startswith(ordering.NETWORK_OBJECT):
        return returned_form(Network.from_key(key[2:]))
    return None if tag == ordering.NULL else OPAQUE


def describe_key(key: bytes) -> str:
    """Name an `_id` in a message, for when its record cannot be read."""
    value = key_value(key)
    if value is OPAQUE:
        return f"with the key {key.hex()}"
    return show(int(value) if type(value) is float and value.is_integer() else value)


def _end(key: bytes, tag: bytes, at: int) -> int:
    """Return where a value ends, given its tag and where the rest of it starts."""
    if tag in _FIXED:
        return at + _FIXED[tag]
    if tag == ordering.NUMBER:
        return at + (26 if key[at + 8] else 9)
    if tag == ordering.BINARY:
        return at + 5 + int.from_bytes(key[at : at + 4])
    if key[at] == 0xFE:
        return at + (7 if key[at + 1] == 4 else 19)
    if key[at] == 0xFD:
        return at + 7
    if tag in (ordering.OBJECT, ordering.ARRAY):
        while key[at]:
            start = key.index(0, at) + 1 if tag == ordering.OBJECT else at + 1
            at = _end(key, key[at : at + 1], start)
        return at + 1
    at = key.index(0, at) + 1
    return key.index(0, at) + 1 if tag == ordering.REGEX else at
