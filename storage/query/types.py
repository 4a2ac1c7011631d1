"""BSON's types, by the names and numbers that `$type` knows them by."""

from typing import Any

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from schemas.values import INT32, Cidr, CidrText, JavaScript, Point, VersionText
from storage.query.numbers import whole

#: Each type's name, number and classes. No document holds an obsolete type, but a filter may ask.
_TYPES: list[tuple[str, int, tuple[type, ...]]] = [
    ("double", 1, (float,)),
    ("string", 2, (str, CidrText, VersionText)),
    ("object", 3, (dict, Cidr, Point)),
    ("array", 4, (list,)),
    ("binData", 5, (bytes, Binary)),
    ("undefined", 6, ()),
    ("objectId", 7, (ObjectId,)),
    ("bool", 8, (bool,)),
    ("date", 9, (DatetimeMS,)),
    ("null", 10, (type(None),)),
    ("regex", 11, (Regex,)),
    ("dbPointer", 12, ()),
    ("javascript", 13, (JavaScript,)),
    ("symbol", 14, ()),
    ("javascriptWithScope", 15, ()),
    ("int", 16, (int,)),
    ("timestamp", 17, (Timestamp,)),
    ("long", 18, (Int64,)),
    ("decimal", 19, (Decimal128,)),
    ("minKey", -1, (MinKey,)),
    ("maxKey", 127, (MaxKey,)),
]
#: The byte that marks each type in BSON, by the type's name.
TYPE_BYTES = {name: number % 256 for name, number, _ in _TYPES}
_BY_CLASS = {kind: name for name, _, kinds in _TYPES for kind in kinds}
_BY_ALIAS: dict[str | int | None, tuple[str, ...]] = {
    **{alias: (name,) for name, number, _ in _TYPES for alias in (name, number)},
    "number": ("double", "int", "long", "decimal"),
}


def type_name(value: Any) -> str:
    if type(value) is int and value not in INT32:
        return "long"
    return _BY_CLASS.get(type(value), "missing")


def types_named(alias: Any) -> tuple[str, ...]:
    """Return the types that a name or a number stands for: none if it is unknown."""
    return _BY_ALIAS.get(alias if type(alias) is str else whole(alias), ())
