"""MongoDB's ordering of values, as bytes that compare the same way.

`order_key` is the only definition of order and equality: comparisons, sorts and stored keys all use
it, so it is part of the data format. A key is a type tag, then:

| Value | Bytes |
|---|---|
| number | the greatest double not above it, made unsigned; then a suffix (see below) |
| string | UTF-8 with every byte raised by one, then 00. UTF-8 ends at F4, so nothing is escaped |
| object | for each field its value's tag, its name and its value; then 00 |
| array | each element; then 00 |
| binary | length, subtype, bytes |
| network | FE, family, address, prefix length, under the tag of its string or object form |
| version text | FD and three 16-bit parts, under the string tag |

A number's suffix is 00 if the double is exact, and otherwise 01 and the exact decimal.

No key is a prefix of another, so keys can be joined, and inverting one reverses its order. No key
starts with 00 or FF, so `key + b"\\xff"` is above everything that starts with `key`. Equal numbers
of any type have one key, which is why a key cannot in general be turned back into its value.
"""

import math
import struct
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.extjson import regex_options
from schemas.networks import read_network
from schemas.values import Cidr, CidrText, JavaScript, Point, VersionText

MIN_KEY = b"\x08"
EMPTY_ARRAY = b"\x0c"  # A sort puts [] below null, since it has no element to sort by.
NULL = b"\x10"
NUMBER = b"\x20"
STRING = b"\x30"
OBJECT = b"\x40"
ARRAY = b"\x50"
BINARY = b"\x60"
OBJECT_ID = b"\x70"
BOOL = b"\x80"
DATE = b"\x90"
TIMESTAMP = b"\xa0"
REGEX = b"\xb0"
CODE = b"\xc0"
MAX_KEY = b"\xf0"

NAN = NUMBER + bytes(9)
VERSION_TEXT = STRING + b"\xfd"
NETWORK_TEXT = STRING + b"\xfe"
NETWORK_OBJECT = OBJECT + b"\xfe"

_RAISE = bytes((byte + 1) % 256 for byte in range(256))
_INVERT = bytes(255 - byte for byte in range(256))
_EXACT = 1 << 53
_pack_double = struct.Struct(">d").pack


def order_key(value: Any) -> bytes:
    return _ENCODERS[type(value)](value)


def invert(key: bytes) -> bytes:
    """Return the key that sorts the other way."""
    return key.translate(_INVERT)


def _double(value: float, rest: bytes = b"\x00") -> bytes:
    if value > 0:
        # Setting the sign bit makes a positive number sort above every negative one.
        return NUMBER + _pack_double(-value) + rest
    if value < 0:
        return NUMBER + _pack_double(value).translate(_INVERT) + rest
    return NUMBER + _pack_double(-0.0) + rest if value == 0 else NAN


def _integer(value: int) -> bytes:
    return _double(float(value)) if -_EXACT <= value <= _EXACT else _decimal(Decimal(value))


def _decimal(value: Decimal) -> bytes:
    if value.is_nan():
        return NAN
    nearest = float(value)
    if Decimal(nearest) == value:
        return _double(nearest)
    below = nearest if Decimal(nearest) < value else math.nextafter(nearest, -math.inf)
    # All the numbers between two neighbouring doubles have the same sign.
    digits = "".join(map(str, value.as_tuple().digits)).ljust(34, "0")
    size = (value.adjusted() + 0x8000).to_bytes(2) + int(digits).to_bytes(15)
    return _double(below, b"\x01" + (size if value > 0 else invert(size)))


def _text(value: str) -> bytes:
    return value.encode().translate(_RAISE) + b"\x00"


def _string(value: str) -> bytes:
    return STRING + value.encode().translate(_RAISE) + b"\x00"


def _object(value: dict[str, Any]) -> bytes:
    parts = [OBJECT]
    for name, child in value.items():
        key = order_key(child)
        parts += key[:1], _text(name), key[1:]
    return b"".join(parts) + b"\x00"


def _binary(value: bytes) -> bytes:
    subtype = value.subtype if isinstance(value, Binary) else 0
    return BINARY + len(value).to_bytes(4) + subtype.to_bytes(1) + value


_ENCODERS: dict[type, Callable[[Any], bytes]] = {
    MinKey: lambda _: MIN_KEY,
    type(None): lambda _: NULL,
    int: _integer,
    Int64: _integer,
    float: _double,
    Decimal128: lambda value: _decimal(value.to_decimal()),
    str: _string,
    VersionText: lambda value: VERSION_TEXT + struct.pack(">3H", *map(int, value.split("."))),
    CidrText: lambda value: NETWORK_TEXT + read_network(value).key,
    dict: _object,
    Point: _object,
    Cidr: lambda value: NETWORK_OBJECT + read_network(value).key,
    list: lambda value: ARRAY + b"".join(map(order_key, value)) + b"\x00",
    bytes: _binary,
    Binary: _binary,
    ObjectId: lambda value: OBJECT_ID + value.binary,
    bool: lambda value: BOOL + (b"\x01" if value else b"\x00"),
    DatetimeMS: lambda value: DATE + (int(value) + (1 << 63)).to_bytes(8),
    Timestamp: lambda value: TIMESTAMP + struct.pack(">II", value.time, value.inc),
    Regex: lambda value: REGEX + _text(value.pattern) + _text(regex_options(value)),
    JavaScript: lambda value: CODE + _text(value.source),
    MaxKey: lambda _: MAX_KEY,
}
