"""The values that a document can hold: BSON's, as Python objects.

| BSON | Python |
|---|---|
| null, bool, double, string, object, array | `None`, `bool`, `float`, `str`, `dict`, `list` |
| int | `int`, within 32 bits |
| long | `Int64`, or an `int` beyond 32 bits |
| date | `DatetimeMS`, never `datetime`, which cannot hold every date |
| binary | `bytes` (subtype 0) or `Binary` |
| the rest | `ObjectId`, `Decimal128`, `Regex`, `Timestamp`, `MinKey`, `MaxKey`, `JavaScript` |

Typed collections return a few subclasses of `dict` and `str`. They print as their base class does,
but their type tells queries to order them as networks or versions, or to treat them as geographic
points.
"""

import os
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, TypeAlias

from bson import Binary, Decimal128, Int64, MaxKey, MinKey, ObjectId, Regex, Timestamp
from bson.datetime_ms import DatetimeMS

from native import kernels
from schemas.errors import Code, Problem

Document: TypeAlias = dict[str, Any]

#: For each dotted path of a typed collection, the function that converts an operand to the field's
#: type. A cast never fails: an operand that it does not recognise comes back unchanged.
Casts: TypeAlias = Mapping[str, Callable[[Any], Any]]

MAX_DEPTH = 200
#: A request may nest deeper than a document, for the envelope around it.
MAX_REQUEST_DEPTH = MAX_DEPTH + 10
MAX_ID_BYTES = 400
MAX_DOCUMENT_BYTES = 32 << 20
INT32 = range(-(1 << 31), 1 << 31)
INT64 = range(-(1 << 63), 1 << 63)


@dataclass(frozen=True, slots=True)
class JavaScript:
    """JavaScript code, which is stored but never run.

    `bson.Code` is not used because it is a `str`, and would be printed as a plain string.
    """

    source: str


class Cidr(Document):
    """The object in which the value of a `cidr` field is returned."""

    __slots__ = ()


class CidrText(str):
    """An `_id` made from a `cidr` field."""

    __slots__ = ()


class VersionText(str):
    """An `_id` made from a `version` field."""

    __slots__ = ()


class Point(Document):
    """The `{lat, lon}` object in which the value of a `point` field is returned."""

    __slots__ = ()


def now_ms() -> int:
    """Return the milliseconds since 1970."""
    return time.time_ns() // 1_000_000


def new_id() -> str:
    """Return a time-ordered, URL-safe id: microseconds, then 64 random bits."""
    return f"{time.time_ns() // 1000:014x}{os.urandom(8).hex()}"


def check_depth(value: Any, limit: int = MAX_DEPTH) -> None:
    """Refuse a value that nests too deeply for the traversals that recurse."""
    kernels.weigh(value, sys.maxsize, limit, lambda: None)


def too_deep() -> Problem:
    return Problem(Code.LIMIT_EXCEEDED, f"A document may nest at most {MAX_DEPTH} levels deep.")


def _pattern_limit() -> Problem:
    detail = "A regular expression needs too much memory or work for one of the strings."
    return Problem(Code.LIMIT_EXCEEDED, detail)


kernels.use_vocabulary(
    SimpleNamespace(
        object_id=ObjectId,
        date=DatetimeMS,
        long=Int64,
        decimal=Decimal128,
        binary=Binary,
        regex=Regex,
        timestamp=Timestamp,
        code=JavaScript,
        min_key=MinKey,
        max_key=MaxKey,
        cidr=Cidr,
        cidr_text=CidrText,
        version_text=VersionText,
        point=Point,
        too_deep=too_deep,
        pattern_limit=_pattern_limit,
    )
)
