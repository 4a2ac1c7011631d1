"""Order keys: values as bytes that compare as MongoDB compares the values.

`native/src/document/key.rs` defines them. A key starts with a tag for its type. No key is a prefix of
another, so keys can be joined, and inverting one reverses its order. No key starts with 00 or FF, so
`key + b"\\xff"` is above everything that starts with `key`.
"""

from typing import Any

from native import kernels
from native.kernels import order_key, split_keys
from schemas.extjson import show

__all__ = ["order_key", "split_keys"]

MIN_KEY = b"\x08"
EMPTY_ARRAY = b"\x0c"
NULL = b"\x10"
NUMBER = b"\x20"
STRING = b"\x30"
OBJECT = b"\x40"
ARRAY = b"\x50"
OBJECT_ID = b"\x70"
DATE = b"\x90"
MAX_KEY = b"\xf0"

NAN = NUMBER + bytes(9)
VERSION_TEXT = STRING + b"\xfd"
NETWORK_TEXT = STRING + b"\xfe"
NETWORK_OBJECT = OBJECT + b"\xfe"

#: What `key_value` returns for a key that it cannot turn back into a value.
OPAQUE: Any = object()

_INVERT = bytes(255 - byte for byte in range(256))


def invert(key: bytes) -> bytes:
    """Return the key that sorts the other way."""
    return key.translate(_INVERT)


def key_value(key: bytes) -> Any:
    """Return the value of a scalar's key. Every number comes back as a float."""
    return kernels.key_value(key, OPAQUE)


def likely_id(key: bytes) -> Any:
    """Return an `_id` that has a key, or `OPAQUE`, for when its record cannot be read."""
    value = key_value(key)
    return (
        int(value) if type(value) is float and value.is_integer() and abs(value) < 2**63 else value
    )


def describe_key(key: bytes) -> str:
    value = likely_id(key)
    return f"with the key {key.hex()}" if value is OPAQUE else show(value)
